import { createHash } from 'node:crypto';
import escapeHtml from 'escape-html';
import { SECOND } from '../../../../lib/clock.ts';
import { span } from '../../../../lib/commands/format.ts';
import { type AuditReport, type Finding, SEVERITIES, type Total } from '../report.ts';
import { SCRIPT } from './html-script.ts';
import { STYLE } from './html-style.ts';
import { counted, describeTally, isEmpty, isUnknown, usd, whole } from './spend-text.ts';
import { inBatches } from './stream.ts';

const DASH = '—';

const UNSEEN = /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;

const codePoint = (character: string): string => `\\u{${character.codePointAt(0)?.toString(16).toUpperCase()}}`;

/** Safe in an element or a quoted attribute. Characters that hide or reorder text are spelled out, as `\u{202E}`. */
const text = (value: string): string => escapeHtml(value.replace(UNSEEN, codePoint));

/** Keeps a right-to-left name from moving the words around it. */
const isolated = (value: string): string => `<bdi>${text(value)}</bdi>`;

const groupName = (group: string): string => (group ? isolated(group) : '<i>(none)</i>');

const hash = (source: string): string => `'sha256-${createHash('sha256').update(source).digest('base64')}'`;

/** Even markup that got past the escaping could run nothing and load nothing. */
const policy = (): string =>
  `default-src 'none'; script-src ${hash(SCRIPT)}; style-src ${hash(STYLE)}; base-uri 'none'; form-action 'none'`;

function heading({ cluster, namespace, selector, checks, generatedAt }: AuditReport): string {
  const scope = [
    namespace ? `Namespace ${isolated(namespace)}` : 'All namespaces',
    ...(selector ? [`Labels ${isolated(selector)}`] : []),
    ...(checks ? [`Only ${checks.join(', ')}`] : []),
  ];
  const time = generatedAt.replace(/T(\d\d:\d\d)[\d:.]*Z$/, ' $1 UTC');
  return `<header><h1>Storage audit of ${isolated(cluster)}</h1>
<p>${scope.join(' · ')} · <time datetime="${text(generatedAt)}">${text(time)}</time></p></header>`;
}

function incomplete({ skipped }: AuditReport): string {
  const checks = new Set(skipped.map(({ check }) => check)).size;
  if (checks === 0) return '';
  const link = `<a href="#skipped">${counted(checks, 'check')} did not run in full</a>`;
  return `<p class="warning">This audit is incomplete: ${link}.</p>`;
}

function headline(name: string, title: string, amount: string, remarks: (string | false)[]): string {
  const lines = remarks.flatMap((remark) => (remark ? `<p><small>${remark}</small></p>` : []));
  return `<div><p class="key ${name}">${title}</p><p class="amount" id="${name}">${amount}</p>${lines.join('')}</div>`;
}

function verdict(report: AuditReport): string {
  const { findings, bySeverity } = report.totals;
  if (findings === 0)
    return `<p><b>No findings</b></p>${incomplete(report) || '<p>The checks found no wasted or risky storage.</p>'}`;
  const counts = SEVERITIES.map(
    (severity) => `<div><dt class="${severity}">${severity}</dt><dd>${whole(bySeverity[severity])}</dd></div>`,
  );
  return `<p><b>${counted(findings, 'finding')}</b></p><dl>${counts.join('')}</dl>${incomplete(report)}`;
}

function summary(report: AuditReport): string {
  const { totals } = report;
  const { spend, wasteUsd, monthlyUsd, unpricedVolumes } = totals;
  return `<section id="summary">
${headline('spend', 'Spend per month', spent(totals), [
  `${describeTally(spend)}.`,
  spend.snapshotsUsd > 0 && `Snapshots are at most ${usd(spend.snapshotsUsd)} of it.`,
  !isEmpty(spend.unpriced) && `With no known price: ${describeTally(spend.unpriced)}.`,
])}
${headline('waste', 'Idle or wasted', partOf(totals, wasteUsd), [
  spend.monthlyUsd > 0 && `${Math.round((100 * wasteUsd) / spend.monthlyUsd)}% of the spend.`,
  unpricedVolumes > 0 && `This leaves out ${whole(unpricedVolumes)} with no known price.`,
])}
${headline('saving', 'The fixes save', partOf(totals, monthlyUsd), ['Net of what they leave behind.'])}
<div id="verdict">${verdict(report)}</div></section>`;
}

const FIRST_GROUPS = 12;

type Group = AuditReport['totals']['byGroup'][number];

const spent = ({ spend }: Total): string => (isUnknown(spend) ? DASH : usd(spend.monthlyUsd));

/** A sum of nothing but what has no price is unknown, not zero. */
const partOf = ({ unpricedVolumes }: Total, amount: number): string =>
  amount === 0 && unpricedVolumes > 0 ? DASH : usd(amount);

/** Bars are SVG because the page's policy forbids style attributes, and printers drop backgrounds. Each lies over the last. */
function bar({ spend, wasteUsd, monthlyUsd }: Total, longest: number): string {
  const layer = (name: string, amount: number): string =>
    amount > 0
      ? `<rect class="${name}" width="${Math.max(0.5, (100 * amount) / longest).toFixed(1)}%" height="100%" rx="2"/>`
      : '';
  return `<svg aria-hidden="true">${layer('spend', spend.monthlyUsd)}${layer('waste', wasteUsd)}${layer('saving', monthlyUsd)}</svg>`;
}

const figure = (name: string, label: string, value: string): string =>
  `<span class="figure ${name}"><small>${label} </small><b>${value}</b></span>`;

function groupRow(total: Group, longest: number): string {
  const { group, spend, wasteUsd, monthlyUsd, findings } = total;
  const unpriced = isEmpty(spend.unpriced) ? '' : ` · with no price: ${describeTally(spend.unpriced)}`;
  return `<li><span class="label">${groupName(group)}</span>
<span class="bar">${bar(total, longest)}<small>${describeTally(spend)}${unpriced}</small></span>
${figure('spend', 'Spend', spent(total))} ${figure('waste', 'Waste', partOf(total, wasteUsd))}
${figure('saving', 'Fixes save', partOf(total, monthlyUsd))} ${figure('count', 'Findings', whole(findings))}</li>`;
}

const HEAD = `<p class="head" aria-hidden="true"><span></span><span></span><span class="key spend">Spend</span>
<span class="key waste">Waste</span><span class="key saving">Fixes save</span><span>Findings</span></p>`;

/** Every group is on the page, so that each team finds its own. */
export function chart({ by, totals: { byGroup } }: AuditReport): string {
  if (byGroup.length === 0) return '';
  const longest = byGroup.reduce((most, { spend, wasteUsd }) => Math.max(most, spend.monthlyUsd, wasteUsd), 0);
  const rows = (groups: Group[]): string => `<ol>${groups.map((each) => groupRow(each, longest)).join('\n')}</ol>`;
  const rest = byGroup.slice(FIRST_GROUPS);
  const restSpend = usd(rest.reduce((sum, { spend }) => sum + spend.monthlyUsd, 0));
  const more = `<details><summary>${whole(rest.length)} more, with a spend of ${restSpend}</summary>${rows(rest)}</details>`;
  return `<section id="chart"><h2>Monthly spend by ${isolated(by)}</h2>
${HEAD}${rows(byGroup.slice(0, FIRST_GROUPS))}${rest.length > 0 ? more : ''}</section>`;
}

/** The buttons are disabled until the script runs, so a reader without it meets no dead controls. */
const header = (column: string, label: string, attributes = ''): string =>
  `<th scope="col" class="${column}"${attributes}><button type="button" disabled>${label}</button></th>`;

const numberCell = (column: string, value: number | null, format: (value: number) => string): string =>
  value === null
    ? `<td class="${column}" data-key="">${DASH}</td>`
    : `<td class="${column}" data-key="${value}">${format(value)}</td>`;

function findingRow(finding: Finding): string {
  const { severity, kind, namespace, name, group, check, message, fix } = finding;
  const place = namespace ? ` · ${isolated(namespace)}` : '';
  const command = fix ? `<code>${fix.split('\n').map(text).join('\n')}</code>` : '';
  return [
    `<tr><td class="severity" data-key="${SEVERITIES.indexOf(severity)}"><span class="badge ${severity}">${severity}</span></td>`,
    `<td class="object"><b>${isolated(name)}</b> <small>${text(kind)}${place}</small></td>`,
    `<td class="group">${groupName(group)}</td>`,
    `<td class="finding"><b>${check}</b> <p>${text(message)}</p> ${command}</td>`,
    numberCell('age', finding.ageSeconds, (seconds) => span(seconds * SECOND)),
    numberCell('cost', finding.costUsd, usd),
    `${numberCell('money', finding.monthlyUsd, usd)}</tr>`,
  ].join('\n');
}

function* findingsTable({ findings, by }: AuditReport): Generator<string> {
  if (findings.length === 0) return;
  const headers = [
    header('severity', 'Severity', ' aria-sort="ascending"'),
    header('object', 'Object'),
    header('group', isolated(by)),
    header('finding', 'Finding and fix'),
    header('age', 'Age', ' data-first="descending"'),
    header('cost', 'Costs', ' data-first="descending"'),
    header('money', 'Fix saves', ' data-first="descending"'),
  ];
  yield `<section id="findings"><h2 id="findings-title">Findings</h2>
<div class="tools"><input id="filter" type="search" aria-label="Filter findings" placeholder="Filter findings" autocomplete="off">
<span id="matches" role="status">${counted(findings.length, 'finding')}</span></div>
<table aria-labelledby="findings-title"><thead><tr>${headers.join('')}</tr></thead>
<tbody>`;
  yield* inBatches(findings).map((batch) => batch.map(findingRow).join('\n'));
  yield `</tbody></table>
<button id="more" type="button" hidden></button>
<p><small>Amounts are per month, and a saving is net of what the fix leaves behind. A dash is nothing, or no known price.</small></p></section>`;
}

function list(id: string, title: string, items: string[]): string {
  if (items.length === 0) return '';
  return `<section id="${id}"><h2>${title}</h2><ul>${items.map((item) => `<li>${item}</li>`).join('\n')}</ul></section>`;
}

/** One page that needs no other file, and that can be read in full without its script. Yields whole lines. */
export function* renderHtml(report: AuditReport): Generator<string> {
  const skipped = report.skipped.map(({ check, reason }) => `<b>${check}</b>: ${text(reason)}`);
  const advice = report.advice.map(
    ({ driver, message, command }) => `<b>${isolated(driver)}</b>: ${text(message)} <code>${text(command)}</code>`,
  );
  yield `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy()}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Storage audit of ${text(report.cluster)}</title>
<style>${STYLE}</style>
<script>${SCRIPT}</script>
</head>
<body>
${heading(report)}
<main>
${summary(report)}
${chart(report)}`;
  yield* findingsTable(report);
  yield `${list('advice', 'Advice', advice)}
${list('skipped', 'Skipped checks', skipped)}
${list('notes', 'Notes', report.notes.map(text))}
</main>
<footer>Prices: ${text(report.prices)}</footer>
</body>
</html>`;
}

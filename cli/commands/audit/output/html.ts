import { createHash } from 'node:crypto';
import { type AuditReport, SEVERITIES } from '../report.ts';
import { chart, partOf, spent } from './html-chart.ts';
import { findingsTable } from './html-findings.ts';
import { SCRIPT } from './html-script.ts';
import { STYLE } from './html-style.ts';
import { counted, isolated, text, whole } from './html-text.ts';
import { describeTally, isEmpty, usd } from './spend-text.ts';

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

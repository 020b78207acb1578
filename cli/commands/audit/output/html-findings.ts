import { SECOND } from '../../../../lib/clock.ts';
import { span } from '../../../../lib/commands/format.ts';
import { type AuditReport, type Finding, SEVERITIES } from '../report.ts';
import { counted, DASH, groupName, isolated, text } from './html-text.ts';
import { usd } from './spend-text.ts';
import { inBatches } from './stream.ts';

/** The buttons are disabled until the script runs, so a reader without it meets no dead controls. */
const header = (column: string, label: string, attributes = ''): string =>
  `<th scope="col" class="${column}"${attributes}><button type="button" disabled>${label}</button></th>`;

const numberCell = (column: string, value: number | null, format: (value: number) => string): string =>
  value === null
    ? `<td class="${column}" data-key="">${DASH}</td>`
    : `<td class="${column}" data-key="${value}">${format(value)}</td>`;

function row(finding: Finding): string {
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

export function* findingsTable({ findings, by }: AuditReport): Generator<string> {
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
  yield* inBatches(findings).map((batch) => batch.map(row).join('\n'));
  yield `</tbody></table>
<button id="more" type="button" hidden></button>
<p><small>Amounts are per month, and a saving is net of what the fix leaves behind. A dash is nothing, or no known price.</small></p></section>`;
}

import { SECOND } from '../../../../lib/clock.ts';
import { count, plain, section, span, table } from '../../../../lib/commands/format.ts';
import { GIB, pathOf } from '../inventory.ts';
import { type AuditReport, type Finding, SEVERITIES } from '../report.ts';
import { describeBytes, describeTally, isEmpty, isUnknown, usd } from './spend-text.ts';

const MOST_FINDINGS = 50;
const NAMESPACED = /^(PersistentVolumeClaim|ResourceQuota|Pod|VolumeSnapshot)$/;

function headline({ totals, skipped }: AuditReport): string[] {
  const { spend, wasteUsd, monthlyUsd, unpricedVolumes, findings, bySeverity } = totals;
  const spent = isUnknown(spend)
    ? `Storage has no known price: ${describeTally(spend)}.`
    : `Storage costs ${usd(spend.monthlyUsd)} a month: ${describeTally(spend)}.`;
  const leftOut =
    isEmpty(spend.unpriced) || isUnknown(spend) ? '' : ` Of those, with no price: ${describeTally(spend.unpriced)}.`;
  const unpriced =
    unpricedVolumes > 0
      ? `, beside ${count(unpricedVolumes, 'volume or snapshot', 'volumes or snapshots')} with no price`
      : '';
  const severities = SEVERITIES.map((severity) => `${bySeverity[severity]} ${severity}`).join(', ');
  const notMade = new Set(skipped.map(({ check }) => check)).size;
  return [
    `${spent}${leftOut}`,
    `${usd(wasteUsd)} of it is idle or wasted${unpriced}. The fixes save ${usd(monthlyUsd)}.`,
    `${count(findings, 'finding')}: ${severities}.${notMade > 0 ? ` ${count(notMade, 'check')} skipped, wholly or in part.` : ''}`,
  ];
}

function groupLines({ by, totals: { byGroup } }: AuditReport): string[] {
  const rows = byGroup.map(({ group, spend, wasteUsd, monthlyUsd, findings }) => [
    group || '(none)',
    ...[spend.monthlyUsd, wasteUsd, monthlyUsd].map((amount) => (isUnknown(spend) ? '' : usd(amount))),
    findings,
    describeBytes(spend.sizeGiB * GIB),
    isEmpty(spend.unpriced) ? '' : describeTally(spend.unpriced),
  ]);
  const head = [by.toUpperCase(), 'SPEND', 'WASTE', 'FIXES SAVE', 'FINDINGS', 'SIZE', 'WITH NO PRICE'];
  return rows.length > 0 ? ['', ...table(head, rows)] : [];
}

/** Each row has its message and its fix beneath it, since neither fits a column. */
function findingLines(findings: Finding[]): string[] {
  const [head = '', ...rows] = table(
    ['SEVERITY', 'CHECK', 'COSTS', 'FIX SAVES', 'AGE', 'OBJECT'],
    findings.map((finding) => [
      finding.severity,
      finding.check,
      finding.costUsd === null ? '' : usd(finding.costUsd),
      finding.monthlyUsd === null ? '' : usd(finding.monthlyUsd),
      finding.ageSeconds === null ? '' : span(finding.ageSeconds * SECOND),
      `${finding.kind} ${NAMESPACED.test(finding.kind) ? pathOf(finding) : finding.name}`,
    ]),
  );
  const blocks = findings.flatMap(({ message, fix }, index) => [rows[index] ?? '', `  ${message}.`, `  fix: ${fix}`]);
  return findings.length > 0 ? ['', head, ...blocks] : [];
}

export function renderTable(report: AuditReport): string {
  const { findings, advice, skipped, notes, prices } = report;
  const hidden = findings.length - MOST_FINDINGS;
  const adviceLines = advice.flatMap(({ driver, message, command }) => [`${driver}: ${message}.`, `  ${command}`]);
  const reasons = [...Map.groupBy(skipped, ({ reason }) => reason)].map(
    ([reason, own]) => `${own.map(({ check }) => check).join(', ')}: ${reason}`,
  );
  return [
    ...headline(report),
    ...findingLines(findings.slice(0, MOST_FINDINGS)),
    ...(hidden > 0 ? ['', `And ${hidden} more. -o json, yaml, csv and html have them all.`] : []),
    ...groupLines(report),
    ...section('Advice', adviceLines),
    ...section('Skipped', reasons),
    '',
    ...[...notes, prices, 'Nothing was changed'].map((note) => `${note}.`),
  ]
    .map(plain)
    .join('\n');
}

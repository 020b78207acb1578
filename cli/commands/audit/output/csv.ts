import { plain } from '../../../../lib/commands/format.ts';
import type { AuditReport, Spend } from '../report.ts';
import { describeTally, isEmpty, isUnknown } from './spend-text.ts';

const COLUMNS = [
  'check',
  'severity',
  'kind',
  'namespace',
  'name',
  'message',
  'monthlyUsd',
  'fix',
  'ageSeconds',
  'group',
  'costUsd',
  'spendUsd',
  'sizeGiB',
  'unpriced',
  'unpricedGiB',
] as const;

type Row = Partial<Record<(typeof COLUMNS)[number], string | number | null>>;

/** A spreadsheet runs a cell that begins like a formula, quoted or not. An apostrophe makes it text. */
function cell(value: Row[keyof Row]): string {
  if (typeof value !== 'string') return String(value ?? '');
  const text = plain(value).replace(/^(?=\s*[=+\-@])/, "'");
  return /[",;]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** A row for one group's spend. It leaves the findings' columns empty, so that summing any column counts nothing twice. */
const spendRow = ({ group, spend }: { group: string; spend: Spend }): Row => ({
  check: 'spend',
  message: describeTally(spend),
  group,
  spendUsd: isUnknown(spend) ? null : spend.monthlyUsd,
  sizeGiB: spend.sizeGiB,
  unpriced: spend.unpriced.volumes + spend.unpriced.snapshots,
  unpricedGiB: spend.unpriced.sizeGiB,
});

/** A row for each finding, then one for each group's spend. */
export function renderCsv({ findings, totals }: AuditReport): string {
  const rows: Row[] = [...findings, ...totals.byGroup.filter(({ spend }) => !isEmpty(spend)).map(spendRow)];
  return [COLUMNS.join(','), ...rows.map((row) => COLUMNS.map((column) => cell(row[column])).join(','))].join('\n');
}

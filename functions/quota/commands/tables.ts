import { section, span, table } from '../../../lib/commands/format.ts';
import { describeKey } from '../../../lib/runtime/request.ts';
import { add, formatList, parseList, subtractNonNegative } from '../resource-list.ts';
import type { QuotaReport } from './inspect.ts';

/** With `free`: what a new request may still take, after every member of a pool. */
export type QuotaRoom = QuotaReport & { free: Record<string, string> };

export function withRoom(report: QuotaReport): QuotaRoom {
  const hard = parseList(report.hard);
  const shares = report.members.length > 0 ? report.members : [report];
  const taken = add(shares.flatMap(({ used, reserved }) => [parseList(used), parseList(reserved)]));
  return { ...report, free: formatList(subtractNonNegative(hard, taken), hard.keys()) };
}

export const formatAmounts = (list: Record<string, string>): string =>
  Object.entries(list)
    .map(([name, quantity]) => `${name}=${quantity}`)
    .join(',');

export function reservationTable(quotas: QuotaReport[]): string[] {
  const rows = quotas.flatMap((quota) =>
    quota.reservations.map(({ resource, namespace, name, usage, deadline }) => [
      describeKey(quota),
      `${resource}/${namespace}/${name}`,
      formatAmounts(usage),
      `in ${span(deadline - Date.now())}`,
    ]),
  );
  return rows.length > 0 ? table(['QUOTA', 'FOR', 'USAGE', 'EXPIRES'], rows) : [];
}

export function quotaSections(quotas: QuotaRoom[]): string[] {
  // The ledger has no figures for a quota that Stowage has not counted.
  const counted = quotas.filter(({ countedAt }) => countedAt !== undefined);
  const limits = counted.flatMap((quota) =>
    Object.entries(quota.hard).map(([name, hard]) => [
      describeKey(quota),
      name,
      hard,
      quota.used[name],
      quota.reserved[name],
      quota.free[name],
    ]),
  );
  const members = counted.flatMap(({ pool, members }) =>
    members.map(({ cluster, name, hard, used, reserved, countedAt = 0 }) => [
      pool,
      cluster,
      name,
      ...[hard, used, reserved].map(formatAmounts),
      `${span(Date.now() - countedAt)} ago`,
    ]),
  );
  const memberHead = ['POOL', 'CLUSTER', 'QUOTA', 'LIMIT', 'USED', 'RESERVED', 'COUNTED'];
  return [
    ...section(
      'Quotas',
      limits.length > 0 ? table(['QUOTA', 'RESOURCE', 'LIMIT', 'USED', 'RESERVED', 'FREE'], limits) : [],
    ),
    ...section('Pool members', members.length > 0 ? table(memberHead, members) : []),
    ...section('Reservations', reservationTable(quotas)),
  ];
}

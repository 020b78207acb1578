import { section, span, table } from '../../../lib/commands/format.ts';
import type { ReportPart, Subject, TenantScope } from '../../../lib/commands/hooks.ts';
import { claims, namespaces, type Resource } from '../../../lib/kube/resources.ts';
import { describeKey } from '../../../lib/runtime/request.ts';
import { appliedSharedQuotas, type QuotaObject, resourceQuotas, sharedQuotas } from '../quota.ts';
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
  return table(['QUOTA', 'FOR', 'USAGE', 'EXPIRES'], rows);
}

export function quotaSections(quotas: QuotaRoom[]): string[] {
  // The ledger has no figures for a quota that Stowage has not counted.
  const counted = quotas.filter(({ countedAt }) => countedAt !== undefined);
  const limits = counted.flatMap(({ hard, used, reserved, free, ...key }) =>
    Object.keys(hard).map((name) => [describeKey(key), name, hard[name], used[name], reserved[name], free[name]]),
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
  return [
    ...section('Quotas', table(['QUOTA', 'RESOURCE', 'LIMIT', 'USED', 'RESERVED', 'FREE'], limits)),
    ...section('Pool members', table(['POOL', 'CLUSTER', 'QUOTA', 'LIMIT', 'USED', 'RESERVED', 'COUNTED'], members)),
    ...section('Reservations', reservationTable(quotas)),
  ];
}

type Reported = Pick<QuotaReport, 'kind' | 'name' | 'hard' | 'used'>;

/** The quotas over a namespace as their statuses report them, since a tenant cannot read the ledger's counters. */
export async function explainToTenant({ kube, skipped }: TenantScope, subject: Subject): Promise<ReportPart> {
  if (![claims.kind, namespaces.kind, resourceQuotas.kind].includes(subject.kind)) return { data: { quotas: [] } };
  const namespace = subject.kind === namespaces.kind ? subject.name : subject.namespace;
  const read = (resource: Resource<QuotaObject>, kind: string): Promise<readonly Reported[]> =>
    skipped.or([], `The ${kind}s`, () =>
      kube.listAs(resource, { namespace }, ({ metadata, status }) => {
        const { hard = {}, used = {} } = status ?? {};
        return { kind, name: metadata.name, hard, used };
      }),
    );
  const all = [
    ...(await read(resourceQuotas, resourceQuotas.kind)),
    ...(await read(appliedSharedQuotas, sharedQuotas.kind)),
  ];
  const quotas = all.filter(
    ({ kind, name }) => subject.kind !== resourceQuotas.kind || (kind === subject.kind && name === subject.name),
  );
  const rows = quotas.flatMap(({ kind, name, hard, used }) =>
    Object.entries(hard).map(([limited, limit]) => [`${kind}/${name}`, limited, limit, used[limited]]),
  );
  const lines = table(['QUOTA', 'RESOURCE', 'LIMIT', 'USED'], rows);
  return { data: { quotas }, lines: section('Quotas, as last reported', lines) };
}

import { SECOND } from '../../../lib/clock.ts';
import type { CheckedFinding } from './checks/index.ts';
import { type AuditReport, type Finding, SEVERITIES, type Severity, type Spend, type Total } from './report.ts';
import { noSpend, sumSpend } from './spend.ts';

/** A finding, with its value of `--by`. */
export type GroupedFinding = CheckedFinding & { group: string };

export const rounded = (amount: number): number => Math.round(amount * 100) / 100;
const savingOf = ({ saving = 0 }: GroupedFinding): number => saving;
const costOf = ({ cost }: GroupedFinding): number => (typeof cost === 'number' ? cost : 0);

/** For each volume or snapshot, the finding with the most of `amountOf`. */
function oncePerVolume(all: GroupedFinding[], amountOf: (each: GroupedFinding) => number): Set<GroupedFinding> {
  const costly = all.filter(({ cost, saving }) => (cost ?? saving) !== undefined);
  const byVolume = Map.groupBy(costly, ({ volumeKey, identity }) => volumeKey ?? identity);
  return new Set(
    byVolume.values().map((own) => own.reduce((best, each) => (amountOf(each) > amountOf(best) ? each : best))),
  );
}

const roundedSpend = (spend: Spend): Spend => ({
  ...spend,
  monthlyUsd: rounded(spend.monthlyUsd),
  snapshotsUsd: rounded(spend.snapshotsUsd),
  sizeGiB: rounded(spend.sizeGiB),
  unpriced: { ...spend.unpriced, sizeGiB: rounded(spend.unpriced.sizeGiB) },
});

/** Sums are rounded last, or the cents of many small volumes would put waste above spend. */
export function totalsOf(all: GroupedFinding[], spend: ReadonlyMap<string, Spend> = new Map()): AuditReport['totals'] {
  const [dearest, mostSaving] = [oncePerVolume(all, costOf), oncePerVolume(all, savingOf)];
  const sum = (some: GroupedFinding[], spent: Spend): Total => {
    const add = (counted: Set<GroupedFinding>, amountOf: (each: GroupedFinding) => number): number =>
      rounded(some.reduce((total, each) => total + (counted.has(each) ? amountOf(each) : 0), 0));
    return {
      spend: roundedSpend(spent),
      wasteUsd: add(dearest, costOf),
      monthlyUsd: add(mostSaving, savingOf),
      findings: some.length,
      unpricedVolumes: some.filter((each) => dearest.has(each) && each.cost === 'unpriced').length,
    };
  };
  const having = (severity: Severity): number => all.filter((each) => each.severity === severity).length;
  const found = Map.groupBy(all, ({ group }) => group);
  return {
    ...sum(all, sumSpend(spend.values())),
    bySeverity: { critical: having('critical'), warning: having('warning'), info: having('info') },
    byGroup: [...new Set([...spend.keys(), ...found.keys()])]
      .map((group) => ({ group, ...sum(found.get(group) ?? [], spend.get(group) ?? noSpend()) }))
      .toSorted(
        (a, b) =>
          b.spend.monthlyUsd - a.spend.monthlyUsd ||
          b.spend.sizeGiB - a.spend.sizeGiB ||
          b.findings - a.findings ||
          a.group.localeCompare(b.group),
      ),
  };
}

export function findingsOf(all: GroupedFinding[], now: number): Finding[] {
  const rank = ({ severity }: GroupedFinding): number => SEVERITIES.indexOf(severity);
  return all
    .toSorted((a, b) => rank(a) - rank(b) || costOf(b) - costOf(a) || savingOf(b) - savingOf(a))
    .map(({ check, severity, kind, namespace, name, message, cost, saving, fix, since, group }) => ({
      check,
      severity,
      kind,
      namespace,
      name,
      message,
      costUsd: typeof cost === 'number' ? rounded(cost) : null,
      monthlyUsd: saving === undefined ? null : rounded(saving),
      fix,
      ageSeconds: since === undefined ? null : Math.max(0, Math.floor((now - since) / SECOND)),
      group,
    }));
}

import { claims, persistentVolumes } from '../../../../lib/kube/resources.ts';
import type { ClaimSummary, Inventory, Labels, PvSummary, Sources, Time, VolumeSpec } from '../inventory.ts';
import { claimOf, ebsVolumeOf, firstLabels, pvOf } from '../inventory.ts';
import { monthlyPrice, type Prices } from '../prices.ts';
import type { FixCommands, ObjectRef, Remedy } from '../remedy.ts';
import type { CheckName, Finding } from '../report.ts';

export interface Context {
  now: number;
  stuckAfter: number;
  prices: Prices;
  fixes: FixCommands;
  /** Stowage is installed, with its trash switched on. */
  hasTrash?: boolean;
  /** What the cluster is called in EBS tags. Empty if that cannot be told. */
  clusterIds: ReadonlyMap<string, string>;
  /** Notes that the check, or a part of it, could not be made. */
  skip(reason: string): void;
}

/** The object that a finding is about, with what it is grouped and priced by. */
export interface Subject {
  kind: string;
  namespace: string;
  name: string;
  /** A second reading confirms a finding only if this is unchanged. */
  identity: string;
  storageClass?: string;
  labels?: Labels;
  driver?: string;
  volumeKey?: string;
}

/** A finding from one reading of the cluster. It is reported only if a second reading has it too. */
export interface UnconfirmedFinding extends Subject, Pick<Finding, 'severity' | 'message'> {
  /** A command that only shows more, or a change for `stowage fix` to make. */
  fix: string | Remedy;
  since?: Time;
  /** The monthly waste, if the object is idle or costs more than it needs to. */
  cost?: number | 'unpriced';
  /** What the fix saves a month, net of what it leaves behind. */
  saving?: number;
}

/** One check of the audit. `find` is a pure function of one reading of the cluster. */
export interface AuditCheck {
  name: CheckName;
  /** Without any of these the check is skipped, since it could be wrong. */
  needs: readonly (keyof Sources)[];
  /** What else it reads if it can, beyond the sources that every audit reads. */
  uses: (keyof Sources)[];
  find(inventory: Inventory, context: Context): UnconfirmedFinding[];
}

export function defineCheck<Need extends keyof Sources>(
  name: CheckName,
  { needs, uses = [] }: { needs: readonly Need[]; uses?: (keyof Sources)[] },
  find: (inventory: Inventory & Pick<Sources, Need>, context: Context) => UnconfirmedFinding[],
): AuditCheck {
  return { name, needs, uses, find };
}

export function about(kind: string, { namespace, name, uid }: ObjectRef): Subject {
  return { kind, namespace, name, identity: uid };
}

export function aboutPv(inventory: Inventory, pv: PvSummary): Subject {
  return {
    ...about(persistentVolumes.kind, pv),
    namespace: (pv.fixed?.withdrawn ? undefined : pv.claim?.namespace) ?? '',
    storageClass: pv.storageClass,
    labels: firstLabels(claimOf(inventory, pv)?.labels, pv.labels, ebsVolumeOf(inventory, pv)?.labels),
    driver: pv.driver,
    volumeKey: pv.volumeKey,
  };
}

export function aboutClaim(inventory: Inventory, claim: ClaimSummary): Subject {
  const pv = pvOf(inventory, claim);
  const ofPv = pv && aboutPv(inventory, pv);
  const labels = firstLabels(claim.labels, ofPv?.labels);
  return { ...ofPv, ...about(claims.kind, claim), storageClass: claim.storageClass, labels };
}

export const costOf = ({ prices }: Pick<Context, 'prices'>, shape: VolumeSpec | undefined): number | 'unpriced' =>
  monthlyPrice(prices, shape) ?? 'unpriced';

/** What deleting a volume saves, if a snapshot of its first `keptGiB` stays. */
export function savingOf({ prices }: Context, shape: VolumeSpec | undefined, keptGiB = 0): number | undefined {
  const saving = (monthlyPrice(prices, shape) ?? 0) - keptGiB * prices.snapshotPerGiB;
  return saving > 0 ? saving : undefined;
}

export const countByCheck = (findings: { check: CheckName }[]): string =>
  [...Map.groupBy(findings, ({ check }) => check)].map(([check, own]) => `${own.length} ${check}`).join(', ');

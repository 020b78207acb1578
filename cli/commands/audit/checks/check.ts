import { claims, persistentVolumes } from '../../../../lib/kube/resources.ts';
import type { Fixes } from '../fixes.ts';
import type { ClaimSummary, Inventory, PvSummary, Shape, Sources, Time } from '../inventory.ts';
import { claimOf, ebsVolumeOf, pvOf } from '../inventory.ts';
import type { Prices } from '../prices.ts';
import { monthlyPrice } from '../prices.ts';
import type { CheckName, Finding } from '../report.ts';

/** What a check goes by, besides the inventory. */
export interface Context {
  now: number;
  stuckAfter: number;
  prices: Prices;
  fixes: Fixes;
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
  label?: string;
  driver?: string;
  volumeKey?: string;
}

/** A finding of one reading. */
export interface Suspicion extends Subject, Pick<Finding, 'severity' | 'message' | 'fix'> {
  since?: Time;
  /** Set if acting on it saves money, to `unpriced` if it is not known how much. */
  saving?: number | 'unpriced';
}

/** A pure function of one reading. */
export interface AuditCheck {
  name: CheckName;
  /** Without any of these the check is skipped, since it could be wrong. */
  needs: (keyof Sources)[];
  find(inventory: Inventory, context: Context): Suspicion[];
}

export function defineCheck<Need extends keyof Sources>(
  name: CheckName,
  needs: Need[],
  find: (inventory: Inventory & Pick<Sources, Need>, context: Context) => Suspicion[],
): AuditCheck {
  return { name, needs, find };
}

export function aboutPv(inventory: Inventory, pv: PvSummary): Subject {
  return {
    kind: persistentVolumes.kind,
    namespace: pv.claim?.namespace ?? '',
    name: pv.name,
    identity: pv.uid,
    storageClass: pv.storageClass,
    label: claimOf(inventory, pv)?.label ?? pv.label ?? ebsVolumeOf(inventory, pv)?.label,
    driver: pv.driver,
    volumeKey: pv.volumeKey,
  };
}

export function aboutClaim(inventory: Inventory, claim: ClaimSummary): Subject {
  const { namespace, name, uid, storageClass, label } = claim;
  const pv = pvOf(inventory, claim);
  const ofPv = pv && aboutPv(inventory, pv);
  return { ...ofPv, kind: claims.kind, namespace, name, identity: uid, storageClass, label: label ?? ofPv?.label };
}

export const savingOf = ({ prices }: Context, shape: Shape | undefined): number | 'unpriced' =>
  monthlyPrice(prices, shape) ?? 'unpriced';

import { handleOf } from '../../../lib/backends/migration.ts';
import { span, table } from '../../../lib/commands/format.ts';
import type { CommandScope } from '../../../lib/commands/hooks.ts';
import { mapConcurrently } from '../../../lib/concurrently.ts';
import { errorMessage } from '../../../lib/errors.ts';
import { HELD_FOR, type HoldReason, isHeld, isRetained, TRASH_NAMESPACE } from '../../../lib/hold/names.ts';
import { isSpent } from '../../../lib/hold/place.ts';
import { claimNameOf, type Hold, holdOf, timeText } from '../../../lib/hold/placeholder.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import type { Claim, Draft, PersistentVolume } from '../../../lib/kube/objects.ts';
import { claims, persistentVolumes } from '../../../lib/kube/resources.ts';
import { savedVolumeOf } from '../rewrite.ts';

/** A held volume. While its PV is being written anew, `pv` is the saved one. */
export interface Listed {
  hold: Hold;
  pv: Draft<PersistentVolume>;
}

/** Up to this many PVs are read one by one, so that a small trash costs no more in a large cluster. */
const MOST_READ_SINGLY = 200;
const CONCURRENT_READS = 16;

async function readVolumes(kube: Kube, names: string[]): Promise<Map<string, PersistentVolume>> {
  const wanted = new Set(names);
  const pvs =
    names.length > MOST_READ_SINGLY
      ? await kube.listAs(persistentVolumes, {}, (pv) => (wanted.has(pv.metadata.name) ? pv : undefined))
      : await mapConcurrently(names, CONCURRENT_READS, (name) => kube.get(persistentVolumes, { name }));
  return new Map(pvs.flatMap((pv) => (pv ? [[pv.metadata.name, pv]] : [])));
}

/** Returns the held volumes that `keep` picks, newest first. A placeholder that cannot be read is noted as skipped. */
export async function listHolds(
  { kube, skipped }: CommandScope,
  keep: (hold: Hold, pvName: string) => boolean = () => true,
): Promise<Listed[]> {
  const read = (placeholder: Claim): { placeholder: Claim; hold: Hold } | undefined => {
    try {
      const hold = holdOf(placeholder);
      return keep(hold, placeholder.metadata.name) ? { placeholder, hold } : undefined;
    } catch (error) {
      return void skipped.add(`The hold on ${placeholder.metadata.name}`, errorMessage(error));
    }
  };
  const found = await kube.listAs(claims, { namespace: TRASH_NAMESPACE, labelSelector: HELD_FOR }, read);
  const pvs = await readVolumes(
    kube,
    found.map(({ placeholder }) => placeholder.metadata.name),
  );
  const listed = found.flatMap(({ placeholder, hold }) => {
    const live = pvs.get(placeholder.metadata.name);
    if (live) return isHeld(live) ? [{ hold, pv: live }] : [];
    const saved = isSpent(placeholder, undefined) ? undefined : savedVolumeOf(placeholder);
    return saved ? [{ hold, pv: saved }] : [];
  });
  return listed.toSorted((a, b) => b.hold.heldAt - a.hold.heldAt);
}

export const from =
  (namespace: string | undefined) =>
  ({ claim }: Hold): boolean =>
    !namespace || claim.metadata.namespace === namespace;

/** A held volume as `-o json` shows it. */
export const describeHold = ({ pv, hold }: Listed): Record<string, string | undefined> => ({
  pv: pv.metadata.name,
  namespace: hold.claim.metadata.namespace,
  claim: hold.claim.metadata.name,
  handle: handleOf(pv),
  size: pv.spec.capacity?.storage,
  heldFor: hold.reason,
  reclaimPolicy: pv.spec.persistentVolumeReclaimPolicy,
  deletedAt: timeText(hold.heldAt),
  expiresAt: hold.expiresAt === undefined ? undefined : timeText(hold.expiresAt),
});

const UNTIL: Record<HoldReason, string> = {
  trash: 'never',
  restored: 'never: its PV came from a backup',
  named: 'once no claim names it',
  twin: 'with the other PVs of its volume',
};

function describeExpiry({ pv, hold: { reason, expiresAt } }: Listed, now: number): string {
  const when = expiresAt === undefined ? UNTIL[reason] : expiresAt > now ? `in ${span(expiresAt - now)}` : 'now';
  return isRetained(pv) ? `${when}, and Retain then keeps it` : when;
}

export function trashTable(holds: Listed[], now: number): string[] {
  const rows = holds.map((listed) => [
    listed.pv.metadata.name,
    claimNameOf(listed.hold),
    listed.pv.spec.capacity?.storage,
    `${span(now - listed.hold.heldAt)} ago`,
    describeExpiry(listed, now),
  ]);
  return rows.length > 0 ? table(['VOLUME', 'CLAIM', 'SIZE', 'DELETED', 'EXPIRES'], rows) : [];
}

const HELD: Record<HoldReason, string> = {
  trash: 'is in the trash',
  restored: 'is held, since its PV looks restored from a backup, until a claim of that name names it',
  named: 'is held for as long as a new claim of that name names it',
  twin: 'is held, since another PV names the same volume, or did and may have been removed to keep it',
};

export function howToSave({ pv, hold }: Listed): string {
  const { name } = pv.metadata;
  const then = isRetained(pv) ? 'its reclaim policy Retain then keeps it' : 'is then deleted';
  const until = hold.expiresAt === undefined ? '' : ` until ${timeText(hold.expiresAt)}, and ${then}`;
  return (
    `The volume of the deleted claim ${claimNameOf(hold)} ${HELD[hold.reason]}${until}. ` +
    `To get it back: stowage trash restore ${name}. To end the hold: stowage trash purge ${name}. To keep it for good: stowage trash keep ${name}`
  );
}

import { loadTrashCommands, RESTORED_FROM } from '../../../functions/trash/api.ts';
import { HELD_FROM, isHeld, isRetained, trashedBy } from '../../../lib/hold/names.ts';
import { bindingTo, timeText } from '../../../lib/hold/placeholder.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import { type Claim, isTerminating, type PersistentVolume } from '../../../lib/kube/objects.ts';
import { claims, persistentVolumes } from '../../../lib/kube/resources.ts';
import { parseViewName } from '../../../lib/runtime/view.ts';
import { pathOf } from '../audit/inventory.ts';
import type { ObjectRef } from '../audit/remedy.ts';
import { RETAINED_CLAIM, type RetainedClaim, retainedClaimOf } from './marks.ts';
import { eventually, type FixScope, Refusal } from './scope.ts';

/** On a claim that `--undo` has made: the UID of the claim that it stands for. */
export const REPLACES = 'stowage.dev/replaces';
const UNDONE_AT = 'stowage.dev/fix-undone-at';

/** A claim that was removed, and the PV that has its data. */
export interface Removed {
  claim: ObjectRef;
  pv: string;
  inTrash: boolean;
}

export function removedOf(pv: PersistentVolume): Removed | undefined {
  const { name, annotations } = pv.metadata;
  const uid = trashedBy(pv);
  if (uid && isHeld(pv)) {
    const { namespace = '', name: claim = '' } = parseViewName(annotations?.[HELD_FROM] ?? '');
    return { claim: { namespace, name: claim, uid }, pv: name, inTrash: true };
  }
  const record = retainedClaimOf(pv);
  return record && { claim: record.claim.metadata, pv: name, inTrash: false };
}

export const planUndo = ({ claim, pv, inTrash }: Removed): string[] =>
  inTrash
    ? [`Restore the claim ${pathOf(claim)} from the trash`]
    : [
        `Make the claim ${pathOf(claim)} again if it is gone, bound to the PV ${pv}`,
        'Give the PV its old reclaim policy',
      ];

/**
 * Gives a Bound PV its old policy. The claim is written first, and `pv` must have been read before that. A fix that is
 * about to delete the claim then meets a conflict, or one of these writes does.
 */
export async function endRetention({ kube, clock }: FixScope, pv: PersistentVolume, known: Claim): Promise<void> {
  const claim = await kube.get(claims, known.metadata);
  if (!claim || isTerminating(claim)) throw new Refusal('The claim has just been deleted. Its volume stays retained');
  await kube.patch(claims, claim, { metadata: { annotations: { [UNDONE_AT]: timeText(clock.now()) } } });
  const policy = isRetained(pv) ? retainedClaimOf(pv)?.reclaimPolicy : undefined;
  await kube.patch(persistentVolumes, pv, {
    metadata: { annotations: { [RETAINED_CLAIM]: null } },
    spec: { persistentVolumeReclaimPolicy: policy },
  });
}

/** Returns the removed claim itself if it was never deleted, or the one that this or an earlier run has made. */
async function claimAgain(kube: Kube, pv: PersistentVolume, { claim: saved }: RetainedClaim): Promise<Claim> {
  const { uid, ...metadata } = saved.metadata;
  const { namespace, name } = metadata;
  const present = await kube.get(claims, { namespace, name });
  const isOwn = present && [present.metadata.uid, present.metadata.annotations?.[REPLACES]].includes(uid);
  const holder = pv.spec.claimRef;
  // If the PV has had another claim since, that claim may have written its own data to the volume.
  if (holder?.uid !== uid && !(isOwn && holder?.uid === present.metadata.uid)) {
    const change = holder ? `been given to the claim ${holder.namespace}/${holder.name}` : 'lost its claimRef';
    throw new Refusal(`The PV ${pv.metadata.name} has since ${change}, so its data may be another's`);
  }
  if (present && isTerminating(present)) throw new Refusal('The claim is still Terminating. Run this when it has gone');
  if (isOwn) return present;
  if (present)
    throw new Refusal(`Another claim is now called ${name}. The old one's data is in the PV ${pv.metadata.name}`);
  return kube.create(claims, {
    metadata: { ...metadata, annotations: { ...metadata.annotations, [REPLACES]: uid } },
    spec: { ...saved.spec, volumeName: pv.metadata.name },
  });
}

/** Each step can be taken again, and the policy changes last, so an interruption leaves the volume retained. */
async function bringBack(scope: FixScope, name: string): Promise<void> {
  const { kube, clock } = scope;
  const readPv = async (): Promise<PersistentVolume> => {
    const live = await kube.get(persistentVolumes, { name });
    if (!live || isTerminating(live)) throw new Refusal(`The PV ${name} has been deleted`);
    return live;
  };
  const pv = await readPv();
  const record = retainedClaimOf(pv);
  if (!record) return;
  const claim = await claimAgain(kube, pv, record);
  if (pv.spec.claimRef?.uid !== claim.metadata.uid)
    await kube.patch(persistentVolumes, pv, bindingTo(claim.metadata, {}));
  // The binder would otherwise look at the claim again only in 15 s.
  await kube.update(claims, claim, ({ status }) =>
    status?.phase === 'Bound' ? undefined : { metadata: { annotations: { [RESTORED_FROM]: name } } },
  );
  const isBound = await eventually(
    clock,
    async () => (await kube.get(claims, claim.metadata))?.status?.phase === 'Bound',
  );
  const bound = await readPv();
  if (!isBound || bound.status?.phase !== 'Bound')
    throw new Error('Kubernetes has not bound the claim yet. Its volume stays retained: run this again');
  await endRetention(scope, bound, claim);
}

export async function undo(scope: FixScope, { claim, pv, inTrash }: Removed): Promise<string> {
  if (!inTrash) await bringBack(scope, pv);
  else if (scope.installation && scope.hasTrash)
    await (await loadTrashCommands()).restoreClaim(scope.installation, pv, claim.namespace);
  else
    throw new Refusal(
      `Its volume is in the trash: ${scope.fixes.stowage('trash', 'restore', pv, '-n', claim.namespace)}`,
    );
  return `It is Bound to the PV ${pv}`;
}

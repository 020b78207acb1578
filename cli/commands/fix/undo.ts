import { loadTrashCommands, RESTORED_FROM } from '../../../functions/trash/api.ts';
import { InputError } from '../../../lib/errors.ts';
import { HELD_FROM, isHeld, isRetained, trashedBy } from '../../../lib/hold/names.ts';
import { bindingTo, timeText } from '../../../lib/hold/placeholder.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import { type Claim, isTerminating, type PersistentVolume } from '../../../lib/kube/objects.ts';
import { claims, persistentVolumes } from '../../../lib/kube/resources.ts';
import { parseViewName } from '../../../lib/runtime/view.ts';
import { pathOf } from '../audit/inventory.ts';
import type { ObjectRef } from '../audit/remedy.ts';
import type { Choice } from './fix.ts';
import { RETAINED_CLAIM, type RetainedClaim, retainedClaimOf } from './marks.ts';
import { nameOf, REMOVING_CLAIMS } from './names.ts';
import { carryOut, type Result } from './results.ts';
import { type FixScope, Refusal, readUntil } from './scope.ts';

/** On a claim that `--undo` has made: the UID of the claim that it stands for. */
const REPLACES = 'stowage.dev/replaces';
const UNDONE_AT = 'stowage.dev/fix-undone-at';

/** A claim that was removed, and the PV that has its data. */
interface Removed {
  claim: ObjectRef;
  pv: string;
  inTrash: boolean;
}

function removedOf(pv: PersistentVolume): Removed | undefined {
  const { name, annotations } = pv.metadata;
  const uid = trashedBy(pv);
  if (uid && isHeld(pv)) {
    const { namespace = '', name: claim = '' } = parseViewName(annotations?.[HELD_FROM] ?? '');
    return { claim: { namespace, name: claim, uid }, pv: name, inTrash: true };
  }
  const record = retainedClaimOf(pv);
  return record && { claim: record.claim.metadata, pv: name, inTrash: false };
}

const planUndo = ({ claim, pv, inTrash }: Removed): string[] =>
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
  const readPhase = async (): Promise<string | undefined> => (await kube.get(claims, claim.metadata))?.status?.phase;
  const phase = await readUntil(clock, readPhase, (last) => last === 'Bound');
  const bound = await readPv();
  if (phase !== 'Bound' || bound.status?.phase !== 'Bound')
    throw new Error('Kubernetes has not bound the claim yet. Its volume stays retained: run this again');
  await endRetention(scope, bound, claim);
}

export async function undo(scope: FixScope, { claim, pv, inTrash }: Removed): Promise<string> {
  const { trash, fixes } = scope;
  if (!inTrash) await bringBack(scope, pv);
  else if (trash) await (await loadTrashCommands()).restoreClaim(trash, pv, claim.namespace);
  else throw new Refusal(`Its volume is in the trash: ${fixes.stowage('trash', 'restore', pv, '-n', claim.namespace)}`);
  return `It is Bound to the PV ${pv}`;
}

const NOT_FOUND = 'No PV is kept for this claim. It has been restored from the trash, or its volume is gone';

const replacedBy = ({ metadata }: Claim): string | undefined => metadata.annotations?.[REPLACES];

/** `--check` takes the retained volumes alone: the trash also has those that their owners deleted. */
export async function undoAll(scope: FixScope, { named, checks, namespace }: Choice, yes?: boolean): Promise<Result[]> {
  const [check = 'unused-claim'] = checks;
  if (checks.some((each) => !REMOVING_CLAIMS.includes(each)))
    throw new InputError(`--undo brings back a claim, so it is only for ${REMOVING_CLAIMS.join(' and ')}`);
  const all = (await scope.kube.listAs(persistentVolumes, {}, removedOf)).filter(
    ({ claim }) => (namespace ?? claim.namespace) === claim.namespace,
  );
  const byUid = new Map(all.map((each) => [each.claim.uid, each]));
  const names =
    named.length > 0 ? named : all.flatMap(({ claim, inTrash }) => (inTrash ? [] : { check, identity: claim.uid }));
  const items = names.map((name) => {
    const removed = byUid.get(name.identity);
    return { ...name, finding: nameOf(name), object: removed && `PersistentVolumeClaim ${pathOf(removed.claim)}` };
  });
  const work = async ({ identity, finding, object }: (typeof items)[number]): Promise<Result> => {
    const about = { finding, object };
    const removed = byUid.get(identity);
    if (!removed) {
      const replaced = await scope.kube.listAs(claims, { namespace, metadataOnly: true }, replacedBy);
      if (replaced.includes(identity)) return { ...about, outcome: 'unchanged', message: 'It has been brought back' };
      return { ...about, outcome: 'refused', message: NOT_FOUND };
    }
    if (yes) return { ...about, outcome: 'done', message: await undo(scope, removed) };
    return { ...about, outcome: 'planned', message: `Its data is in the PV ${removed.pv}`, steps: planUndo(removed) };
  };
  return yes ? carryOut(items, work) : Promise.all(items.map(work));
}

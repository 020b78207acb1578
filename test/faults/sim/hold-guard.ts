import { isDeepStrictEqual } from 'node:util';
import { GUARD } from '../../../functions/trash/guard.ts';
import { TRASH_NAMESPACE } from '../../../lib/hold/names.ts';
import {
  admissionPolicies,
  claims,
  namespaces,
  persistentVolumes,
  policyBindings,
} from '../../../lib/kube/resources.ts';
import { LAST_APPLIED } from '../backup.ts';
import { type ApiServer, tolerating } from './api-server.ts';
import { NAMESPACE_FINALIZER } from './controllers.ts';

const FINALIZER = 'stowage.dev/trash';

const annotationOf = (object, name: string) => object.metadata.annotations?.[`stowage.dev/${name}`];
const labelOf = (object, name: string) => object.metadata.labels?.[`stowage.dev/${name}`];
const endedHold = (object) => annotationOf(object, 'hold-ended');
const policyOf = (pv) => pv?.spec.persistentVolumeReclaimPolicy;
const isInCare = (pv) => ['cover', 'held-for', 'hold-ended'].some((name) => annotationOf(pv, name));

function staysHeld(before, after): boolean {
  const { namespace, uid = 'none' } = before.spec.claimRef ?? {};
  const isReleased = ['Released', 'Failed'].includes(before.status.phase);
  return namespace === TRASH_NAMESPACE && !isReleased && endedHold(after ?? before) !== uid;
}

function refusalForHeld(before, after) {
  if (!staysHeld(before, after)) return undefined;
  if (!after) return 'a held PV cannot be deleted';
  const [{ namespace, name, uid }, next = {}] = [before.spec.claimRef, after.spec.claimRef];
  if (next.namespace !== namespace || next.name !== name || (uid && next.uid !== uid))
    return 'a held PV keeps its placeholder';
  return before.metadata.deletionTimestamp && !after.metadata.finalizers && 'a held PV keeps its last finalizer';
}

/** A backup must not take a volume that is covered, or has been held, from under the claim that has it now. */
function refusalForBound(before, after) {
  const old = before.spec.claimRef ?? {};
  const isInUse = before.status.phase === 'Bound' && old.namespace !== TRASH_NAMESPACE;
  if (!isInUse || !isInCare(before) || policyOf(after) !== 'Delete') return undefined;
  const { namespace, uid } = after.spec.claimRef ?? {};
  const isNewHold = namespace === TRASH_NAMESPACE && annotationOf(after, 'trashed') === old.uid;
  return uid && uid !== old.uid && !isNewHold && 'the PV is bound to a claim of another UID';
}

/** A backup must not undo the Retain of a PV that has no claim. The stand-in has no server-side apply. */
function refusalForRetained(before, after) {
  if (policyOf(before) !== 'Retain' || policyOf(after) !== 'Delete' || annotationOf(before, 'migrating') !== undefined)
    return undefined;
  const differs = (field: string) => !isDeepStrictEqual(before.metadata[field], after.metadata[field]);
  const isApplied = after.metadata.annotations?.[LAST_APPLIED]?.includes('"persistentVolumeReclaimPolicy":"Delete"');
  return (
    (before.status.phase === 'Released' || staysHeld(before, after)) &&
    before.metadata.annotations?.['pv.kubernetes.io/provisioned-by'] &&
    (isApplied || (isInCare(before) && ['annotations', 'finalizers'].some(differs))) &&
    'a backup cannot turn Retain into Delete'
  );
}

function refusalForPlaceholder(before, after) {
  if (before.metadata.namespace !== TRASH_NAMESPACE || !annotationOf(before, 'hold')) return undefined;
  if (!after) return endedHold(before) !== before.metadata.uid && 'a placeholder cannot be deleted';
  const [was, is] = [before, after].map((each) => Number(labelOf(each, 'expires-at') ?? Infinity));
  const isErased = !labelOf(after, 'held-for') || annotationOf(after, 'hold') !== annotationOf(before, 'hold');
  return (is < was || isErased) && 'a placeholder keeps its hold and its expiry';
}

function refusalForStripped(before, after) {
  const { finalizers = [], deletionTimestamp } = before.metadata;
  if (!after || !annotationOf(deletionTimestamp ? before : after, 'guarded')) return undefined;
  const strips = finalizers.includes(FINALIZER) && !after.metadata.finalizers?.includes(FINALIZER);
  return strips && "the trash's finalizer cannot be stripped";
}

const REFUSALS = {
  [persistentVolumes.plural]: (before, after) =>
    refusalForHeld(before, after) || refusalForBound(before, after) || refusalForRetained(before, after),
  [claims.plural]: (before, after) => refusalForPlaceholder(before, after) || refusalForStripped(before, after),
  [namespaces.plural]: (before, after) =>
    !after && before.metadata.name === TRASH_NAMESPACE && !endedHold(before) && 'the trash cannot be deleted',
};

/** What the hold's ValidatingAdmissionPolicy refuses. The contract test puts the same writes to both. */
export const holdGuard = (plural: string, before, after, api: ApiServer) =>
  api.find(policyBindings, { name: GUARD }) && REFUSALS[plural]?.(before, after);

/** As the chart does. What is there already stays. */
export function installHoldGuard(api: ApiServer) {
  tolerating(() => api.create(namespaces, { metadata: { name: TRASH_NAMESPACE, finalizers: [NAMESPACE_FINALIZER] } }));
  for (const resource of [admissionPolicies, policyBindings])
    tolerating(() => api.create(resource, { metadata: { name: GUARD } }));
  api.policies.add(holdGuard);
}

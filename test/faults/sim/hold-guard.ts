import { admissionPolicies, GUARD, policyBindings } from '../../../lib/hold/guard.ts';
import { TRASH_NAMESPACE } from '../../../lib/hold/names.ts';
import { claims, namespaces, persistentVolumes } from '../../../lib/kube/resources.ts';
import { LAST_APPLIED } from '../backup.ts';
import { type ApiServer, tolerating } from './api-server.ts';
import { NAMESPACE_FINALIZER } from './controllers.ts';

const FINALIZER = 'stowage.dev/trash';

const endedHold = (object) => object.metadata.annotations?.['stowage.dev/hold-ended'];

function refusalForHeld(before, after) {
  const { namespace, name, uid } = before.spec.claimRef;
  if (['Released', 'Failed'].includes(before.status.phase) || endedHold(after ?? before) === (uid ?? 'none'))
    return undefined;
  if (!after) return 'a held PV cannot be deleted';
  const next = after.spec.claimRef ?? {};
  if (next.namespace !== namespace || next.name !== name || (uid && next.uid !== uid))
    return 'a held PV keeps its placeholder';
  return before.metadata.deletionTimestamp && !after.metadata.finalizers && 'a held PV keeps its last finalizer';
}

/** A backup must not take a volume that is covered, or has been held, from under the claim that has it now. */
function refusalForBound(before, after) {
  const isGuarded = before.metadata.annotations?.['stowage.dev/cover'] || endedHold(before);
  if (!isGuarded || before.status.phase !== 'Bound' || after?.spec.persistentVolumeReclaimPolicy !== 'Delete')
    return undefined;
  const { namespace, uid } = after.spec.claimRef ?? {};
  const isNewHold =
    namespace === TRASH_NAMESPACE && after.metadata.annotations?.['stowage.dev/trashed'] === before.spec.claimRef?.uid;
  return uid && uid !== before.spec.claimRef?.uid && !isNewHold && 'the PV is bound to a claim of another UID';
}

/** An applied backup must not undo the Retain of a Released PV. */
function refusalForRetained({ metadata, spec, status }, after) {
  const isKept = status.phase === 'Released' && spec.persistentVolumeReclaimPolicy === 'Retain';
  return (
    isKept &&
    metadata.annotations?.['pv.kubernetes.io/provisioned-by'] &&
    after?.spec.persistentVolumeReclaimPolicy === 'Delete' &&
    after.metadata.annotations?.[LAST_APPLIED]?.includes('"persistentVolumeReclaimPolicy":"Delete"') &&
    'an applied manifest cannot turn Retain into Delete'
  );
}

function refusalForClaim(before, after) {
  const { namespace, name, uid, finalizers = [] } = before.metadata;
  if (!after) {
    const isPlaceholder = namespace === TRASH_NAMESPACE && before.spec.volumeName === name;
    return isPlaceholder && endedHold(before) !== uid && 'a placeholder cannot be deleted';
  }
  const strips = finalizers.includes(FINALIZER) && !after.metadata.finalizers?.includes(FINALIZER);
  const isGuarded = after.metadata.annotations?.['stowage.dev/guarded'];
  return strips && isGuarded && finalizers.length > 1 && "the trash's finalizer cannot go before the others";
}

const REFUSALS = {
  [persistentVolumes.plural]: (before, after) =>
    (before.spec.claimRef?.namespace === TRASH_NAMESPACE ? refusalForHeld : refusalForBound)(before, after) ||
    refusalForRetained(before, after),
  [claims.plural]: refusalForClaim,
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

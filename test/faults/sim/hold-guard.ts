import { admissionPolicies, GUARD, policyBindings } from '../../../lib/hold/guard.ts';
import { TRASH_NAMESPACE } from '../../../lib/hold/names.ts';
import { claims, namespaces, persistentVolumes } from '../../../lib/kube/resources.ts';
import { type ApiServer, tolerating } from './api-server.ts';
import { NAMESPACE_FINALIZER } from './controllers.ts';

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

const REFUSALS = {
  [persistentVolumes.plural]: (before, after) =>
    (before.spec.claimRef?.namespace === TRASH_NAMESPACE ? refusalForHeld : refusalForBound)(before, after),
  [claims.plural]: ({ metadata, spec }, after) =>
    !after &&
    metadata.namespace === TRASH_NAMESPACE &&
    spec.volumeName === metadata.name &&
    endedHold({ metadata }) !== metadata.uid &&
    'a placeholder cannot be deleted',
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

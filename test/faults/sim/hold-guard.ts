import { isDeepStrictEqual } from 'node:util';
import { TRASH_NAMESPACE } from '../../../lib/hold/names.ts';
import { claims, namespaces, persistentVolumes } from '../../../lib/kube/resources.ts';

const endedHold = (object) => object.metadata.annotations?.['stowage.dev/hold-ended'];

function refusalForVolume(before, after) {
  const { claimRef } = before.spec;
  if (claimRef?.namespace !== TRASH_NAMESPACE || endedHold(after ?? before) === claimRef.uid) return undefined;
  if (!after) return !['Released', 'Failed'].includes(before.status.phase) && 'a held PV cannot be deleted';
  if (!isDeepStrictEqual(claimRef, after.spec.claimRef)) return "a held PV's claimRef cannot be changed";
  return before.metadata.deletionTimestamp && !after.metadata.finalizers && 'a held PV keeps its last finalizer';
}

const REFUSALS = {
  [persistentVolumes.plural]: refusalForVolume,
  [claims.plural]: (before, after) =>
    !after &&
    before.metadata.namespace === TRASH_NAMESPACE &&
    endedHold(before) !== before.metadata.uid &&
    'a placeholder cannot be deleted',
  [namespaces.plural]: (before, after) =>
    !after && before.metadata.name === TRASH_NAMESPACE && !endedHold(before) && 'the trash cannot be deleted',
};

/** What the hold's ValidatingAdmissionPolicy refuses. The contract test puts the same writes to both. */
export const holdGuard = (plural: string, before, after) => REFUSALS[plural]?.(before, after);

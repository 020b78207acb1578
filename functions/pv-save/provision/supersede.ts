import { type Result, requeueAfter } from '../../../lib/runtime/result.ts';
import { supersededKey } from '../state.ts';
import type { ProvisionScope } from './scope.ts';
import type { Creating } from './state.ts';

/**
 * Moves an uncertain request to a ledger entry of its own, where it is repeated until its volume can be deleted.
 * The claim's next request has another volume name, so the two can never be answered with the same volume.
 */
export async function supersede(scope: ProvisionScope, creating: Creating): Promise<Result> {
  const { lease } = scope;
  const state: Creating = { ...creating, superseded: true, answered: undefined };
  // The mark comes first: after a crash, the claim's entry must not save a volume that the new entry deletes.
  await lease.checkpoint(state);
  const object = supersededKey(scope.claimKey, state);
  const entry = {
    controller: scope.controller.name,
    object,
    createdAt: scope.clock.now(),
    restoreId: scope.restoreId,
    fingerprint: '',
    attempts: 0,
  };
  await scope.entries.replace(scope.controller, undefined, { ...entry, revision: scope.newId(), state });
  const { driver, storageClassName, corrections = 0 } = state;
  await lease.checkpoint({ phase: 'holding', driver, storageClassName, corrections: corrections + 1 });

  const message =
    `The class or the node has changed, so a new request replaces the one for the volume ${state.request.name}. ` +
    'If the old request made a volume, that volume will be deleted';
  await Promise.all([scope.recorder.normal('ProvisioningSuperseded', message), scope.enqueue([object])]);
  return requeueAfter(0, 'its request was superseded');
}

import { isForbidden } from '../../lib/kube/errors.ts';
import type { VolumeAttributesClass } from '../../lib/kube/objects.ts';
import { formatBytes } from '../../lib/kube/quantity.ts';
import { annotationToAdmit } from '../quota/api.ts';
import { expansionUncertain } from './expansion.ts';
import { beforeModifying, classNamed, termsOf } from './modification.ts';
import { notePartial } from './partial.ts';
import { type ModifyScope, stateOf, updateState, writeDecision } from './scope.ts';
import * as status from './status.ts';
import type { Change } from './volume.ts';

/** The quota webhook has refused the write that begins a modification. */
export class OverBudgetError extends Error {
  override name = 'OverBudgetError';
}

async function nameTarget(scope: ModifyScope, to: VolumeAttributesClass): Promise<void> {
  const { observed, settings } = scope;
  const { state, target } = termsOf(observed.claim);
  // Another resizer's failed call is known only by the target that is about to be replaced.
  const former =
    target !== to.metadata.name && target !== stateOf(scope).modify?.target && classNamed(observed, target);
  if (former) await notePartial(scope, observed.pv, former.parameters ?? {});
  // With no change unfinished, no budget needs the classes that were admitted for earlier ones.
  const annotations = annotationToAdmit(settings, observed.claim, [to], target ? undefined : []);
  await writeDecision(scope, status.modificationBegun(to.metadata.name, annotations)).catch(async (error: Error) => {
    if (!annotations || !isForbidden(error)) throw error;
    if (!state) await writeDecision(scope, status.modificationPending);
    throw new OverBudgetError(`Class "${to.metadata.name}" has to fit the claim's budgets: ${error.message}`);
  });
}

/** The status names the target first, then the ledger calls it uncertain, and only then may the call be made. */
export async function begin(scope: ModifyScope, { to, bytes }: Change): Promise<void> {
  const { observed } = scope;
  const before = stateOf(scope);
  const volume = observed.pv.metadata.name;
  if (bytes) {
    await writeDecision(scope, status.expansionBegun(bytes));
    updateState(scope, {
      expand: { target: String(bytes), uncertain: expansionUncertain(observed.claim, before.expand) },
    });
    await scope.recorder.normal('Resizing', `Expanding volume ${volume} to ${formatBytes(bytes)}`);
  }
  if (to) {
    await nameTarget(scope, to);
    updateState(scope, { modify: beforeModifying(observed, before.modify, to) });
    await scope.recorder.normal('VolumeModify', `Modifying volume ${volume} to class "${to.metadata.name}"`);
  }
  const { modify, expand } = stateOf(scope);
  await scope.lease.checkpoint({
    ...stateOf(scope),
    modify: to && modify ? { ...modify, uncertain: true } : modify,
    expand: bytes && expand ? { ...expand, uncertain: true } : expand,
  });
}

import { BackendError, type Expansion, isDeferred } from '../../lib/backends/backend.ts';
import type { DriverSettings } from '../../lib/config/driver.ts';
import { isForbidden } from '../../lib/kube/errors.ts';
import type { VolumeAttributesClass } from '../../lib/kube/objects.ts';
import { formatBytes, MAX_INT64 } from '../../lib/kube/quantity.ts';
import { annotationToAdmit } from '../quota/api.ts';
import { severityOf, type Task } from './decide.ts';
import { expansionUncertain, sizesOf } from './expansion.ts';
import { classNamed, classStatusOf, modificationToRecord } from './modification.ts';
import { recordPartialParameters } from './partial-parameters.ts';
import { backOff, type ModifyScope, stateOf, updateState, writeAnswer, writeDecision } from './scope.ts';
import * as status from './status.ts';
import { keysLeftBehind, type Undo, undoOf, withoutUndo } from './undo.ts';
import { type Change, prepareCall, updateVolume } from './volume.ts';

const NOUNS = { modify: 'modification', expand: 'expansion' };

interface CallOptions {
  /** The other operation's task, which waits for this call's answer. */
  blocked?: Task;
  /** Sends no undo, because the driver has refused the class together with it. */
  classAlone?: boolean;
}

/** Native EBS validates a class before it changes anything. `rollback: cancel` declares that a CSI driver does too. */
const refusalChangesNothing = ({ native, rollback }: DriverSettings): boolean => native || rollback === 'cancel';

function undoFor(scope: ModifyScope, to: VolumeAttributesClass, { classAlone }: CallOptions): Undo {
  const { observed } = scope;
  const last = stateOf(scope).modify;
  const { keys: sent, partial } = modificationToRecord(observed, last, to);
  // Only the ledger can prove that every call so far was Stowage's, and was refused without changing anything.
  const untouched = last && !partial && refusalChangesNothing(observed.settings);
  const keys = keysLeftBehind(observed.pv, untouched ? [] : sent, to);
  return classAlone ? withoutUndo(keys) : undoOf(observed, keys, to);
}

async function changeFor(scope: ModifyScope, tasks: Task[], options: CallOptions): Promise<Change> {
  const { backend, lease, observed } = scope;
  const change: Change = {};
  for (const { step } of tasks) {
    if (step.kind === 'modify') Object.assign(change, { to: step.to, undo: undoFor(scope, step.to, options) });
    if (step.kind !== 'expand') continue;
    // Where only the node expands, the volume has not grown yet, so an earlier and larger request no longer counts.
    const { expand } = await (await backend(observed.driver)).capabilities(lease.deadline());
    const { requested } = sizesOf(observed.claim);
    change.bytes = expand || requested > MAX_INT64 ? step.bytes : requested;
  }
  return change;
}

/** The quota webhook has refused the write that begins a modification. */
class OverBudgetError extends Error {
  override name = 'OverBudgetError';
}

async function writeTarget(scope: ModifyScope, to: VolumeAttributesClass): Promise<void> {
  const { observed, settings } = scope;
  const { state, target } = classStatusOf(observed.claim);
  // If csi-resizer's call failed, the target that is about to be overwritten is the only record of what it sent.
  const former =
    target !== to.metadata.name && target !== stateOf(scope).modify?.target && classNamed(observed, target);
  if (former) await recordPartialParameters(scope, observed.pv, former.parameters ?? {});
  // If no change is unfinished, the classes that quota admitted for earlier ones are dropped from the annotation.
  const annotations = annotationToAdmit(settings, observed.claim, [to], target ? undefined : []);
  await writeDecision(scope, status.modificationBegun(to.metadata.name, annotations)).catch(async (error: Error) => {
    if (!annotations || !isForbidden(error)) throw error;
    if (!state) await writeDecision(scope, status.modificationPending);
    throw new OverBudgetError(`Class "${to.metadata.name}" has to fit the claim's budgets: ${error.message}`);
  });
}

/**
 * The order matters: the claim's status names the target, the ledger records the call as uncertain, and only then may
 * it be made.
 */
async function begin(scope: ModifyScope, { to, bytes }: Change): Promise<void> {
  const { observed } = scope;
  const before = stateOf(scope);
  const volume = observed.pv.metadata.name;
  if (bytes) {
    await writeDecision(scope, status.expansionBegun(bytes));
    const uncertain = expansionUncertain(observed.claim, before.expand);
    updateState(scope, { expand: { target: String(bytes), uncertain } });
    await scope.recorder.normal('Resizing', `Expanding volume ${volume} to ${formatBytes(bytes)}`);
  }
  if (to) {
    await writeTarget(scope, to);
    updateState(scope, { modify: modificationToRecord(observed, before.modify, to) });
    await scope.recorder.normal('VolumeModify', `Modifying volume ${volume} to class "${to.metadata.name}"`);
  }
  const { modify, expand } = stateOf(scope);
  await scope.lease.checkpoint({
    ...stateOf(scope),
    modify: to && modify ? { ...modify, uncertain: true } : modify,
    expand: bytes && expand ? { ...expand, uncertain: true } : expand,
  });
}

/** Until these writes land the call counts as uncertain, and is repeated. */
async function recordSuccess(scope: ModifyScope, change: Change, expansion: Expansion | undefined): Promise<void> {
  const { to, undo: { left = [] } = {} } = change;
  const { pv } = scope.observed;
  if (!(await updateVolume(scope, scope.observed, change, expansion))) return;
  if (to) {
    const { name } = to.metadata;
    if (left.length > 0) await scope.recorder.warning('VolumeModifyPartial', status.describePartial(left));
    await writeAnswer(scope, status.modificationEnded(name, left));
    updateState(scope, { modify: undefined, waits: { ...stateOf(scope).waits, modify: undefined } });
    await scope.recorder.normal('VolumeModifySuccessful', `Volume ${pv.metadata.name} now has class "${name}"`);
  }
  if (expansion) {
    await writeAnswer(scope, status.expansionEnded(expansion));
    updateState(scope, { expand: undefined, waits: { ...stateOf(scope).waits, expand: undefined } });
    const grown = `Volume ${pv.metadata.name} now has ${formatBytes(expansion.bytes)}`;
    if (expansion.nodeExpansionRequired) {
      await scope.recorder.normal('FileSystemResizeRequired', `${grown}; its file system has yet to grow on the node`);
    } else await scope.recorder.normal('VolumeResizeSuccessful', grown);
  }
}

async function recordSentParameters(scope: ModifyScope, { to, undo }: Change, error: BackendError): Promise<void> {
  const changedNothing = error.code === 'InvalidArgument' && refusalChangesNothing(scope.observed.settings);
  if (to && !changedNothing && !isDeferred(error))
    await recordPartialParameters(scope, scope.observed.pv, { ...undo?.parameters, ...to.parameters });
}

/** The ledger records the end of a call before the status does, so a restart cannot make it uncertain again. */
async function recordFailure(scope: ModifyScope, tasks: Task[], { code }: BackendError): Promise<void> {
  for (const { operation } of tasks) {
    const severity = severityOf(operation, code);
    const uncertain = severity === 'non-final';
    const { modify, expand } = stateOf(scope);
    if (operation === 'modify' && modify) {
      updateState(scope, { modify: { ...modify, uncertain, partial: modify.partial || severity !== 'infeasible' } });
    }
    if (operation === 'expand' && expand) {
      const inUse = code === 'FailedPrecondition' && scope.observed.settings.handleVolumeInUseError;
      updateState(scope, { expand: { ...expand, uncertain, heldBy: inUse ? 'pods' : undefined } });
    }
  }
  await scope.lease.checkpoint(stateOf(scope));
}

async function reportFailure(scope: ModifyScope, task: Task, error: BackendError, blocked?: Task): Promise<void> {
  const severity = severityOf(task.operation, error.code);
  const infeasible = severity === 'infeasible';
  if (task.step.kind === 'modify')
    await writeAnswer(scope, status.modificationFailed(task.step.to.metadata.name, error, infeasible));
  else if (severity !== 'non-final') await writeAnswer(scope, status.expansionFailed(error, infeasible));

  const sentences = [error.message];
  if (severity === 'non-final') {
    sentences.push(`The ${NOUNS[task.operation]} may still be running, and is repeated until it ends`);
    if (blocked) sentences.push(`The ${NOUNS[blocked.operation]} waits for it`);
  }
  // A call that was deferred by a request limit has not failed, so it must not back off for minutes.
  const retry = isDeferred(error) ? 'precheck' : 'backoff';
  await backOff(scope, task, sentences.join('. '), infeasible ? 'infeasible' : retry);
}

/** No watch event tells when a budget has room, so the modification is retried soon. An expansion goes ahead. */
async function awaitBudget(scope: ModifyScope, tasks: Task[], { message }: OverBudgetError): Promise<void> {
  const modification = tasks.find(({ operation }) => operation === 'modify');
  const expansion = tasks.find(({ operation }) => operation === 'expand');
  if (modification) await backOff(scope, modification, message, 'precheck');
  if (expansion) await callDriver(scope, [expansion], {});
}

/** Makes one call for `tasks`, and records its result on the PV, in the ledger and on the claim. */
export async function callDriver(scope: ModifyScope, tasks: [Task, ...Task[]], options: CallOptions): Promise<void> {
  const change = await changeFor(scope, tasks, options);
  const send = await prepareCall(scope, scope.observed, change);
  try {
    await begin(scope, change);
  } catch (error) {
    if (!(error instanceof OverBudgetError)) throw error;
    return awaitBudget(scope, tasks, error);
  }
  const answer = await send().catch((error: unknown) => {
    if (error instanceof BackendError) return error;
    throw error;
  });
  if (!(answer instanceof BackendError)) return recordSuccess(scope, change, answer);

  const refused = answer.code === 'InvalidArgument';
  await recordSentParameters(scope, change, answer);
  await recordFailure(scope, tasks, answer);
  // A combined call was refused. Either the class or the size may be the cause, so each is tried alone.
  if (tasks.length > 1 && refused) return callDriver(scope, [tasks[0]], options);
  // The undo may name a key that the driver cannot change at all, so the class is tried without it.
  if (refused && Object.keys(change.undo?.parameters ?? {}).length > 0)
    return callDriver(scope, tasks, { ...options, classAlone: true });
  for (const task of tasks) await reportFailure(scope, task, answer, tasks.length > 1 ? undefined : options.blocked);
}

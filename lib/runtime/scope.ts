import { type Replacer, sidecarReplacedBy } from '../adoption/election.ts';
import type { VolumeBackend } from '../backends/backend.ts';
import { digest } from '../digest.ts';
import type { Kube } from '../kube/client.ts';
import type { KubeObject } from '../kube/objects.ts';
import { type EventRecorder, recorderFor } from '../kube/recorder.ts';
import type { Resource } from '../kube/resources.ts';
import { StatusWriter } from '../kube/status-writer.ts';
import { Entries } from '../ledger/entries.ts';
import { type Entry, type EntryOwner, isRunning } from '../ledger/entry.ts';
import { checkRestoreId } from '../ledger/mark.ts';
import type { Table } from '../ledger/table.ts';
import { abortable } from '../timeouts.ts';
import { Breaker } from './breaker/breaker.ts';
import { withBreaker } from './breaker/guard.ts';
import { type Gate, readGate } from './gate.ts';
import { Memo } from './memo.ts';
import type { Cluster } from './ports.ts';
import { type ObjectKey, type ObjectRequest, type Renewal, type Request, type Task, toStoredKey } from './request.ts';
import type { Result } from './result.ts';
import type { Watch } from './watch.ts';

/** All that a reconciler may use in one attempt at one request. `State` is what its ledger entries hold. */
export interface Scope<State = unknown, R = ObjectRequest> extends Cluster {
  controller: EntryOwner<State>;
  request: R;
  /** See `Attempt.retryTokens`. There is at least one. */
  retryTokens: readonly string[];
  /** Aborts when the attempt runs out of time. From then on `kube` and the ledger's reads reject. */
  signal: AbortSignal;
  /** Records Events on the request's object. */
  recorder: EventRecorder;
  /**
   * Returns the driver's backend, behind its circuit breaker. Calls that may hang together, such as those of one class,
   * share a `lane`. `besideSidecars` allows calls while a sidecar is the leader.
   */
  backend(driver: string, lane?: string, options?: { besideSidecars: boolean }): Promise<VolumeBackend>;
  /** Reads the driver's leader election, once per attempt. The backend makes only the calls that the gate allows. */
  gate(driver: string): Promise<Gate>;
  /**
   * Reads this controller's ledger entry for the request. If the entry was written before the last restore from a
   * backup, its state has been passed through the controller's `afterRestore`.
   */
  readEntry(): Promise<Entry<State> | undefined>;
  statusOf<T extends KubeObject>(resource: Resource<T>, object: T): StatusWriter<T>;
  /**
   * Asks this controller to reconcile other objects. To repeat its own request a reconciler returns `requeueAfter`,
   * because a long chain of requests counts as a loop and is slowed down.
   */
  enqueue(requests: readonly Request[]): Promise<void>;
}

export type TaskScope<State = unknown> = Scope<State, Task>;

/** For the reconciler of a controller that declares `taskKinds`. */
export const isTask = <State>(scope: Scope<State> | TaskScope<State>): scope is TaskScope<State> =>
  scope.request.type === 'task';

/** Reads live state and takes the next step. An error that it throws counts as `failed`. */
export type Reconciler<State = unknown> = (scope: Scope<State>) => Promise<Result>;

/** Writes are not aborted, because a worker that is out of time must still record a call's result. */
function withAbortableReads(table: Table, signal: AbortSignal): Table {
  return {
    ...table,
    get: (...args) => abortable(() => table.get(...args), signal),
    query: (...args) => abortable(() => table.query(...args), signal),
  };
}

function driverAccess(
  cluster: Cluster,
  kube: Kube,
  controller: Replacer,
  { namespace, name, uid }: ObjectKey,
): Pick<Scope, 'backend' | 'gate'> {
  const [gates, backends] = [new Memo(), new Memo()];
  const gate: Scope['gate'] = (driver) =>
    gates.get(driver, () => readGate({ ...cluster, kube }, driver, controller.replaces));
  const open = async (driver: string, lane: string, besideSidecars: boolean): Promise<VolumeBackend> => {
    const calls = sidecarReplacedBy(controller)?.calls;
    const breaker = cluster.memo.get(`breaker ${driver} ${calls}`, () => new Breaker(cluster, driver, calls));
    const callsUntil = async (): Promise<number> => (besideSidecars ? Infinity : (await gate(driver)).callsUntil);
    const caller = { clock: cluster.clock, namespace, name, uid, lane: digest([controller.name, namespace, lane]) };
    return withBreaker(await cluster.backend(driver), breaker, { ...caller, callsUntil });
  };
  const backend: Scope['backend'] = (driver, lane = '', { besideSidecars } = { besideSidecars: false }) =>
    backends.get(`${driver} ${besideSidecars}`, () => open(driver, lane, besideSidecars));
  return { gate, backend };
}

/**
 * `cluster.restoreId` is cached for a few seconds, and a restore in that time could have brought this entry back. So an
 * entry whose work is about to be resumed is compared with a `restoreId` that is read after the entry.
 */
async function readEntry<State>(
  cluster: Cluster,
  owner: EntryOwner<State>,
  uid: string,
): Promise<Entry<State> | undefined> {
  const entry = await cluster.entries.get(owner, uid);
  if (entry?.state === undefined || !owner.afterRestore) return entry;
  if (entry.restoreId === cluster.restoreId) {
    // A leased entry is not checked. The fake revision stops this worker from taking it unchecked if the lease expires.
    if (isRunning(entry, cluster.clock.now())) return { ...entry, revision: 'unchecked' };
    if (entry.restoreId === (await checkRestoreId(cluster))) return entry;
  }
  return { ...entry, state: owner.afterRestore(entry.state) };
}

export function createScope<State, R extends Request | Renewal>(
  cluster: Cluster,
  controller: EntryOwner<State> & Replacer & { watches: readonly Watch[] },
  attempt: Pick<Scope<State, R>, 'request' | 'retryTokens' | 'signal' | 'log' | 'enqueue'>,
): Scope<State, R> {
  const { signal, log } = attempt;
  const key = toStoredKey(attempt.request);
  const kube = cluster.kube.withSignal(signal);
  const table = withAbortableReads(cluster.table, signal);
  const entries = new Entries(table, cluster.cluster);
  const watched = controller.watches.find(({ resource }) => resource.kind === key.kind)?.resource;
  return {
    ...cluster,
    ...attempt,
    controller,
    kube,
    table,
    entries,
    ...driverAccess(cluster, kube, controller, key),
    recorder: recorderFor({ kube, clock: cluster.clock, log }, watched ?? { kind: key.kind }, key),
    readEntry: () => readEntry({ ...cluster, kube, table, entries }, controller, key.uid),
    statusOf: (resource, object) => new StatusWriter(kube, resource, object),
  };
}

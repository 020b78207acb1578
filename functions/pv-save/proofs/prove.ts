import { BackendError, type Parameters } from '../../../lib/backends/backend.ts';
import type { Inspector } from '../../../lib/backends/inspector.ts';
import { handleOf } from '../../../lib/backends/migration.ts';
import { resizerOf } from '../../../lib/backends/ownership.ts';
import { MINUTE, SECOND } from '../../../lib/clock.ts';
import { errorMessage } from '../../../lib/errors.ts';
import { persistentVolumes } from '../../../lib/kube/resources.ts';
import type { Entry } from '../../../lib/ledger/entry.ts';
import { DEFAULT_BACKOFF } from '../../../lib/runtime/backoff.ts';
import { type LeasedScope, withLease } from '../../../lib/runtime/lease.ts';
import type { Task } from '../../../lib/runtime/request.ts';
import { done, failed, type Result, requeueAfter } from '../../../lib/runtime/result.ts';
import type { TaskScope } from '../../../lib/runtime/scope.ts';
import { trialVolumeName } from '../names.ts';
import { classifyCreate } from '../provision/decide.ts';
import { readLocationHints } from '../volume-calls.ts';
import { type Answer, type Names, Proof, type Question, type VolumeFindings } from './proof.ts';

async function openInspector({ backend, request }: TaskScope): Promise<Inspector> {
  const inspector = await (await backend(request.name)).inspector?.();
  if (!inspector) throw new Error(`${request.name} is not native in the stack's settings`);
  return inspector;
}

/** A ledger item holds 400 KB. */
const MOST_IDS = 10_000;
const MOST_NAMES = 5;

const upTo = (most: number, all: string[]): Names => ({ count: all.length, names: all.toSorted().slice(0, most) });

/** Looks for the volume of each of the driver's PVs, with this function's role and in its region. */
async function findVolumes(scope: TaskScope): Promise<VolumeFindings> {
  const { kube, clock, settings, request } = scope;
  const [inspector, locationHints, pvs] = await Promise.all([
    openInspector(scope),
    readLocationHints(kube),
    kube.listAs(persistentVolumes, {}, (pv) => {
      const handle = handleOf(pv) ?? '';
      // The handle of a node-local volume names a device.
      if (resizerOf(pv, settings.drivers) !== request.name || !handle.startsWith('vol-')) return undefined;
      return { handle, name: pv.metadata.name, retained: pv.spec.persistentVolumeReclaimPolicy === 'Retain' };
    }),
  ]);
  const byHandle = Map.groupBy(pvs, ({ handle }) => handle);
  const found = await inspector.findVolumes([...byHandle.keys()], locationHints, clock.now() + MINUTE);
  const namesOf = (handles: string[], retained?: boolean): Names => {
    const own = handles.flatMap((handle) => byHandle.get(handle) ?? []);
    return upTo(
      MOST_NAMES,
      own.filter((pv) => retained === undefined || pv.retained === retained).map(({ name }) => name),
    );
  };
  return {
    count: pvs.length,
    region: found.region,
    location: found.location,
    untagged: upTo(MOST_IDS, found.untagged),
    missing: namesOf(found.missing),
    foreign: namesOf(found.foreign, false),
    foreignRetained: namesOf(found.foreign, true),
  };
}

const TIMEOUT = 30 * SECOND;
/** By then a search finds the volume of a create that the first attempt sent, however late EC2 acted on it. */
const SETTLES_AFTER = 10 * MINUTE;
const LOOK_AGAIN = requeueAfter(30 * SECOND, 'a trial volume may still appear');

const causeOf = (error: unknown): string => (error instanceof BackendError ? error.details : errorMessage(error));

async function createAndDelete(
  { lease, request, clusterUid }: LeasedScope<unknown, Task>,
  inspector: Inspector,
  parameters: Parameters,
): Promise<[Answer, Result]> {
  const name = trialVolumeName(request.id);
  let handle: string;
  try {
    handle = await inspector.createTrial(name, parameters, { deadline: lease.deadline(), secrets: {}, clusterUid });
  } catch (error) {
    const forbidden = error instanceof BackendError && error.code === 'PermissionDenied';
    return [{ problem: causeOf(error), forbidden }, classifyCreate(error) === 'uncertain' ? LOOK_AGAIN : done];
  }
  try {
    await inspector.deleteTrial(name, handle, await lease.renewedDeadline());
    return [{}, done];
  } catch (error) {
    const problem = `the trial volume ${handle} is not deleted yet, and Stowage keeps trying: ${causeOf(error)}`;
    return [{ problem }, failed(problem)];
  }
}

/**
 * Makes a volume and deletes it. Only the attempt that writes the ledger entry creates. Every later one deletes what
 * has the volume's name, and the sweep sends such attempts for as long as the entry lasts.
 */
async function runTrial(scope: TaskScope, proof: Proof, entry: Entry | undefined): Promise<Result> {
  const inspector = await openInspector(scope);
  return withLease(scope, { entry, fingerprint: '', timeout: TIMEOUT, backoff: DEFAULT_BACKOFF }, async (leased) => {
    const asked = await proof.read();
    const open: Question | undefined = asked?.answer ? undefined : asked?.question;
    if (entry) {
      if (open) await proof.answer(open, { problem: 'the trial was interrupted. Run this again' });
      const hasSettled = scope.clock.now() > entry.createdAt + SETTLES_AFTER;
      await inspector.deleteTrial(trialVolumeName(scope.request.id), undefined, leased.lease.deadline());
      return hasSettled ? done : LOOK_AGAIN;
    }
    if (open?.about !== 'trial') return done;
    const [answer, result] = await createAndDelete(leased, inspector, open.parameters);
    await proof.answer(open, answer);
    return result;
  });
}

async function look(scope: TaskScope, question: Question): Promise<Answer> {
  if (question.about !== 'snapshots') return { volumes: await findVolumes(scope) };
  const inspector = await openInspector(scope);
  return { snapshots: await inspector.findSnapshots(question.ids, scope.clock.now() + MINUTE) };
}

/** Answers a question of `stowage adopt`. A trial's ledger entry outlives its question. */
export async function prove(scope: TaskScope): Promise<Result> {
  const proof = new Proof(scope, scope.request.id);
  const [asked, entry] = await Promise.all([proof.read(), scope.readEntry()]);
  const open = asked?.answer ? undefined : asked?.question;
  if (entry || open?.about === 'trial') return runTrial(scope, proof, entry);
  if (!open) return done;
  const answer = await look(scope, open).catch((error: unknown) => ({ problem: errorMessage(error) }));
  await proof.answer(open, answer);
  return done;
}

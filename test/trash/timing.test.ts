import { afterAll, describe, expect, it } from 'vitest';
import { Dispatcher } from '../../bridge/forwarder/dispatcher.ts';
import { installBasics } from '../../dev/install.ts';
import { pvSave } from '../../functions/pv-save/controller.ts';
import { runTrash } from '../../functions/trash/commands/trash.ts';
import { trash } from '../../functions/trash/controller.ts';
import { recordHeartbeat } from '../../functions/trash/hold/outage.ts';
import { reconcileHold, repairHold } from '../../functions/trash/hold/reconcile.ts';
import { recreatePv, serializePv } from '../../functions/trash/hold/recreate-pv.ts';
import { migrate } from '../../functions/trash/migrate.ts';
import { RESTORED_FROM, TRASH_FINALIZER } from '../../functions/trash/names.ts';
import { reconcile } from '../../functions/trash/reconcile.ts';
import { dueRequests, volumeRequest } from '../../functions/trash/requests.ts';
import { MINUTE, systemClock } from '../../lib/clock.ts';
import { Skipped } from '../../lib/commands/skipped.ts';
import { EXPIRES, EXPIRES_AS_WRITTEN, TRASHED } from '../../lib/hold/names.ts';
import {
  bindingTo,
  holdOf,
  placeHold,
  placeholderFor,
  placeholderName,
  removePlaceholder,
} from '../../lib/hold/placeholder.ts';
import { claimOfVolume } from '../../lib/hold/saved-claim.ts';
import { trashPolicyOf } from '../../lib/hold/trash-policy.ts';
import { claims, namespaces, persistentVolumes } from '../../lib/kube/resources.ts';
import { advanceMark, checkRestoreId, MARK_LEASE, markLeases } from '../../lib/ledger/mark.ts';
import { keyOf } from '../../lib/runtime/request.ts';
import { startCluster } from '../support/cluster.ts';
import { reconcileOnce, runtimeOver } from '../support/in-process.ts';
import { unique } from '../support/scratch.ts';
import { bound } from '../support/storage.ts';
import { eventually } from '../support/wait.ts';

// No Stowage runs here. Each test takes a worker's steps itself, in the order and at the times that it is about.
const cluster = await startCluster({ builtins: true });
afterAll(() => cluster.stop());
const { kube } = cluster;
await installBasics(kube);

const DAY = 24 * 60 * MINUTE;
const livePv = ({ metadata: { name } }) => kube.get(persistentVolumes, { name });
const placeholderOf = (pv) => kube.get(claims, placeholderName(pv.metadata.name));
const writesPv = ({ method, path }) => method === 'PATCH' && path.includes('/persistentvolumes/');
const inPhase = (pv, phase) =>
  eventually(async () => {
    const live = await livePv(pv);
    expect(live.status.phase).toBe(phase);
    return live;
  });

/** A worker with a ledger of its own, and a clock that the test sets. */
async function newWorker(onRequest = (_request) => {}) {
  const time = { now: Date.now() };
  const clock = { ...systemClock, now: () => time.now };
  const transport = (request) => {
    onRequest(request);
    return cluster.connection.transport(request);
  };
  const { runtime } = runtimeOver(transport, { clock });
  return { time, worker: { ...(await runtime.cluster('dev')), enqueue: async () => {} } };
}

const restoredMark = (of, noticedAt) => ({
  ...{ pk: 'dev#cluster', sk: 'mark', v: 1, revision: 'r', count: 1 },
  ...{ seen: { clusterUid: '', count: 0 }, restore: { era: 'e', of, noticedAt } },
});

/** A Released PV under Delete, and a hold for it that lasts a day. */
async function released() {
  const [name, namespace] = [unique('pv'), await cluster.namespace()];
  const spec = {
    accessModes: ['ReadWriteOnce'],
    capacity: { storage: '1Gi' },
    persistentVolumeReclaimPolicy: 'Delete',
    claimRef: { namespace, name: 'data', uid: 'gone' },
    csi: { driver: 'absent.test', volumeHandle: name },
  };
  const metadata = { name, annotations: { 'pv.kubernetes.io/provisioned-by': 'absent.test' } };
  const pv = await inPhase(await kube.create(persistentVolumes, { metadata, spec }), 'Released');
  const heldAt = Date.now();
  return { pv, hold: { reason: 'trash', claim: claimOfVolume(pv), heldAt, keepMs: DAY, expiresAt: heldAt + DAY } };
}

async function held() {
  const { pv, hold } = await released();
  await placeHold(kube, pv, hold);
  await eventually(async () => expect((await placeholderOf(pv)).status.phase).toBe('Bound'));
  return { pv: await inPhase(pv, 'Bound'), hold };
}

describe.concurrent('a worker that stalled', () => {
  it('cannot give a PV to a placeholder that another has removed', async () => {
    const { pv, hold } = await released();
    await kube.create(claims, placeholderFor(pv, hold));
    const placeholder = await eventually(async () => {
      const live = await placeholderOf(pv);
      await removePlaceholder(kube, live, await livePv(pv));
      return live;
    });
    await expect(kube.patch(persistentVolumes, pv, bindingTo(placeholder.metadata, {}))).rejects.toMatchObject({
      code: 409,
    });
  });

  it('cannot give a held PV to a claim that has gone meanwhile', async () => {
    const [{ pv, hold }, { worker }] = await Promise.all([held(), newWorker()]);
    const metadata = { namespace: hold.claim.metadata.namespace, name: 'data', finalizers: [TRASH_FINALIZER] };
    const claim = await kube.create(claims, { metadata, spec: hold.claim.spec });
    const { placeholder } = await repairHold(worker, pv.metadata.name);
    await kube.delete(claims, claim);
    await eventually(async () => {
      await reconcileOnce(worker, trash, reconcile, keyOf(claims, claim));
      expect(await cluster.live(claims, claim)).toBeUndefined();
    });
    const late = bindingTo(claim.metadata, { 'stowage.dev/hold-ended': placeholder.metadata.uid });
    await expect(kube.patch(persistentVolumes, pv, late)).rejects.toMatchObject({ code: 409 });
  });

  it('writes a PV after its hold has ended, which is never Released and is removed', async () => {
    const [{ pv }, { worker }] = await Promise.all([released(), newWorker()]);
    await cluster.forceDelete(persistentVolumes, pv);
    await recreatePv(kube, JSON.parse(serializePv(pv)));
    await inPhase(pv, 'Available');
    await eventually(async () => {
      await reconcileHold(worker, pv.metadata.name);
      expect(await livePv(pv)).toBeUndefined();
    });
  });
});

describe.concurrent('an expiry', () => {
  /** Pulses at these minutes before the expiry, and then reaches it on time. */
  async function expireAfter(minutes: number[], prepare = async (_worker) => {}) {
    const [{ pv, hold }, { worker, time }] = await Promise.all([held(), newWorker()]);
    await prepare(worker);
    for (const minute of minutes) {
      time.now = hold.expiresAt - minute * MINUTE;
      await recordHeartbeat(worker);
    }
    time.now = hold.expiresAt;
    await reconcileHold(worker, pv.metadata.name);
    return { pv, hold };
  }

  const UNBROKEN = [12, 10, 8, 6, 4, 2];

  it('comes on time after ten minutes of service', async () => {
    await inPhase((await expireAfter(UNBROKEN)).pv, 'Released');
  });

  it('is put off by ten minutes after an outage that ended before it', async () => {
    const { pv, hold } = await expireAfter([12, 10, 4, 2]);
    expect(holdOf(await placeholderOf(pv)).expiresAt).toBe(hold.expiresAt + 10 * MINUTE);
    expect(Date.parse((await livePv(pv)).metadata.annotations['stowage.dev/expires'])).toBe(
      hold.expiresAt + 10 * MINUTE,
    );
  });

  // The others' workers would take its mark for a sign that their ledgers were restored.
  it("comes although the Lease with the ledger's mark was deleted", { concurrent: false }, async () => {
    const deleteLease = async (worker) => {
      const own = { ...worker, clock: { now: () => Date.now() + MINUTE } };
      for (const _sweep of [1, 2]) await advanceMark(own);
      await kube.delete(markLeases, await kube.get(markLeases, MARK_LEASE));
      expect(await checkRestoreId(own)).toBeDefined();
    };
    await inPhase((await expireAfter(UNBROKEN, deleteLease)).pv, 'Released');
  });

  it('never comes for a hold that a restore of etcd has brought back', async () => {
    const { pv } = await expireAfter(UNBROKEN, ({ table }) => table.put(restoredMark('cluster', Date.now() + MINUTE)));
    expect(holdOf(await placeholderOf(pv))).toMatchObject({ reason: 'trash', expiresAt: undefined });
    expect((await livePv(pv)).status.phase).toBe('Bound');
  });
});

describe.concurrent('an expiry that the sweep announces', () => {
  /** The bridge's dispatchers, which have listed `pv` and nothing else. Returns how to show them its next version. */
  function bridgeThatListed(pv, { settings }, emit) {
    const indexes = new Map();
    const sinks = [pvSave, trash].flatMap((controller) => {
      const dispatcher = new Dispatcher(settings, controller === trash ? emit : () => {}, expect.unreachable, indexes);
      return controller.watches.map((watch) => ({ watch, sink: dispatcher.add(watch) }));
    });
    const observe = (object) => {
      for (const { watch, sink } of sinks) if (watch.resource === persistentVolumes) sink.observe(object, false);
    };
    observe(pv);
    for (const { sink } of sinks) {
      sink.bookmark(pv.metadata.resourceVersion);
      sink.endList();
    }
    return observe;
  }

  async function announced() {
    const paths = [];
    const [{ pv, hold }, { worker, time }] = await Promise.all([held(), newWorker(({ path }) => paths.push(path))]);
    const fromBridge = [];
    const observe = bridgeThatListed(pv, worker, (request) => fromBridge.push(request));
    const run = (request) => reconcileOnce(worker, trash, reconcile, request);
    for (const minute of [12, 10, 8, 6, 4, 2, 1]) {
      time.now = hold.expiresAt - minute * MINUTE;
      await recordHeartbeat(worker);
    }
    const fromSweep = volumeRequest(pv.metadata.name);
    while (time.now < hold.expiresAt) time.now += (await run(fromSweep)).after;
    observe(await livePv(pv));
    const listsOfPvs = () => paths.filter((path) => path.includes('/persistentvolumes?limit'));
    return { pv, run, fromBridge, fromSweep, listsOfPvs };
  }

  it('finds a twin that the bridge has not seen, without a list of the PVs', async () => {
    const { pv, run, fromBridge, fromSweep, listsOfPvs } = await announced();
    const spec = { ...pv.spec, claimRef: undefined, storageClassName: 'by-hand' };
    await kube.create(persistentVolumes, { metadata: { name: unique('twin') }, spec });
    await run(fromBridge.at(-1) ?? fromSweep);
    expect([holdOf(await placeholderOf(pv)).reason, listsOfPvs()]).toEqual(['twin', []]);
  });

  it('comes although the bridge is down', async () => {
    const { pv, run, fromSweep } = await announced();
    await run(fromSweep);
    await inPhase(pv, 'Released');
  });
});

it('drops the expiry of a hold as soon as a restore of etcd is noticed, before the ledger can forget that', async () => {
  const [{ pv }, { worker, time }] = await Promise.all([held(), newWorker()]);
  time.now = Date.now();
  await worker.table.put(restoredMark('cluster', time.now));
  const own = (await dueRequests(worker)).filter(({ name }) => name === pv.metadata.name);
  for (const request of own) await reconcileOnce(worker, trash, reconcile, request);
  expect(holdOf(await placeholderOf(pv)).expiresAt).toBeUndefined();
});

it("ends a twin's hold only once the other PV, which is being reclaimed, has gone", async () => {
  const [{ pv, hold }, { worker }] = await Promise.all([released(), newWorker()]);
  const { annotations } = pv.metadata;
  const other = await kube.create(persistentVolumes, {
    metadata: { name: unique('other'), annotations },
    spec: pv.spec,
  });
  await placeHold(kube, pv, { ...hold, reason: 'twin', expiresAt: undefined });
  await Promise.all([inPhase(pv, 'Bound'), inPhase(other, 'Released')]);
  await eventually(() => reconcileHold(worker, pv.metadata.name));
  expect((await livePv(pv)).spec.claimRef.namespace).toBe('stowage-trash');
  await cluster.forceDelete(persistentVolumes, await livePv(other));
  await eventually(() => reconcileHold(worker, pv.metadata.name));
  await inPhase(pv, 'Released');
});

describe('a restore by the command', () => {
  async function inTrashOf(namespace, name) {
    const { pv, hold } = await released();
    const claim = { ...hold.claim, metadata: { ...hold.claim.metadata, namespace, name } };
    const namespaceUid = (await kube.get(namespaces, { name: namespace })).metadata.uid;
    await placeHold(kube, pv, { ...hold, claim, namespaceUid });
    return inPhase(pv, 'Bound');
  }

  /** `intercept` may answer a request in the API server's place. */
  async function restoreAll(namespace, intercept) {
    const transport = async (request) => intercept(request) ?? cluster.connection.transport(request);
    const scope = { ...(await runtimeOver(transport).runtime.cluster('dev')), skipped: new Skipped() };
    return (await runTrash(scope, ['restore'], { all: true, namespace })).data;
  }

  it("lists a namespace's Events once for all its claims", async () => {
    const namespace = await cluster.namespace();
    await Promise.all(['a', 'b', 'c', 'd'].map((name) => inTrashOf(namespace, name)));
    const lists = [];
    const note = ({ path }) => void (path.includes('/events?') && lists.push(path));
    expect(await restoreAll(namespace, note)).toMatchObject({ volumes: { length: 4 }, failures: [] });
    expect(lists).toHaveLength(1);
  });

  it('is left to the command at first, and finished by the controller if the command has died', async () => {
    const [namespace, { worker, time }] = await Promise.all([cluster.namespace(), newWorker()]);
    const pv = await inTrashOf(namespace, 'data');
    const die = (request) => (writesPv(request) ? { status: 500, body: 'down' } : undefined);
    expect(await restoreAll(namespace, die)).toMatchObject({ failures: { length: 1 } });
    const claim = await kube.get(claims, { namespace, name: 'data' });
    time.now = Date.parse(claim.metadata.creationTimestamp);
    const { after } = await reconcileOnce(worker, trash, reconcile, keyOf(claims, claim));
    expect((await livePv(pv)).spec.claimRef.namespace).toBe('stowage-trash');
    time.now += after;
    await eventually(() => reconcileOnce(worker, trash, reconcile, keyOf(claims, claim)));
    expect((await bound(cluster, claim)).pv.metadata.name).toBe(pv.metadata.name);
  });

  it('is left to the controller at once if the user may not edit PVs', async () => {
    const [namespace, { worker }] = await Promise.all([cluster.namespace(), newWorker()]);
    await inTrashOf(namespace, 'data');
    const restoring = restoreAll(namespace, (request) => (writesPv(request) ? { status: 403, body: 'no' } : undefined));
    // The worker's clock stands still, so the command's turn never ends by itself.
    await eventually(async () => {
      const claim = await kube.get(claims, { namespace, name: 'data' });
      expect(await reconcileOnce(worker, trash, reconcile, keyOf(claims, claim))).toEqual({ kind: 'done' });
    });
    expect(await restoring).toMatchObject({ volumes: { length: 1 }, failures: [] });
  });
});

describe.concurrent('a record of release 0.2.0', () => {
  const WEEK = 7 * DAY;
  const PURGED = { purged: true, expiresAt: 1000 };

  /** A volume as that release had it at rest in its trash, but for `fields` of its record and `spec` of its PV. */
  async function inOldTrash(fields = {}, spec = {}) {
    const [{ pv, hold }, { worker }] = await Promise.all([released(), newWorker()]);
    const { name } = pv.metadata;
    const expiry = new Date(hold.expiresAt).toISOString();
    const annotations = { [TRASHED]: 'gone', [EXPIRES]: expiry, [EXPIRES_AS_WRITTEN]: expiry };
    await cluster.edit(persistentVolumes, pv, {
      metadata: { annotations, finalizers: [TRASH_FINALIZER] },
      spec: { persistentVolumeReclaimPolicy: 'Retain', ...spec },
    });
    const record = {
      ...{ ...hold, keepMs: WEEK, phase: 'kept', clusterUid: worker.clusterUid, pv, namespaceUid: '' },
      ...{ deletedAt: 1000, releasedBy: 'gone', ...fields },
    };
    await worker.table.put({ pk: 'dev#trash', sk: name, v: 1, record: JSON.stringify(record) });
    const migrated = () =>
      eventually(async () => {
        await migrate(worker, name);
        expect(await reconcileHold(worker, name)).toEqual({ kind: 'done' });
        expect(await worker.table.query('dev#trash')).toEqual([]);
      });
    return { pv, hold, worker, migrated };
  }

  async function expectHeldAsBefore({ pv, hold }) {
    expect(holdOf(await placeholderOf(pv))).toMatchObject({ reason: 'trash', expiresAt: hold.expiresAt });
    expect((await livePv(pv)).spec).toMatchObject({
      persistentVolumeReclaimPolicy: 'Delete',
      claimRef: { namespace: 'stowage-trash' },
    });
  }

  it.each([
    ['claimRef', null],
    ["claim's UID", { uid: null }],
  ])('whose PV has lost its %s becomes a hold', async (_, claimRef) => {
    const old = await inOldTrash({}, { claimRef, storageClassName: unique('apart') });
    await inPhase(old.pv, 'Available');
    await old.migrated();
    await expectHeldAsBefore(old);
  });

  it('of a purge has the volume handed to its provisioner', async () => {
    const { pv, migrated } = await inOldTrash(PURGED);
    await migrated();
    expect((await inPhase(pv, 'Released')).spec.persistentVolumeReclaimPolicy).toBe('Delete');
  });

  it('of a purge deletes nothing early once the ledger has been restored', async () => {
    const old = await inOldTrash(PURGED);
    await old.worker.table.put(restoredMark('ledger', Date.now()));
    await old.migrated();
    await expectHeldAsBefore(old);
  });

  it('of a purge does not leak a volume whose PV was removed first', async () => {
    const { pv, migrated } = await inOldTrash(PURGED);
    await cluster.forceDelete(persistentVolumes, await livePv(pv));
    await migrated();
    expect((await livePv(pv))?.spec.claimRef.namespace).toBe('stowage-trash');
  });

  it('brings back no PV once the ledger has been restored', async () => {
    const { pv, worker, migrated } = await inOldTrash();
    await cluster.forceDelete(persistentVolumes, await livePv(pv));
    await worker.table.put(restoredMark('ledger', Date.now()));
    await migrated();
    expect(await placeholderOf(pv)).toBeUndefined();
  });

  it('of an expiry that had begun brings back no PV, though the ledger fails once', async () => {
    const { pv, worker, migrated } = await inOldTrash({}, { persistentVolumeReclaimPolicy: 'Delete' });
    await kube.delete(persistentVolumes, pv);
    await eventually(async () => expect((await livePv(pv)).metadata.finalizers).toEqual([TRASH_FINALIZER]));
    const table = { ...worker.table, delete: () => Promise.reject(new Error('throttled')) };
    await eventually(() => expect(migrate({ ...worker, table }, pv.metadata.name)).rejects.toThrow('throttled'));
    await migrated();
    expect([await placeholderOf(pv), await livePv(pv)]).toEqual([undefined, undefined]);
  });

  it('of a restore into a namespace that keeps nothing leaves the volume covered', async () => {
    const { pv, hold, migrated } = await inOldTrash();
    const metadata = { namespace: await cluster.namespace(), name: 'data', annotations: { [RESTORED_FROM]: 'pv' } };
    const claim = await kube.create(claims, { metadata, spec: hold.claim.spec });
    await cluster.edit(persistentVolumes, pv, bindingTo(claim.metadata, {}));
    await cluster.edit(claims, claim, { metadata: { labels: { touched: 'yes' } } });
    await migrated();
    expect(trashPolicyOf(await livePv(pv))).toMatchObject({
      keepMs: WEEK,
      claim: { metadata: { uid: claim.metadata.uid } },
    });
    expect((await cluster.live(claims, claim)).metadata.finalizers).toContain(TRASH_FINALIZER);
  });
});

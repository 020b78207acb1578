import { randomUUID } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { runVanished } from '../../functions/pv-save/commands/vanished-actions.ts';
import { pvSave } from '../../functions/pv-save/controller.ts';
import { reconcile } from '../../functions/pv-save/reconcile.ts';
import { recordIdOf, recordRequest } from '../../functions/pv-save/records/request.ts';
import { VolumeRecords } from '../../functions/pv-save/records/store.ts';
import { volumeKeyOf } from '../../lib/api/volumes.ts';
import { systemClock } from '../../lib/clock.ts';
import { claims, events, namespaces, persistentVolumes, storageClasses } from '../../lib/kube/resources.ts';
import { advanceMark, MARK_LEASE, markLeases, readClusterRestoredAt } from '../../lib/ledger/mark.ts';
import { keyOf } from '../../lib/runtime/request.ts';
import { ApiServer } from '../faults/sim/api-server.ts';
import { MemoryTable } from '../faults/sim/table.ts';
import { ledgerInMemory, reconcileOnce, runtimeOver } from '../support/in-process.ts';
import { claimManifest } from '../support/storage.ts';

const DRIVER = 'csi.test';

/** pv-save over a cluster, a ledger and a driver in memory. No sweep runs, and nothing happens unless the test asks. */
async function scene(driverSettings = {}) {
  const hooks = { refusesPvs: false, skew: 0, beforeRequest: async (_request) => {} };
  const clock = { ...systemClock, now: () => Date.now() + hooks.skew };
  const api = new ApiServer(clock.now, randomUUID);
  for (const name of ['kube-system', 'stowage-system', 'default']) api.create(namespaces, { metadata: { name } });
  api.create(storageClasses, { metadata: { name: 'standard' }, provisioner: DRIVER });
  const memory = new MemoryTable();
  const volumes = new Map();
  const backend = {
    capabilities: async () => ({ create: true }),
    async create({ name }) {
      if (!volumes.has(name)) volumes.set(name, randomUUID());
      return { handle: volumes.get(name), bytes: 0n, context: {}, topology: [] };
    },
    async delete(handle) {
      for (const [name, each] of volumes) if (each === handle) volumes.delete(name);
    },
  };
  async function transport(request) {
    await hooks.beforeRequest(request);
    const refused = hooks.refusesPvs && request.method === 'POST' && request.path.includes('/persistentvolumes');
    return refused ? { status: 403, body: 'PVs are refused' } : api.handle(request, 'stowage');
  }
  const settings = { drivers: { [DRIVER]: { endpoint: 'driver:1', ...driverSettings } } };
  const ports = { settings, clock, table: ledgerInMemory(memory), openBackend: async () => backend };
  /** An execution environment that has just compared the marks. */
  const warm = () => runtimeOver(transport, ports).runtime.cluster('dev');
  await advanceMark(await warm());

  const annotations = { 'volume.kubernetes.io/storage-provisioner': DRIVER };
  const draft = claimManifest('standard');
  const claim = api.create(claims, { ...draft, metadata: { ...draft.metadata, annotations } });
  const name = `pvc-${claim.metadata.uid}`;
  const pv = () => api.find(persistentVolumes, { name });
  const run = async (request, cluster = undefined) =>
    reconcileOnce(cluster ?? (await warm()), pvSave, reconcile, request);
  function strip(resource, { metadata }) {
    api.patch(resource, api.find(resource, metadata), { metadata: { finalizers: null } });
    api.delete(resource, api.find(resource, metadata));
  }
  return {
    api,
    strip,
    hooks,
    volumes,
    claim,
    warm,
    pv,
    run,
    entry: async () => (await warm()).entries.get(pvSave, claim.metadata.uid),
    /** One attempt at the claim, once any backoff is over. */
    attempt(cluster = undefined) {
      hooks.skew += 600_000;
      return run(keyOf(claims, claim), cluster);
    },
    backUp() {
      const items = structuredClone(memory.all());
      return () => {
        for (const item of memory.all()) memory.delete(item);
        for (const item of items) memory.put(item);
      };
    },
    /** Removes the PV whatever its finalizers, and tells its record as the bridge would. */
    removePv(retained: boolean) {
      const last = pv();
      strip(persistentVolumes, last);
      const lastSeen = { retained, released: false, removable: true, uid: last.metadata.uid };
      return run({ ...recordRequest(recordIdOf(volumeKeyOf(last)), name), deleted: true, lastSeen });
    },
    /** The claim goes with its namespace's Events, and the API server forgets its history. */
    forgetThePast() {
      strip(claims, claim);
      for (const event of api.all(events)) api.delete(events, event);
      api.compact();
    },
  };
}

/** Backs the ledger up while the claim's PV is refused. */
async function backUpUnsaved(at) {
  at.hooks.refusesPvs = true;
  await at.attempt();
  expect((await at.entry()).state.phase).toBe('saving');
  return at.backUp();
}

const BOUNDED = { save: { policy: 'bounded', tries: 2 } };

describe('a ledger that is restored with no sweep since its backup', () => {
  it('saves no PV for a volume that its user has kept since', async () => {
    const at = await scene();
    const restore = await backUpUnsaved(at);
    at.hooks.refusesPvs = false;
    await at.attempt();
    await at.removePv(true);
    at.forgetThePast();
    restore();
    await at.attempt();
    expect([at.pv(), (await at.entry())?.state?.kept]).toEqual([undefined, true]);
  });

  it('deletes no volume that an operator has given a PV since, and kept', async () => {
    const at = await scene(BOUNDED);
    await backUpUnsaved(at);
    const { entries } = await at.warm();
    const entry = await at.entry();
    const state = { ...entry.state, phase: 'discarding', why: 'it was given up' };
    await entries.replace(pvSave, entry, { ...entry, state });
    const restore = at.backUp();
    const byHand = at.api.create(persistentVolumes, { metadata: { name: 'by-hand' }, spec: entry.state.pv.spec });
    await at.attempt();
    expect(await at.entry()).toBeUndefined();
    at.strip(persistentVolumes, byHand);
    at.forgetThePast();
    restore();
    await at.attempt();
    expect([at.volumes.size, (await at.entry())?.state?.kept]).toEqual([1, true]);
  });

  it.for([
    ['a new volume, if its first was given up since', true],
    ['its first volume, if that is still there', false],
  ])('gives a claim that still waits %s', async ([, givenUp]) => {
    const at = await scene(BOUNDED);
    const restore = await backUpUnsaved(at);
    const [first] = at.volumes.values();
    await (givenUp ? at.attempt() : advanceMark(await at.warm()));
    expect(at.volumes.size).toBe(givenUp ? 0 : 1);
    restore();
    at.hooks.refusesPvs = false;
    await at.attempt();
    const { volumeHandle } = at.pv().spec.csi;
    expect([[...at.volumes.values()], volumeHandle === first]).toEqual([[volumeHandle], !givenUp]);
  });
});

describe('a restore that came after a function last compared the marks', () => {
  it('is seen in an entry whose lease ends while the entry is being read', async () => {
    const at = await scene();
    await backUpUnsaved(at);
    const cluster = await at.warm();
    const entry = await at.entry();
    await cluster.entries.replace(pvSave, entry, { ...entry, leasedUntil: cluster.clock.now() + 60_000 });
    const restore = at.backUp();
    await advanceMark(cluster);
    at.forgetThePast();
    restore();
    at.hooks.refusesPvs = false;
    at.hooks.beforeRequest = async () => {
      at.hooks.beforeRequest = async () => {};
      await new Promise(setImmediate);
      at.hooks.skew += 61_000;
    };
    await at.run(keyOf(claims, at.claim), cluster);
    await at.attempt(cluster);
    expect([at.pv(), (await at.entry())?.state?.kept]).toEqual([undefined, true]);
  });

  it('is seen by the trash, if it is one of etcd', async () => {
    const { api, warm } = await scene();
    const cluster = await warm();
    const { annotations } = api.find(markLeases, MARK_LEASE).metadata;
    for (const _ of [1, 2]) await advanceMark(cluster);
    api.patch(markLeases, api.find(markLeases, MARK_LEASE), { metadata: { annotations } });
    expect(await readClusterRestoredAt(cluster)).toBeGreaterThan(0);
  });
});

it.for(['before', 'after'])('deletes no volume by a restored record that was listed %s the restore', async (when) => {
  const at = await scene();
  await at.attempt();
  const request = recordRequest(recordIdOf(volumeKeyOf(at.pv())), at.pv().metadata.name);
  const restores = { after: at.backUp(), before: undefined };
  await at.removePv(false);
  restores.before = at.backUp();
  at.forgetThePast();
  const cluster = await at.warm();
  await advanceMark(cluster);
  restores[when]();
  if (when === 'after') await at.run(request);
  expect((await new VolumeRecords(cluster).get(request.uid)).vanishedAt).toBeDefined();
  const scope = { ...cluster, skipped: { notes: [], lines: [] } };
  await expect(runVanished(scope, ['delete', request.name], {})).rejects.toThrow(/before a restore of the ledger/);
});

it('takes no advance of the mark for a restore, however many come at once', async () => {
  const { hooks, warm } = await scene();
  const other = await warm();
  hooks.beforeRequest = async function advanceFirst({ path }) {
    if (!path.includes('/leases')) return;
    hooks.beforeRequest = async () => {};
    await advanceMark(other);
    hooks.beforeRequest = advanceFirst;
  };
  expect((await warm()).era).toBeUndefined();
});

import { randomUUID } from 'node:crypto';
import { pvSave } from '../../functions/pv-save/controller.ts';
import { reconcile } from '../../functions/pv-save/reconcile.ts';
import { recordIdOf, recordRequest } from '../../functions/pv-save/records/record.ts';
import { claims, events, persistentVolumes, storageClasses } from '../../lib/kube/resources.ts';
import { advanceMark } from '../../lib/ledger/mark.ts';
import { keyOf } from '../../lib/runtime/request.ts';
import { sweep } from '../../lib/runtime/sweep.ts';
import { volumeKeyOf } from '../../lib/volumes/identity.ts';
import { clusterInMemory, reconcileOnce, skippingClock } from '../support/in-process.ts';
import { claimManifest } from '../support/storage.ts';

/** pv-save over a cluster, a ledger and a driver in ledger. No sweep runs, and nothing happens unless the test asks. */
export async function scene(driverSettings = {}, { driver = 'csi.test', handleFor = (_name) => randomUUID() } = {}) {
  const hooks = { refusesPvs: false, beforeRequest: async (_request) => {} };
  const clock = skippingClock();
  const settings = { drivers: { [driver]: { endpoint: 'driver:1', ...driverSettings } } };
  const { api, ledger, start } = clusterInMemory({ clock, settings, openBackend: async () => backend });
  api.create(storageClasses, { metadata: { name: 'standard' }, provisioner: driver });
  const volumes = new Map();
  const backend = {
    capabilities: async () => ({ create: true }),
    async create({ name }) {
      if (!volumes.has(name)) volumes.set(name, handleFor(name));
      return { handle: volumes.get(name), bytes: 0n, context: {}, topology: [] };
    },
    async delete(handle) {
      for (const [name, each] of volumes) if (each === handle) volumes.delete(name);
    },
  };
  async function intercept(request) {
    await hooks.beforeRequest(request);
    const refused = hooks.refusesPvs && request.method === 'POST' && request.path.includes('/persistentvolumes');
    return refused ? { status: 403, body: 'PVs are refused' } : undefined;
  }
  /** An execution environment that has just compared the marks. */
  const warm = () => start({ intercept }).runtime.cluster('dev');
  await advanceMark(await warm());

  const annotations = { 'volume.kubernetes.io/storage-provisioner': driver };
  const newClaim = () => api.create(claims, claimManifest('standard', { metadata: { annotations } }));
  const claim = newClaim();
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
    clock,
    volumes,
    claim,
    newClaim,
    backend,
    warm,
    pv,
    run,
    /** Returns what a sweep that lists the cluster asks of pv-save. */
    async list() {
      const { runtime, sent } = start({ intercept });
      await sweep(runtime, [pvSave], { full: true });
      return sent;
    },
    entry: async () => (await warm()).entries.get(pvSave, claim.metadata.uid),
    /** One attempt at the claim, once any backoff is over. */
    attempt(cluster = undefined) {
      clock.skip(600_000);
      return run(keyOf(claims, claim), cluster);
    },
    backUp() {
      const items = structuredClone(ledger.all());
      return () => {
        for (const item of ledger.all()) ledger.delete(item);
        for (const item of items) ledger.put(item);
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

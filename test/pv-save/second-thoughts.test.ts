import { randomUUID } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { pvSave } from '../../functions/pv-save/controller.ts';
import { RPC, SERVICE } from '../../lib/backends/csi/wire.ts';
import * as kinds from '../../lib/kube/resources.ts';
import { Entries } from '../../lib/ledger/entries.ts';
import { keyOf } from '../../lib/runtime/request.ts';
import { grpcError } from '../support/driver.ts';
import { startHarness } from '../support/harness.ts';
import { unique } from '../support/scratch.ts';
import { bound, createClaim, createClass, createPod, eventSeen, gone } from '../support/storage.ts';
import { consistently, eventually } from '../support/wait.ts';

const { claims, persistentVolumes, storageClasses } = kinds;
const CSI = 'csi.storage.k8s.io/';
const SELECTED_NODE = 'volume.kubernetes.io/selected-node';

const { cluster, stowage, drivers } = await startHarness({
  drivers: {
    driver: { rpcs: Object.values(RPC), settings: { backoff: { max: '2s' } } },
    local: { plugin: [{ service: { type: SERVICE.ACCESSIBILITY_CONSTRAINTS } }] },
    slow: { settings: { backoff: { start: '5m' } } },
  },
});
const { driver, local, slow } = drivers;

const ledger = () => new Entries(stowage.table, 'dev');
const entryOf = (claim) => ledger().get(pvSave, claim.metadata.uid);
const entriesOf = async ({ metadata }) =>
  (await stowage.entries('pv-save')).filter(({ object }) => object.name === metadata.name);
const volumesOf = (claim, on = driver) => on.volumes.list().filter(({ name }) => name.includes(claim.metadata.uid));
const exists = (pv) => driver.volumes.list().some(({ id }) => id === pv.spec.csi.volumeHandle);
const failWith = (code) => () => Promise.reject(grpcError(code));
const madeThenAborted = (_request, proceed) => proceed() && failWith('Aborted')();
const setPolicy = (pv, persistentVolumeReclaimPolicy) =>
  cluster.edit(persistentVolumes, pv, { spec: { persistentVolumeReclaimPolicy } });
const provisioned = async () => bound(cluster, await createClaim(cluster, await createClass(cluster, driver)));
const stays = (pv) => consistently(() => expect(exists(pv)).toBe(true));

async function scripted(answer, { on = driver, parameters = {}, ...fields } = {}) {
  const test = unique('test');
  const mine = (request) => request.parameters.test === test;
  const storageClass = await createClass(cluster, on, { ...fields, parameters: { ...parameters, test } });
  return {
    storageClass,
    heal: on.script('CreateVolume', mine, answer),
    creates: () => on.requests('CreateVolume', mine),
  };
}

async function replaceClass(storageClass, fields) {
  await cluster.kube.delete(storageClasses, storageClass);
  await createClass(cluster, driver, { metadata: { name: storageClass.metadata.name }, ...fields });
}

/** Rewrites a claim's entry, and has Stowage look at it. */
async function rewrite(claim, change) {
  await eventually(async () => {
    const entry = await entryOf(claim);
    expect(entry?.leasedUntil).toBeUndefined();
    expect(await ledger().replace(pvSave, entry, { ...change(entry), revision: randomUUID() })).toBe(true);
  });
  await stowage.queues.send('pv-save', [{ ...keyOf(claims, claim), cluster: 'dev' }]);
}

/** Makes an object again as a backup tool would: under a new UID, and with all else as it was. */
const restore = (resource, { metadata: { name, namespace, annotations, finalizers }, spec }) =>
  cluster.kube.request({
    method: 'POST',
    path: `${kinds.resourcePath(resource, { namespace })}?fieldManager=backup-tool`,
    body: { metadata: { name, namespace, annotations, finalizers }, spec },
  });

/** Returns a claim whose PV is unsaved, and its entry as a worker leaves it that dies while it saves. */
async function unsaved() {
  const storageClass = await createClass(cluster, driver);
  const allow = await cluster.refuseVolumes(storageClass.metadata.name);
  const claim = await createClaim(cluster, storageClass);
  await eventSeen(cluster, claim, 'ProvisioningFailed', /PVs are refused/);
  const entry = await entryOf(claim);
  // A worker clears this mark in the ledger before it begins a save.
  const state = { ...entry.state, betweenSaves: undefined };
  return { claim, allow, stale: { ...entry, state, leasedUntil: Date.now() - 40_000 } };
}

async function saved() {
  const { claim, allow, stale } = await unsaved();
  await allow();
  const { pv } = await bound(cluster, claim);
  await eventually(async () => expect(await entryOf(claim)).toBeUndefined());
  return { claim, pv, stale };
}

async function retainedAndRemoved() {
  const { claim, pv, stale } = await saved();
  await setPolicy(pv, 'Retain');
  await cluster.kube.delete(claims, claim);
  await cluster.forceDelete(persistentVolumes, pv);
  await Promise.all([gone(cluster, claims, claim), gone(cluster, persistentVolumes, pv)]);
  return { claim, pv, stale };
}

describe.concurrent("a dead worker's entry", () => {
  it('keeps a Retain PV in sight until it has seen it, and the volume stays', async () => {
    const { claim, pv, stale } = await saved();
    const state = { ...stale.state, absentAt: undefined };
    await rewrite(claim, () => ({ ...stale, state, leasedUntil: Date.now() + 5000 }));
    await setPolicy(pv, 'Retain');
    await cluster.kube.delete(claims, claim);
    await cluster.kube.delete(persistentVolumes, pv);
    await gone(cluster, persistentVolumes, pv, 75_000);
    await eventually(async () => expect(await entryOf(claim)).toBeUndefined());
    await stays(pv);
  });

  it('learns from the history that a user removed the PV, and leaves the volume', async () => {
    const { claim, pv, stale } = await retainedAndRemoved();
    await rewrite(claim, () => stale);
    await eventually(async () => expect(await entryOf(claim)).toBeUndefined());
    await stays(pv);
    await eventSeen(cluster, claim, 'VolumeKept', /was removed/);
    expect(await cluster.kube.get(persistentVolumes, { name: pv.metadata.name })).toBeUndefined();
  });

  it('learns from the history that no PV ever existed, and deletes the volume', async () => {
    const { claim, allow, stale } = await unsaved();
    await rewrite(claim, () => ({ ...stale, leasedUntil: Date.now() + 3000 }));
    await cluster.forceDelete(claims, claim);
    await allow();
    await eventually(() => expect(volumesOf(claim)).toEqual([]), 75_000);
  });
});

describe.concurrent('a volume that is named twice', () => {
  async function twins() {
    const { claim, pv } = await provisioned();
    const [name, claimName] = [unique('twin'), unique('claim')];
    const claimRef = { namespace: 'default', name: claimName };
    const twin = await restore(persistentVolumes, {
      metadata: { ...pv.metadata, name },
      spec: { ...pv.spec, claimRef },
    });
    const other = await restore(claims, { metadata: claimRef, spec: { ...claim.spec, volumeName: name } });
    await bound(cluster, other);
    const pod = await createPod(cluster, other);
    await cluster.kube.delete(claims, claim);
    await eventSeen(cluster, pv, 'VolumeFailedDelete', new RegExp(`${name} names the same volume`));
    await stays(pv);
    await cluster.forceDelete(kinds.pods, pod);
    return { pv, twin, other };
  }

  it('stays until the second claim is deleted too, and then both PVs go', async () => {
    const { pv, twin, other } = await twins();
    await cluster.kube.delete(claims, other);
    await Promise.all([pv, twin].map((each) => gone(cluster, persistentVolumes, each)));
    expect(exists(pv)).toBe(false);
  });

  it('goes with both claims, even if each PV has once waited for the other', async () => {
    const { pv, twin, other } = await twins();
    const annotations = { 'stowage.dev/keep-volume': 'true', 'stowage.dev/kept-for': pv.metadata.uid };
    await cluster.edit(persistentVolumes, twin, { metadata: { annotations } });
    await cluster.kube.delete(claims, other);
    await Promise.all([pv, twin].map((each) => gone(cluster, persistentVolumes, each)));
    expect(exists(pv)).toBe(false);
  });

  it('stays when the second PV is removed under Retain, until a user lets it go', async () => {
    const { pv, twin, other } = await twins();
    await setPolicy(twin, 'Retain');
    await cluster.kube.delete(claims, other);
    await cluster.kube.delete(persistentVolumes, twin);
    await gone(cluster, persistentVolumes, twin);
    await stowage.queues.send('trash', [{ ...keyOf(persistentVolumes, pv), cluster: 'dev' }]);
    await eventSeen(cluster, pv, 'VolumeFailedDelete', /may have been removed to keep it/);
    expect(exists(pv)).toBe(true);
    await cluster.edit(persistentVolumes, pv, { metadata: { annotations: { 'stowage.dev/keep-volume': 'false' } } });
    await gone(cluster, persistentVolumes, pv);
    expect(exists(pv)).toBe(false);
  });
});

it('deletes the volume of a Released PV that goes back to Delete, and is removed while the driver fails', async () => {
  const { claim, pv } = await provisioned();
  await setPolicy(pv, 'Retain');
  await cluster.kube.delete(claims, claim);
  await eventually(async () =>
    expect(await cluster.live(persistentVolumes, pv)).toMatchObject({
      metadata: { finalizers: ['kubernetes.io/pv-protection'] },
      status: { phase: 'Released' },
    }),
  );
  const heal = driver.script(
    'DeleteVolume',
    ({ volumeId }) => volumeId === pv.spec.csi.volumeHandle,
    failWith('Internal'),
  );
  await setPolicy(pv, 'Delete');
  await eventSeen(cluster, pv, 'VolumeFailedDelete', /Internal/);
  await cluster.kube.delete(persistentVolumes, pv);
  await stays(pv);
  heal();
  await eventually(() => expect(exists(pv)).toBe(false));
});

describe.concurrent('a restore from a backup', () => {
  async function lost() {
    const { claim, pv } = await provisioned();
    await setPolicy(pv, 'Retain');
    await cluster.forceDelete(claims, claim);
    await cluster.forceDelete(persistentVolumes, pv);
    return { claim, pv };
  }

  async function bindsAgainAndIsReclaimed(claim, pv) {
    await bound(cluster, claim);
    expect(exists(pv)).toBe(true);
    await cluster.kube.delete(claims, claim);
    await gone(cluster, persistentVolumes, pv);
    expect(exists(pv)).toBe(false);
  }

  it('keeps the volume when the claim comes back first', async () => {
    const backup = await lost();
    const claim = await restore(claims, backup.claim);
    const pv = await restore(persistentVolumes, backup.pv);
    await bindsAgainAndIsReclaimed(claim, pv);
  });

  it('keeps the volume when the PV comes back first', async () => {
    const backup = await lost();
    const pv = await restore(persistentVolumes, backup.pv);
    await eventSeen(cluster, pv, 'VolumeFailedDelete', /looks restored/);
    await stays(pv);
    await bindsAgainAndIsReclaimed(await restore(claims, backup.claim), pv);
  });
});

describe.concurrent('a call in doubt', () => {
  it('gives way to a corrected class, and its own volume is deleted once the driver answers', async () => {
    const { storageClass, heal } = await scripted(madeThenAborted);
    const claim = await createClaim(cluster, storageClass);
    await eventSeen(cluster, claim, 'ProvisioningFailed', /Aborted/);
    const [old] = volumesOf(claim);
    await replaceClass(storageClass, {});
    const { pv } = await bound(cluster, claim);
    expect(pv.metadata.name).toBe(`pvc-${claim.metadata.uid}`);
    expect(pv.spec.csi.volumeHandle).not.toBe(old.id);
    await eventually(async () =>
      expect(await entriesOf(claim)).toMatchObject([{ state: { request: { name: old.name } } }]),
    );
    heal();
    await eventually(async () => expect(await entriesOf(claim)).toEqual([]));
    expect(volumesOf(claim).map(({ id }) => id)).toEqual([pv.spec.csi.volumeHandle]);
  });

  it('keeps its volume when the class comes back with only another reclaim policy, which then applies', async () => {
    const { storageClass, heal } = await scripted(madeThenAborted);
    const claim = await createClaim(cluster, storageClass);
    await eventSeen(cluster, claim, 'ProvisioningFailed', /Aborted/);
    const [old] = volumesOf(claim);
    await replaceClass(storageClass, { parameters: storageClass.parameters, reclaimPolicy: 'Retain' });
    await eventually(async () =>
      expect((await entryOf(claim)).state.pv.spec.persistentVolumeReclaimPolicy).toBe('Retain'),
    );
    heal();
    expect((await bound(cluster, claim)).pv.spec).toMatchObject({
      persistentVolumeReclaimPolicy: 'Retain',
      csi: { volumeHandle: old.id },
    });
  });

  /** A clone whose Secret is in the claim's namespace, and whose namespace is then deleted. */
  async function cloneInDeletedNamespace(withoutSecret) {
    const namespace = await cluster.namespace();
    const source = await createClaim(cluster, await createClass(cluster, driver), { metadata: { namespace } });
    await bound(cluster, source);
    const metadata = { namespace, name: unique('secret') };
    await cluster.kube.create(kinds.secrets, { metadata, stringData: { key: 'a-password' } });
    const parameters = { [`${CSI}secret-name`]: metadata.name, [`${CSI}secret-namespace`]: '${pvc.namespace}' };
    const answer = (request, proceed) => (request.secrets.key ? madeThenAborted : withoutSecret)(request, proceed);
    const { storageClass } = await scripted(answer, { parameters });
    const claim = await createClaim(cluster, storageClass, {
      metadata: { namespace },
      dataSource: { kind: claims.kind, name: source.metadata.name },
    });
    await eventSeen(cluster, claim, 'ProvisioningFailed', /Aborted/);
    await cluster.kubectl('delete', 'namespace', namespace, '--wait=false');
    await gone(cluster, kinds.namespaces, { metadata: { name: namespace } }, 75_000);
    return claim;
  }

  it('is repeated without a Secret that went with its claim', async () => {
    const claim = await cloneInDeletedNamespace((_request, proceed) => proceed());
    await eventually(() => expect(volumesOf(claim)).toEqual([]));
  });

  it('stays recorded, but lets its source go, if the driver needs that Secret', async () => {
    const claim = await cloneInDeletedNamespace(failWith('InvalidArgument'));
    expect((await entryOf(claim)).lastError).toMatch(/Secret ns-.* cannot be read/);
  });

  it('slows to one repeat an hour once its claim is gone', async () => {
    let code = 'DeadlineExceeded';
    const claim = await createClaim(cluster, (await scripted(() => failWith(code)(), { on: slow })).storageClass);
    await eventually(async () => expect((await entryOf(claim)).lastError).toMatch(code));
    code = 'InvalidArgument';
    await cluster.forceDelete(claims, claim);
    await rewrite(claim, (entry) => ({ ...entry, failures: 20, notBefore: 0 }));
    await eventually(async () => expect((await entryOf(claim)).lastError).toMatch(code));
    const minutes = ((await entryOf(claim)).notBefore - Date.now()) / 60_000;
    expect(minutes).toBeGreaterThan(45);
    expect(minutes).toBeLessThanOrEqual(60);
  });
});

describe.concurrent('odd input', () => {
  it('a PV that has the wanted name, and is for something else, is named in an Event', async () => {
    const name = unique('class');
    const claim = await createClaim(cluster, { metadata: { name } });
    const spec = { capacity: { storage: '1' }, accessModes: ['ReadWriteOnce'], hostPath: { path: '/x' } };
    const pv = await cluster.kube.create(persistentVolumes, { metadata: { name: `pvc-${claim.metadata.uid}` }, spec });
    await createClass(cluster, driver, { metadata: { name } });
    await eventSeen(cluster, claim, 'ProvisioningFailed', /exists, and is not for this claim/);
    await cluster.kube.delete(persistentVolumes, pv);
    await bound(cluster, claim);
  });

  it('a size past int64 is infeasible, and reaches no driver', async () => {
    const { storageClass, creates } = await scripted((_request, proceed) => proceed());
    const claim = await createClaim(cluster, storageClass, { storage: '1e19' });
    await eventSeen(cluster, claim, 'ProvisioningFailed', /infeasible/);
    expect(creates()).toEqual([]);
    await cluster.kube.delete(claims, claim);
    await eventually(async () => expect(await entryOf(claim)).toBeUndefined());
  });

  it('a source that is named `..` is not found', async () => {
    const dataSource = { kind: claims.kind, name: '..' };
    const claim = await createClaim(cluster, await createClass(cluster, driver), { dataSource });
    await eventSeen(cluster, claim, 'ProvisioningFailed', /\.\. does not exist/);
  });

  it("a PV whose class is only in the beta annotation is deleted with that class's Secret", async () => {
    const metadata = { namespace: 'default', name: unique('secret') };
    await cluster.kube.create(kinds.secrets, { metadata, stringData: { key: 'a-password' } });
    const parameters = { [`${CSI}secret-name`]: metadata.name, [`${CSI}secret-namespace`]: 'default' };
    const storageClass = await createClass(cluster, driver, { parameters });
    const { id } = driver.volumes.create({ name: unique('old'), bytes: '1', attributes: {} });
    const annotations = {
      'pv.kubernetes.io/provisioned-by': driver.name,
      'volume.beta.kubernetes.io/storage-class': storageClass.metadata.name,
    };
    const pv = await cluster.kube.create(persistentVolumes, {
      metadata: { name: unique('old'), annotations },
      spec: {
        capacity: { storage: '1' },
        accessModes: ['ReadWriteOnce'],
        persistentVolumeReclaimPolicy: 'Delete',
        claimRef: { namespace: 'default', name: 'gone', uid: 'gone' },
        csi: { driver: driver.name, volumeHandle: id },
      },
    });
    await gone(cluster, persistentVolumes, pv);
    expect(driver.requests('DeleteVolume', ({ volumeId }) => volumeId === id)[0].secrets).toEqual({
      key: 'a-password',
    });
  });

  it('a request with three topology keys for each of 5,000 nodes is recorded and repeated whole', async () => {
    const matchLabelExpressions = [
      { key: 'topology.example.com/node', values: Array.from({ length: 5000 }, () => randomUUID()) },
      { key: 'topology.example.com/zone', values: ['eu-west-1a'] },
      { key: 'topology.example.com/region', values: ['eu-west-1'] },
    ];
    const fields = { on: local, allowedTopologies: [{ matchLabelExpressions }] };
    const { storageClass, heal, creates } = await scripted(failWith('Aborted'), fields);
    const claim = await createClaim(cluster, storageClass);
    await eventSeen(cluster, claim, 'ProvisioningFailed', /Aborted/);
    heal();
    await bound(cluster, claim);
    expect(creates().at(-1).accessibilityRequirements.requisite).toHaveLength(5000);
    expect(creates().at(-1)).toEqual(creates()[0]);
  });

  it('a claim that goes back to the scheduler gets the next generation of client token', async () => {
    const metadata = { name: unique('node'), labels: { zone: 'a' } };
    await cluster.kube.create(kinds.nodes, { metadata });
    const drivers = [{ name: local.name, nodeID: 'a', topologyKeys: ['zone'] }];
    await cluster.kube.create(kinds.csiNodes, { metadata, spec: { drivers } });
    let code = 'ResourceExhausted';
    const fields = { on: local, volumeBindingMode: 'WaitForFirstConsumer' };
    const claim = await createClaim(cluster, (await scripted(() => failWith(code)(), fields)).storageClass);
    const select = () => cluster.edit(claims, claim, { metadata: { annotations: { [SELECTED_NODE]: metadata.name } } });
    await select();
    await eventually(async () => expect((await entryOf(claim)).lastError).toMatch(/asks for no volume/));
    code = 'Aborted';
    await select();
    await eventually(async () => expect((await entryOf(claim)).state.request.generation).toBe(1));
  });
});

it("keeps a dead worker's volume, and says so, when a restart has cost the API server the PV's history", async () => {
  const { claim, pv, stale } = await retainedAndRemoved();
  await cluster.restartApiServer();
  await rewrite(claim, () => stale);
  await eventSeen(cluster, claim, 'VolumeKept', /cannot tell/);
  await eventually(async () => expect((await entryOf(claim)).state.kept).toBe(true));
  await stays(pv);
  await restore(persistentVolumes, { ...pv, spec: { ...pv.spec, claimRef: undefined } });
  await eventually(async () => expect(await entryOf(claim)).toBeUndefined());
});

it("deletes a deleted claim's volume whose only save found the API server down", async () => {
  const [called, down] = [Promise.withResolvers(), Promise.withResolvers()];
  const { storageClass } = await scripted((_request, proceed) => {
    called.resolve(proceed());
    return down.promise.then(proceed);
  });
  const claim = await createClaim(cluster, storageClass);
  await called.promise;
  await cluster.forceDelete(claims, claim);
  await cluster.restartApiServer(async () => {
    down.resolve();
    await eventually(async () => expect((await entryOf(claim)).state.tries).toBe(1));
  });
  await eventually(() => expect(volumesOf(claim)).toEqual([]));
  await eventually(async () => expect(await entryOf(claim)).toBeUndefined());
});

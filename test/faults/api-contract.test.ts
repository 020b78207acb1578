import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { installBasics } from '../../dev/install.ts';
import { TRASH_NAMESPACE } from '../../lib/hold/names.ts';
import { Kube, withQuery } from '../../lib/kube/client.ts';
import { isAlreadyExists, isConflict } from '../../lib/kube/errors.ts';
import {
  attributesClasses,
  claims,
  events,
  namespaces,
  persistentVolumes,
  pods,
  resourcePath,
  secrets,
  snapshots,
  storageClasses,
} from '../../lib/kube/resources.ts';
import { startCluster } from '../support/cluster.ts';
import { unique } from '../support/scratch.ts';
import {
  bound,
  claimManifest,
  createAttributesClass,
  createClaim,
  createClass,
  createPod,
  gone,
} from '../support/storage.ts';
import { eventually } from '../support/wait.ts';
import { applied } from './backup.ts';
import { ApiServer } from './sim/api-server.ts';
import { startBinder } from './sim/binder.ts';
import { startGarbageCollector } from './sim/controllers.ts';
import { installHoldGuard } from './sim/hold-guard.ts';

async function startReal() {
  const cluster = await startCluster();
  await installBasics(cluster.kube);
  return cluster;
}

function startStandIn() {
  const api = new ApiServer(Date.now, () => crypto.randomUUID());
  api.create(namespaces, { metadata: { name: 'default' } });
  installHoldGuard(api);
  api.unserved.add(snapshots.plural);
  startBinder(api, setImmediate, (run) => setTimeout(run, 100));
  startGarbageCollector(api, setImmediate);
  return { kube: new Kube(async (request) => api.handle(request, 'user')), stop() {} };
}

const driver = { name: 'csi.example.com' };
const HOLD = 'example.com/hold';
const invalid = { code: 422 };
const forbidden = { code: 403 };

describe.each([
  ['the real API server', startReal],
  ['the stand-in', startStandIn],
])('%s', (_, start) => {
  let cluster = null;
  let kube = null;
  beforeAll(async () => {
    cluster = await start();
    kube = cluster.kube;
  });
  afterAll(() => cluster?.stop());

  const newSecret = (metadata = {}) =>
    kube.create(secrets, { metadata: { name: unique('secret'), namespace: 'default', ...metadata } });
  const label = (value) => ({ metadata: { labels: { value } } });
  const edit = (resource, object, patch, options?) => kube.update(resource, object, () => patch, options);
  const phaseOf = async (resource, { metadata }) => (await kube.get(resource, metadata)).status.phase;

  function newVolume({ metadata, spec }, fields = {}) {
    const { storageClassName, accessModes, volumeAttributesClassName } = spec;
    const claimRef = { namespace: metadata.namespace, name: metadata.name, uid: metadata.uid };
    const csi = { driver: driver.name, volumeHandle: unique('handle') };
    const capacity = { storage: '1Gi' };
    return kube.create(persistentVolumes, {
      metadata: { name: unique('pv') },
      spec: { storageClassName, accessModes, volumeAttributesClassName, claimRef, csi, capacity, ...fields },
    });
  }

  async function boundClaim(fields = {}) {
    const claim = await createClaim(cluster, await createClass(cluster, driver), fields);
    await newVolume(claim);
    return bound(cluster, claim);
  }

  const claimNaming = ({ metadata, spec }, fields = {}) =>
    kube.create(claims, claimManifest(spec.storageClassName, { volumeName: metadata.name, ...fields }));
  const claimRefOf = ({ metadata: { namespace, name, uid } }) => ({ spec: { claimRef: { namespace, name, uid } } });
  const pointAt = (pv, claim) => edit(persistentVolumes, pv, claimRefOf(claim));

  async function heldVolume({ deleted = false } = {}) {
    const { claim, pv } = await boundClaim();
    await edit(persistentVolumes, pv, { metadata: { finalizers: [HOLD] } });
    if (deleted) await kube.delete(persistentVolumes, pv);
    const labels = { 'stowage.dev/held-for': 'trash', 'stowage.dev/expires-at': '2000' };
    const metadata = {
      namespace: TRASH_NAMESPACE,
      name: pv.metadata.name,
      labels,
      annotations: { 'stowage.dev/hold': '{}' },
    };
    const placeholder = await claimNaming(pv, { metadata });
    await pointAt(pv, placeholder);
    return { claim, pv, placeholder };
  }

  describe.concurrent('objects', () => {
    it('refuses a second object of one name, and gives a successor a new UID', async () => {
      const first = await newSecret();
      const { name } = first.metadata;
      expect(await newSecret({ name }).catch(isAlreadyExists)).toBe(true);
      await kube.delete(secrets, first);
      const second = await newSecret({ name });
      expect(second.metadata.uid).not.toBe(first.metadata.uid);

      await kube.delete(secrets, first);
      expect(await kube.patch(secrets, first, label('a')).catch(isConflict)).toBe(true);
      expect(await kube.get(secrets, { name, namespace: 'default' })).toMatchObject({ metadata: second.metadata });
    });

    it('stores nothing for a dry run', async () => {
      const draft = claimManifest('none');
      await kube.create(claims, draft, { dryRun: true });
      expect(await kube.get(claims, draft.metadata)).toBeUndefined();
      const secret = await newSecret();
      await edit(secrets, secret, label('a'), { dryRun: true });
      await kube.request({ method: 'DELETE', path: `${resourcePath(secrets, secret.metadata)}?dryRun=All` });
      await kube.request({ method: 'DELETE', path: resourcePath(secrets, secret.metadata), body: { dryRun: ['All'] } });
      expect(await kube.get(secrets, secret.metadata)).toMatchObject({ metadata: secret.metadata });
    });

    it('merges a patch, refuses a stale one, and keeps the version when nothing changes', async () => {
      const secret = await newSecret({ labels: { kept: 'a', dropped: 'b' }, annotations: { only: 'c' } });
      const patch = { metadata: { labels: { dropped: null, added: 'd' }, annotations: { only: null } } };
      const patched = await kube.patch(secrets, secret, patch);
      expect(patched.metadata.labels).toEqual({ kept: 'a', added: 'd' });
      expect(patched.metadata.annotations).toBeUndefined();
      expect(await kube.patch(secrets, secret, label('a')).catch(isConflict)).toBe(true);
      expect((await kube.patch(secrets, patched, patch)).metadata.resourceVersion).toBe(
        patched.metadata.resourceVersion,
      );
    });

    it('keeps a deleted object until its last finalizer goes, and takes no new one', async () => {
      const secret = await newSecret({ finalizers: [HOLD] });
      await kube.delete(secrets, secret);
      const held = await kube.get(secrets, secret.metadata);
      expect(held.metadata.deletionTimestamp).toBeDefined();
      expect(held.metadata.resourceVersion).not.toBe(secret.metadata.resourceVersion);
      const more = { metadata: { finalizers: [HOLD, 'example.com/more'] } };
      await expect(kube.patch(secrets, held, more)).rejects.toMatchObject(invalid);
      await kube.patch(secrets, held, { metadata: { finalizers: [] } });
      await expect(kube.patch(secrets, held, label('a'))).rejects.toMatchObject({ code: 404 });
    });

    it('collects an object once its last owner has gone', async () => {
      const owners = [await newSecret(), await newSecret()];
      const ownedBy = (...some) =>
        newSecret({
          ownerReferences: some.map(({ metadata: { name, uid } }) => ({ apiVersion: 'v1', kind: 'Secret', name, uid })),
        });
      const [shared, sole] = [await ownedBy(...owners), await ownedBy(owners[0])];
      await kube.delete(secrets, owners[0]);
      await gone(cluster, secrets, sole);
      expect(await kube.get(secrets, shared.metadata)).toBeDefined();
      await kube.delete(secrets, owners[1]);
      await gone(cluster, secrets, shared);
    });

    it('keeps a scheduled pod until it is deleted with no grace', async () => {
      const claim = claimManifest('none');
      const [scheduled, waiting] = [
        await createPod(cluster, claim),
        await createPod(cluster, claim, { nodeName: undefined }),
      ];
      await Promise.all([kube.delete(pods, scheduled), kube.delete(pods, waiting)]);
      expect(await kube.get(pods, waiting.metadata)).toBeUndefined();
      expect((await kube.get(pods, scheduled.metadata)).metadata.deletionGracePeriodSeconds).toBe(30);
      await kube.request({
        method: 'DELETE',
        path: resourcePath(pods, scheduled.metadata),
        body: { gracePeriodSeconds: 0 },
      });
      expect(await kube.get(pods, scheduled.metadata)).toBeUndefined();
    });

    it('lists in order of name, by namespace, label and field, or metadata alone', async () => {
      const group = unique('group');
      const labels = { group };
      await newSecret({ name: `${group}-b`, labels });
      await newSecret({ name: `${group}-a`, labels });
      await newSecret({ name: `${group}-c`, labels, namespace: 'kube-system' });
      await newSecret({ name: `${group}-d` });
      const list = (options) => kube.list(secrets, { labelSelector: `group=${group}`, ...options });
      const letters = async (options) => (await list(options)).map(({ metadata }) => metadata.name.at(-1)).join('');
      expect(await letters({})).toBe('abc');
      expect(await letters({ namespace: 'default' })).toBe('ab');
      expect(await letters({ fieldSelector: `metadata.name!=${group}-a` })).toBe('bc');
      expect(await letters({ labelSelector: `group in (${group},other),group notin (other)` })).toBe('abc');
      const named = await kube.list(namespaces, { labelSelector: 'kubernetes.io/metadata.name in (default)' });
      expect(named.map(({ metadata }) => metadata.name)).toEqual(['default']);
      expect((await list({}))[0].type).toBe('Opaque');
      expect((await list({ metadataOnly: true }))[0].type).toBeUndefined();
      await expect(kube.request({ method: 'GET', path: resourcePath(snapshots) })).rejects.toMatchObject({ code: 404 });
    });

    it('selects by a label that is a lesser or a greater number, or is absent', async () => {
      const group = unique('group');
      for (const due of ['9', '10', '1893456000000', 'soon']) await newSecret({ labels: { group, due } });
      await newSecret({ labels: { group } });
      const selected = async (term) =>
        (await kube.list(secrets, { labelSelector: `group=${group},${term}` })).map(
          ({ metadata }) => metadata.labels.due,
        );
      expect(await selected('due<10')).toEqual(['9']);
      expect(await selected('due>10')).toEqual(['1893456000000']);
      expect(await selected('!due')).toEqual([undefined]);
    });

    it("deletes an object's Events of one reason", async () => {
      const { name, namespace, uid } = (await newSecret()).metadata;
      const involvedObject = { kind: 'Secret', name, namespace, uid };
      for (const reason of ['Dropped', 'Dropped', 'Kept'])
        await kube.create(events, { metadata: { name: unique('event'), namespace }, involvedObject, reason });
      const fieldSelector = `involvedObject.uid=${uid}`;
      const path = withQuery(resourcePath(events, { namespace }), { fieldSelector: `${fieldSelector},reason=Dropped` });
      await kube.request({ method: 'DELETE', path });
      expect(await kube.list(events, { namespace, fieldSelector })).toMatchObject([{ reason: 'Kept' }]);
    });

    it('writes status only through its subresource, and spec only outside it', async () => {
      const { claim } = await boundClaim();
      const both = (storage) => ({ spec: { resources: { requests: { storage } } }, status: { capacity: { storage } } });
      const sizes = ({ spec, status }) => [spec.resources.requests.storage, status.capacity.storage];
      expect(sizes(await edit(claims, claim, both('3Gi')))).toEqual(['3Gi', '1Gi']);
      expect(sizes(await edit(claims, claim, both('2Gi'), { subresource: 'status' }))).toEqual(['3Gi', '2Gi']);
    });

    it("fills in a class's defaults, and lets only its mutable fields change", async () => {
      const storageClass = await createClass(cluster, driver, { parameters: { a: '1' } });
      const attributes = await createAttributesClass(cluster, driver, { a: '1' });
      expect(storageClass).toMatchObject({ reclaimPolicy: 'Delete', volumeBindingMode: 'Immediate' });
      await expect(edit(storageClasses, storageClass, { parameters: { a: '2' } })).rejects.toMatchObject(invalid);
      await expect(edit(storageClasses, storageClass, { reclaimPolicy: 'Retain' })).rejects.toMatchObject(invalid);
      await expect(edit(attributesClasses, attributes, { parameters: { a: '2' } })).rejects.toMatchObject(invalid);
      expect(await edit(storageClasses, storageClass, { allowVolumeExpansion: false })).toMatchObject({
        allowVolumeExpansion: false,
      });
    });

    it("names a pending claim's provisioner, and keeps its spec as it is", async () => {
      const claim = await createClaim(cluster, await createClass(cluster, driver));
      expect(claim).toMatchObject({ spec: { volumeMode: 'Filesystem' }, status: { phase: 'Pending' } });
      await eventually(async () => {
        const { annotations } = (await kube.get(claims, claim.metadata)).metadata;
        expect(annotations['volume.kubernetes.io/storage-provisioner']).toBe(driver.name);
      });
      await expect(edit(claims, claim, { spec: { volumeAttributesClassName: 'a' } })).rejects.toMatchObject(invalid);
    });

    it('binds a PV to the claim that it names, and releases it when that claim goes', async () => {
      const { claim, pv } = await boundClaim({ volumeAttributesClassName: 'gold' });
      expect(claim.status).toMatchObject({ capacity: { storage: '1Gi' }, currentVolumeAttributesClassName: 'gold' });
      expect(pv).toMatchObject({ spec: { persistentVolumeReclaimPolicy: 'Retain' }, status: { phase: 'Bound' } });
      await kube.delete(claims, claim);
      await eventually(async () => expect(await phaseOf(persistentVolumes, pv)).toBe('Released'));
    });

    it('releases a PV that is saved for a claim that has gone, whatever now has its name', async () => {
      const draft = claimManifest('none');
      const first = await kube.create(claims, draft);
      await kube.delete(claims, first);
      const second = await kube.create(claims, draft);
      const pv = await newVolume(first);
      await eventually(async () => expect(await phaseOf(persistentVolumes, pv)).toBe('Released'));
      expect(await phaseOf(claims, second)).toBe('Pending');
    });

    it('gives a PV to the claim that it is pointed at, and calls its old claim Lost', async () => {
      const { claim, pv } = await boundClaim();
      const next = await claimNaming(pv);
      await pointAt(pv, next);
      await bound(cluster, next);
      await eventually(async () => expect(await phaseOf(claims, claim)).toBe('Lost'));
      expect((await kube.get(claims, claim.metadata)).status).toEqual({ phase: 'Lost' });
      await pointAt(pv, claim);
      await bound(cluster, claim);
    });

    it('binds a Released PV that is pointed at a new claim, even while the PV is being deleted', async () => {
      const { claim, pv } = await boundClaim();
      await edit(persistentVolumes, pv, { metadata: { finalizers: [HOLD] } });
      await kube.delete(persistentVolumes, pv);
      await kube.delete(claims, claim);
      await eventually(async () => expect(await phaseOf(persistentVolumes, pv)).toBe('Released'));
      const next = await claimNaming(pv, { storageClassName: 'other', resources: { requests: { storage: '5Gi' } } });
      await pointAt(pv, next);
      expect((await bound(cluster, next)).claim.status.capacity).toEqual({ storage: '1Gi' });
    });

    it('binds a PV that is reserved by name to a claim of that name, unless that claim was bound before', async () => {
      const [fresh, used] = [claimManifest('none'), claimManifest('none')];
      const [pv, other] = [await newVolume(fresh), await newVolume(used)];
      await kube.create(claims, fresh);
      expect((await bound(cluster, fresh)).pv.metadata.uid).toBe(pv.metadata.uid);
      const metadata = { ...used.metadata, annotations: { 'pv.kubernetes.io/bind-completed': 'yes' } };
      await claimNaming(other, { metadata });
      await eventually(async () => expect(await phaseOf(claims, used)).toBe('Lost'));
    });

    it("binds a claim again whose PV has lost its claimRef, and records who wrote the claim's UID", async () => {
      const { claim, pv } = await boundClaim();
      await edit(persistentVolumes, pv, { spec: { claimRef: null } });
      await eventually(async () => {
        const { metadata, spec } = await kube.get(persistentVolumes, pv.metadata);
        const writers = metadata.managedFields.filter(({ fieldsV1 }) => fieldsV1['f:spec']?.['f:claimRef']);
        expect(spec.claimRef.uid).toBe(claim.metadata.uid);
        expect(writers).toMatchObject([{ manager: 'kube-controller-manager' }]);
      });
    });

    it("lets a claim's class and PV be filled in, and never changed", async () => {
      const claim = await kube.create(claims, claimManifest(undefined));
      for (const field of ['storageClassName', 'volumeName']) {
        await edit(claims, claim, { spec: { [field]: 'first' } });
        await expect(edit(claims, claim, { spec: { [field]: 'second' } })).rejects.toMatchObject(invalid);
      }
    });

    it("refuses the writes that would end a hold, unless they have its placeholder's UID", async () => {
      const { claim, pv, placeholder } = await heldVolume();
      const dryRun = { dryRun: true };
      const verdicts = async (writes) =>
        Promise.all(
          writes.map((write) =>
            write.then(
              () => 'allowed',
              ({ code }) => code,
            ),
          ),
        );
      const ended = (uid) => ({ metadata: { annotations: { 'stowage.dev/hold-ended': uid } } });
      const tryEdit = (patch) =>
        kube.get(persistentVolumes, pv.metadata).then((live) => edit(persistentVolumes, live, patch, dryRun));
      const tryDelete = (resource, { metadata }) =>
        kube.request({ method: 'DELETE', path: `${resourcePath(resource, metadata)}?dryRun=All` });

      const refused = [
        tryEdit(claimRefOf(claim)),
        tryEdit({ ...claimRefOf(claim), ...ended('another') }),
        tryEdit({ spec: { claimRef: null } }),
        tryEdit({ spec: { claimRef: { uid: null } } }),
        tryDelete(persistentVolumes, pv),
        tryDelete(claims, placeholder),
        tryDelete(namespaces, { metadata: { name: TRASH_NAMESPACE } }),
      ];
      expect(await verdicts(refused)).toEqual(refused.map(() => 403));
      const allowed = [
        tryEdit({ spec: { persistentVolumeReclaimPolicy: 'Retain' } }),
        tryEdit({ metadata: { finalizers: null } }),
        tryEdit({ ...claimRefOf(claim), ...ended(placeholder.metadata.uid) }),
      ];
      expect(await verdicts(allowed)).toEqual(allowed.map(() => 'allowed'));

      await edit(claims, placeholder, ended(placeholder.metadata.uid));
      await kube.delete(claims, placeholder);
      await eventually(async () => expect(await phaseOf(persistentVolumes, pv)).toBe('Released'));
      await tryDelete(persistentVolumes, pv);
      await tryEdit(claimRefOf(claim));
    });

    it("lets a placeholder's expiry be put off, and neither brought forward nor its hold erased", async () => {
      const { placeholder } = await heldVolume();
      const change = (metadata) => edit(claims, placeholder, { metadata });
      await change({ labels: { 'stowage.dev/expires-at': '3000' } });
      await expect(change({ labels: { 'stowage.dev/expires-at': '2000' } })).rejects.toMatchObject(forbidden);
      await expect(change({ labels: { 'stowage.dev/held-for': null } })).rejects.toMatchObject(forbidden);
      await expect(change({ annotations: null })).rejects.toMatchObject(forbidden);
    });

    it("lets a held PV's Retain be turned into Delete, but not together with its annotations", async () => {
      const { pv } = await heldVolume();
      const annotations = { 'pv.kubernetes.io/provisioned-by': driver.name, 'stowage.dev/held-for': 'trash' };
      await edit(persistentVolumes, pv, { metadata: { annotations } });
      const spec = { persistentVolumeReclaimPolicy: 'Delete' };
      const backup = { metadata: { annotations: { 'stowage.dev/held-for': null } }, spec };
      await expect(edit(persistentVolumes, pv, backup)).rejects.toMatchObject(forbidden);
      await edit(persistentVolumes, pv, { spec });
    });

    it('keeps the last finalizer on a held PV that was being deleted', async () => {
      const { pv, placeholder } = await heldVolume({ deleted: true });
      await expect(edit(persistentVolumes, pv, { metadata: { finalizers: null } })).rejects.toMatchObject(forbidden);
      const annotations = { 'stowage.dev/hold-ended': placeholder.metadata.uid };
      await edit(persistentVolumes, pv, { metadata: { finalizers: null, annotations } });
      await gone(cluster, persistentVolumes, pv);
    });

    it('refuses to give a covered PV under Delete to a claim of another UID', async () => {
      const { claim, pv } = await boundClaim();
      const stale = { claimRef: { uid: crypto.randomUUID() } };
      const under = (persistentVolumeReclaimPolicy, spec) =>
        edit(persistentVolumes, pv, { spec: { ...spec, persistentVolumeReclaimPolicy } }, { dryRun: true });
      await under('Delete', stale);
      await edit(persistentVolumes, pv, { metadata: { annotations: { 'stowage.dev/cover': '{}' } } });
      await expect(under('Delete', stale)).rejects.toMatchObject(forbidden);
      await under('Retain', stale);
      await under('Delete', { claimRef: { uid: null } });
      const held = { claimRef: { ...stale.claimRef, namespace: TRASH_NAMESPACE } };
      await expect(under('Delete', held)).rejects.toMatchObject(forbidden);
      await edit(persistentVolumes, pv, { metadata: { annotations: { 'stowage.dev/trashed': claim.metadata.uid } } });
      await under('Delete', held);
    });

    it('refuses an applied backup that would turn the Retain of a Released PV into Delete', async () => {
      const { claim, pv } = await boundClaim();
      await edit(persistentVolumes, pv, {
        metadata: { annotations: { 'pv.kubernetes.io/provisioned-by': driver.name } },
      });
      await kube.delete(claims, claim);
      await eventually(async () => expect(await phaseOf(persistentVolumes, pv)).toBe('Released'));
      const spec = { persistentVolumeReclaimPolicy: 'Delete' };
      await expect(edit(persistentVolumes, pv, applied({ metadata: {}, spec }, pv))).rejects.toMatchObject(forbidden);
      await edit(persistentVolumes, pv, { spec });
    });

    it("lets a guarded claim lose the trash's finalizer only once it has lost its annotation", async () => {
      const metadata = { finalizers: [HOLD, 'stowage.dev/trash'], annotations: { 'stowage.dev/guarded': 'true' } };
      const claim = await kube.create(claims, claimManifest('none', { metadata }));
      const leaving = (finalizers) => edit(claims, claim, { metadata: { finalizers } });
      await expect(leaving(null)).rejects.toMatchObject(forbidden);
      await leaving(['stowage.dev/trash']);
      await expect(leaving(null)).rejects.toMatchObject(forbidden);
      await edit(claims, claim, { metadata: { annotations: { 'stowage.dev/guarded': null } } });
      await leaving(null);
    });

    it('lets a bound claim lower its request only above its capacity, and never drop its class', async () => {
      const { claim, pv } = await boundClaim({ volumeAttributesClassName: 'gold' });
      const request = (storage) => edit(claims, claim, { spec: { resources: { requests: { storage } } } });
      await request('3Gi');
      await request('2Gi');
      await expect(request('1Gi')).rejects.toMatchObject(invalid);
      const noClass = { spec: { volumeAttributesClassName: null } };
      await expect(edit(claims, claim, noClass)).rejects.toMatchObject(invalid);
      await expect(edit(persistentVolumes, pv, noClass)).rejects.toMatchObject(invalid);
      await expect(edit(persistentVolumes, pv, { spec: { csi: { volumeHandle: 'x' } } })).rejects.toMatchObject(
        invalid,
      );
    });
  });
});

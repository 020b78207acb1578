import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { selfSignedCertificate } from '../../dev/certificate.ts';
import { controllerNamed } from '../../functions/index.ts';
import { pvSave } from '../../functions/pv-save/controller.ts';
import { CLOSED_CLASS } from '../../functions/pv-save/names.ts';
import { storageClient } from '../../functions/storage-client/controller.ts';
import { legacyClaims } from '../../functions/storage-client/objects/adopt.ts';
import { RESYNC, SKIP_OFFBOARDING, storageClients } from '../../functions/storage-client/resource.ts';
import { storageClientSettings } from '../../functions/storage-client/settings.ts';
import * as resources from '../../lib/kube/resources.ts';
import { Entries } from '../../lib/ledger/entries.ts';
import { keyOf } from '../../lib/runtime/request.ts';
import { grpcError } from '../support/driver.ts';
import { startHarness } from '../support/harness.ts';
import { unique } from '../support/scratch.ts';
import { bound, claimManifest, eventSeen, gone } from '../support/storage.ts';
import { eventually } from '../support/wait.ts';
import { workerFor } from './crashes.ts';
import * as support from './support.ts';

const { conditionOf, createClient, PASSWORD, secret, storageClass, TICKET } = support;
const { attributesClasses, claims, persistentVolumes, secrets, snapshotContents, storageClasses } = resources;
const snapshotClasses = resources.resource(
  'snapshot.storage.k8s.io/v1',
  'VolumeSnapshotClass',
  'volumesnapshotclasses',
);
const clusterRoles = resources.resource('rbac.authorization.k8s.io/v1', 'ClusterRole', 'clusterroles');
const SECRET_NAME = 'csi.storage.k8s.io/provisioner-secret-name';

const providers = [];
const NEW_ENTRY = { revision: 'r', createdAt: 0, fingerprint: '', attempts: 1 };

const { cluster, stowage } = await startHarness({
  prepare: (started) =>
    Promise.all(
      [legacyClaims, snapshotClasses, snapshotContents].map((kind) => support.installLooseDefinition(started, kind)),
    ),
  config: { concerns: { 'storage-client': 'off' } },
});

afterAll(() => {
  for (const provider of providers) provider.stop();
});

async function newProvider(objects = []) {
  const provider = await support.startProvider(objects);
  providers.push(provider);
  return provider;
}

const getClass = (name) => cluster.kube.get(storageClasses, { name });
const getSecret = (name, namespace = 'stowage-system') => cluster.kube.get(secrets, { name, namespace });
const live = (client) => cluster.live(storageClients, client);
const annotate = (client, annotations) => cluster.edit(storageClients, client, { metadata: { annotations } });
const resync = (client) => annotate(client, { [RESYNC]: unique('now') });
const statusBecomes = (client, status) =>
  eventually(async () => expect((await live(client)).status).toMatchObject(status));

const reaches = (client, type, reason) =>
  eventually(async () => {
    const current = await live(client);
    expect(conditionOf(current, type)).toMatchObject({ reason, observedGeneration: current.metadata.generation });
    return conditionOf(current, type);
  });

/** A client that has applied a Secret and a class, both called `name`, and whatever else `more(name)` gives. */
async function connected(more = (_name) => []) {
  const name = unique('fast');
  const provider = await newProvider([secret(name), storageClass(name), ...more(name)]);
  const client = await createClient(cluster, provider);
  await reaches(client, 'Ready', 'Synced');
  return { name, provider, client };
}

const newVolume = (storageClassName, csi = {}) =>
  cluster.kube.create(persistentVolumes, {
    metadata: { name: unique('pv') },
    spec: {
      storageClassName,
      capacity: { storage: '1Gi' },
      accessModes: ['ReadWriteOnce'],
      csi: { driver: 'provider.test', volumeHandle: unique('handle'), ...csi },
    },
  });

const attributes = (name, iops) => ({
  apiVersion: attributesClasses.apiVersion,
  kind: attributesClasses.kind,
  metadata: { name },
  driverName: 'provider.test',
  parameters: { iops },
});

const newLegacyClaim = (storageClient, finalizers = ['storageclaim.ocs.openshift.io']) =>
  cluster.kube.create(legacyClaims, {
    metadata: { name: unique('legacy'), finalizers },
    spec: { storageClient },
  });

const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }) => ({
  ownerReferences: [{ apiVersion, kind, name, uid, controller: true }],
});

// Not concurrent with the suite below, which turns on Stowage's own worker.
describe('a worker that the test drives', () => {
  const COUNTS = Array.from({ length: 24 }, (_, index) => index + 1);

  it.concurrent.each(COUNTS)(
    'leaves what the next run completes, if it crashes after change number %i',
    async (count) => {
      const [name, old, clientName] = [unique('fast'), unique('old'), unique('client')];
      const provider = await newProvider([secret(name), storageClass(name), secret(old), storageClass(old)]);
      const claim = await newLegacyClaim(clientName);
      const legacy = await cluster.kube.create(storageClasses, storageClass(name, { metadata: ownedBy(claim) }));
      const client = await createClient(cluster, provider, {}, clientName);
      const worker = workerFor(cluster, stowage.table, client);
      const crashAndRecover = async () => {
        const crashed = await worker.crashAfter(count);
        // The last count must lie beyond the end of every stage, or some change would go untried.
        if (count === COUNTS.length) expect(crashed).toBe(false);
        await worker.run();
      };

      await crashAndRecover();
      expect((await live(client)).status).toMatchObject({ phase: 'Connected', id: provider.consumers[0].id });
      expect((await getClass(name)).metadata).toMatchObject({ uid: legacy.metadata.uid, ...ownedBy(client) });
      expect((await cluster.live(legacyClaims, claim)).metadata.finalizers).toBeUndefined();

      provider.objects = [secret(name), storageClass(name, { parameters: { pool: 'b' } })];
      await crashAndRecover();
      expect((await getClass(name)).parameters).toEqual({ pool: 'b' });
      expect([await getClass(old), await getSecret(old)]).toEqual([undefined, undefined]);

      await cluster.kube.delete(storageClients, client);
      await crashAndRecover();
      expect([await live(client), await getClass(name), await getSecret(name)]).toEqual([
        undefined,
        undefined,
        undefined,
      ]);
      expect(provider.consumers).toEqual([]);
      expect(await new Entries(stowage.table, 'in-process').get(storageClient, client.metadata.uid)).toBeUndefined();
    },
  );

  it.concurrent.each([
    ['recovers an id that reached the ledger', 1, 'Synced'],
    ['tells the operator what to do when the id was lost', 0, 'OnboardingInterrupted'],
  ])('%s, though the provider never takes a ticket twice', async (_, changesAfterOnboarding, reason) => {
    const provider = await newProvider();
    provider.answers.OnboardConsumer = (_request, proceed) =>
      provider.consumers.length > 0 ? Promise.reject(grpcError('InvalidArgument', 'used')) : proceed();
    const client = await createClient(cluster, provider);
    const worker = workerFor(cluster, stowage.table, client);
    let left = changesAfterOnboarding;
    await worker.run(async () => {
      if (provider.consumers.length > 0 && left-- === 0) throw new Error('crashed');
    });
    await worker.run();
    await worker.run();
    const ready = conditionOf(await live(client), 'Ready');
    expect(ready.reason).toBe(reason);
    if (reason !== 'Synced') expect(ready.message).toContain(`storageconsumer-${client.metadata.uid}`);

    await cluster.edit(storageClients, client, { status: { id: provider.consumers[0].id } }, 'status');
    await worker.run();
    expect((await live(client)).status.phase).toBe('Connected');
  });

  it.concurrent('writes nothing to the cluster for an unchanged state', async () => {
    const name = unique('fast');
    const odd = {
      metadata: { labels: {}, creationTimestamp: null },
      mountOptions: [],
      parameters: { [SECRET_NAME]: name },
    };
    const data = JSON.parse('{"__proto__": "dGV4dA==", "constructor": "dGV4dA=="}');
    const provider = await newProvider([
      secret(name, { data }),
      storageClass(name, odd),
      { ...secret(name), kind: 'Pod' },
    ]);
    const worker = workerFor(cluster, stowage.table, await createClient(cluster, provider));
    await worker.run();
    expect(Object.keys((await getSecret(name)).data)).toEqual(['__proto__', 'constructor', 'key']);
    const changes = [];
    await worker.run(async (change) => changes.push(change));
    expect(changes.filter((change) => change.includes('/'))).toEqual([]);
  });

  it.concurrent('creates a Secret that the garbage collector would take, should the create outlast the client', async () => {
    const name = unique('fast');
    const client = await createClient(cluster, await newProvider([secret(name)]));
    const worker = workerFor(cluster, stowage.table, client);
    const owners = async () => (await getSecret(name)).metadata.ownerReferences.map(({ kind }) => kind);
    await worker.run((change) => change.endsWith('/secrets') && Promise.reject(new Error('crashed')));
    expect(await owners()).toEqual(['StorageClient']);
    await worker.run();
    expect(await owners()).toEqual(['StorageClient', 'Namespace']);
  });

  it.concurrent('follows the allow-list in the settings, which cannot hold RBAC', async () => {
    const name = unique('extra');
    const extra = { apiVersion: 'v1', kind: 'ConfigMap', plural: 'configmaps', namespaced: true };
    const provider = await newProvider([
      secret(name),
      { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data: { a: 'b' } },
    ]);
    const client = await createClient(cluster, provider);
    await workerFor(cluster, stowage.table, client, { allowedKinds: [], extraKinds: [extra] }).run();
    expect((await cluster.kube.get(resources.configMaps, { name, namespace: 'stowage-system' })).data).toEqual({
      a: 'b',
    });
    expect((await live(client)).status.skipped).toMatchObject([{ kind: 'Secret', reason: 'KindNotAllowed' }]);
    const extraKinds = [{ ...clusterRoles, namespaced: false }];
    expect(() => storageClientSettings.schema.parse({ extraKinds })).toThrow(/never be allowed to create RBAC/);
  });

  it.concurrent('stays for a provisioning that begins just after the guard found no user', async () => {
    const name = unique('fast');
    // Kubernetes asks no provisioner for a claim that waits for a pod, so only the ledger can show this one to be a user.
    const waiting = storageClass(name, { volumeBindingMode: 'WaitForFirstConsumer' });
    const provider = await newProvider([secret(name), waiting]);
    const client = await createClient(cluster, provider);
    const worker = workerFor(cluster, stowage.table, client);
    const claim = await cluster.kube.create(claims, claimManifest(name));
    const entries = new Entries(stowage.table, 'in-process');
    const entry = { ...NEW_ENTRY, controller: 'pv-save', object: keyOf(claims, claim), leasedUntil: Date.now() };
    await worker.run();
    await eventSeen(cluster, claim, 'WaitForFirstConsumer');
    await cluster.kube.delete(storageClients, client);
    await worker.run(
      async (change) => change.endsWith(`/storageclasses/${name}`) && entries.replace(pvSave, undefined, entry),
    );

    expect((await live(client)).status.blockedBy).toEqual([expect.stringContaining(claim.metadata.name)]);
    expect((await getClass(name)).metadata.annotations).toHaveProperty([CLOSED_CLASS]);
    expect(provider.consumers).toHaveLength(1);
    await entries.remove(entry);
    await worker.run();
    expect(await live(client)).toBeUndefined();
  });

  const unsaved = (spec) => ({
    phase: 'saving',
    driver: 'd',
    storageClassName: 'foreign',
    handle: 'h',
    lastCreateMayApplyUntil: 0,
    mayHaveHadPv: false,
    tries: 0,
    pv: { metadata: { name: 'pv' }, spec },
  });

  it.concurrent.each([
    [
      'a change to its VolumeAttributesClass',
      'modify',
      (name) => ({ modify: { target: name, uncertain: true, keys: [], partial: false } }),
    ],
    ['an unsaved PV of its VolumeAttributesClass', 'pv-save', (name) => unsaved({ volumeAttributesClassName: name })],
    [
      'an unsaved PV that refers to its Secret',
      'pv-save',
      (name) => unsaved({ csi: { nodeStageSecretRef: { name, namespace: 'stowage-system' } } }),
    ],
  ])('stays for %s, which only the ledger knows', async (_, controller, stateFor) => {
    const name = unique('fast');
    const client = await createClient(cluster, await newProvider([secret(name), attributes(name, '1')]));
    const worker = workerFor(cluster, stowage.table, client);
    const entries = new Entries(stowage.table, 'in-process');
    const object = { kind: claims.kind, namespace: 'default', name, uid: name };
    const entry = { ...NEW_ENTRY, controller, object, state: stateFor(name) };
    await worker.run();
    await entries.replace(controllerNamed(controller), undefined, entry);
    await cluster.kube.delete(storageClients, client);
    await worker.run();
    expect((await live(client))?.status.blockedBy).toEqual([expect.stringContaining(`default/${name}`)]);
    await entries.remove(entry);
    await worker.run();
    expect(await live(client)).toBeUndefined();
  });

  /** A client's Secret and class as a backup brings them back, without owners, and a new client of the same name. */
  async function restored(sentAfterwards) {
    const name = unique('fast');
    const first = await createClient(cluster, await newProvider([secret(name), storageClass(name)]));
    await workerFor(cluster, stowage.table, first).run();
    const backup = [
      [secrets, await getSecret(name)],
      [storageClasses, await getClass(name)],
    ];
    await cluster.kube.delete(storageClients, first);
    await workerFor(cluster, stowage.table, first).run();
    for (const [resource, { metadata, ...body }] of backup) {
      const { namespace, annotations } = metadata;
      await cluster.kube.create(resource, { ...body, metadata: { name, namespace, annotations } });
    }
    const client = await createClient(cluster, await newProvider(sentAfterwards(name)), {}, first.metadata.name);
    return { name, client, worker: workerFor(cluster, stowage.table, client) };
  }

  it.concurrent('takes over the restored objects of an earlier client of its name', async () => {
    const { name, client, worker } = await restored((name) => [
      secret(name, { stringData: { key: 'rotated' } }),
      storageClass(name),
    ]);
    await worker.run();
    expect(atob((await getSecret(name)).data.key)).toBe('rotated');
    expect((await getClass(name)).metadata).toMatchObject(ownedBy(client));
  });

  it.concurrent("does not delete an earlier client's Secret that its own provider never sent", async () => {
    const { name, client, worker } = await restored(() => []);
    const namespace = await cluster.kube.get(resources.namespaces, { name: 'stowage-system' });
    const anchor = { apiVersion: 'v1', kind: 'Namespace', name: 'stowage-system', uid: namespace.metadata.uid };
    await cluster.edit(secrets, await getSecret(name), { metadata: { ownerReferences: [anchor] } });
    await worker.run();
    expect((await live(client)).status.phase).toBe('Connected');
    expect(await getSecret(name)).toBeDefined();
  });

  it.concurrent('lets no StorageClaim go while a kind that it may own cannot be listed', async () => {
    const [name, clientName] = [unique('fast'), unique('client')];
    const claim = await newLegacyClaim(clientName);
    await cluster.kube.create(storageClasses, storageClass(name, { metadata: ownedBy(claim) }));
    const client = await createClient(cluster, await newProvider([storageClass(name)]), {}, clientName);
    let broken = true;
    const transport = (request) =>
      broken && request.path.includes('/storageclasses')
        ? Promise.reject(new Error('down'))
        : cluster.connection.transport(request);
    const worker = workerFor({ connection: { transport } }, stowage.table, client);
    await worker.run();
    expect((await cluster.live(legacyClaims, claim)).metadata.finalizers).toHaveLength(1);
    broken = false;
    await worker.run();
    expect((await getClass(name)).metadata).toMatchObject(ownedBy(client));
    expect((await cluster.live(legacyClaims, claim)).metadata.finalizers).toBeUndefined();
  });

  it.concurrent.each([
    ['VolumeSnapshotClasses', snapshotClasses],
    ['legacy claims', legacyClaims],
  ])('keeps Secrets current, and deletes nothing, while %s cannot be listed', async (_, { plural }) => {
    const name = unique('fast');
    const provider = await newProvider([secret(name), storageClass(name)]);
    const client = await createClient(cluster, provider);
    let broken = false;
    const transport = (request) =>
      broken && request.path.includes(`/${plural}`)
        ? Promise.reject(new Error('the conversion webhook is down'))
        : cluster.connection.transport(request);
    const worker = workerFor({ connection: { transport } }, stowage.table, client);
    await worker.run();
    provider.objects = [secret(name, { stringData: { key: 'rotated' } })];
    broken = true;
    await worker.run();
    expect(atob((await getSecret(name)).data.key)).toBe('rotated');
    expect(await getClass(name)).toBeDefined();
    expect(conditionOf(await live(client), 'Ready')).toMatchObject({
      status: 'False',
      message: expect.stringContaining('the conversion webhook is down'),
    });
    broken = false;
    await worker.run();
    expect(await getClass(name)).toBeUndefined();
  });

  it.concurrent('reads its ticket from a Secret that also holds binary data', async () => {
    const ref = { name: unique('ticket'), namespace: 'stowage-system' };
    await cluster.kube.create(secrets, { metadata: ref, data: { ticket: btoa(TICKET), keystore: '//5B' } });
    const client = await createClient(cluster, await newProvider(), { onboardingTicketSecretRef: ref });
    await workerFor(cluster, stowage.table, client).run();
    expect((await live(client)).status.phase).toBe('Connected');
  });

  it.concurrent('adopts from a legacy claim whose finalizer was removed by hand', async () => {
    const [name, clientName, namespace] = [unique('fast'), unique('client'), await cluster.namespace()];
    const claim = await newLegacyClaim(clientName, []);
    await cluster.kube.create(secrets, secret(name, { metadata: { namespace, ...ownedBy(claim) } }));
    const client = await createClient(cluster, await newProvider(), {}, clientName);
    await workerFor(cluster, stowage.table, client).run();
    const { ownerReferences } = (await getSecret(name, namespace)).metadata;
    expect(ownerReferences.map(({ kind }) => kind)).toEqual(['StorageClient', 'Namespace']);
  });
});

describe.concurrent('a StorageClient', () => {
  beforeAll(async () => {
    await stowage.kill();
    await stowage.start({});
  });

  it("onboards, and applies the provider's objects with its own namespace filled in", async () => {
    const [name, namespace] = [unique('fast'), await cluster.namespace()];
    const parameters = { [SECRET_NAME]: name, 'csi.storage.k8s.io/node-stage-secret-name': name };
    const provider = await newProvider([
      storageClass(name, { parameters: { ...parameters, [`${SECRET_NAME}space`]: 'kube-system' } }),
      secret(name, { metadata: { namespace: 'kube-system' } }),
    ]);
    provider.answers.GetDesiredClientState = (_request, proceed) => ({ ...proceed(), maintenanceMode: true });
    await cluster.kube.create(secrets, {
      metadata: { name: 'ticket', namespace },
      stringData: { ticket: `${TICKET}\r\n` },
    });
    const client = await createClient(cluster, provider, { namespace, onboardingTicketSecretRef: { name: 'ticket' } });
    await reaches(client, 'Ready', 'Synced');

    expect(provider.consumers).toMatchObject([{ ticket: TICKET, clientID: client.metadata.uid }]);
    expect((await live(client)).status).toMatchObject({
      phase: 'Connected',
      id: provider.consumers[0].id,
      inMaintenanceMode: true,
      applied: [
        { kind: 'Secret', namespace, name },
        { kind: 'StorageClass', name },
      ],
    });
    expect((await getClass(name)).parameters).toEqual({
      ...parameters,
      [`${SECRET_NAME}space`]: namespace,
      'csi.storage.k8s.io/node-stage-secret-namespace': namespace,
    });
    expect(atob((await getSecret(name, namespace)).data.key)).toBe(PASSWORD);
    expect(await getSecret(name, 'kube-system')).toBeUndefined();
  });

  it("changes labels in place, removes withdrawn ones and keeps others'", async () => {
    const { name, provider, client } = await connected();
    const before = await cluster.edit(storageClasses, await getClass(name), { metadata: { labels: { mine: 'x' } } });
    for (const labels of [{ a: '1', b: '1' }, { a: '2' }]) {
      provider.objects[1] = storageClass(name, { metadata: { labels, annotations: labels } });
      await resync(client);
      await eventually(async () => expect((await getClass(name)).metadata.labels).toEqual({ ...labels, mine: 'x' }));
    }
    const { uid, annotations } = (await getClass(name)).metadata;
    expect([uid, annotations.a, annotations.b]).toEqual([before.metadata.uid, '2', undefined]);
  });

  it.each([{ parameters: { pool: 'b' } }, { volumeBindingMode: 'WaitForFirstConsumer' }])(
    'replaces a class for %j',
    async (fields) => {
      const { name, provider, client } = await connected();
      const before = await cluster.edit(storageClasses, await getClass(name), { metadata: { labels: { mine: 'x' } } });
      provider.objects[1] = storageClass(name, fields);
      await resync(client);
      await eventually(async () =>
        expect(await getClass(name)).toMatchObject({ ...fields, metadata: { labels: { mine: 'x' } } }),
      );
      expect((await getClass(name)).metadata.uid).not.toBe(before.metadata.uid);
    },
  );

  it('keeps a class whose replacement the API server would refuse', async () => {
    const { name, provider, client } = await connected();
    const before = await getClass(name);
    provider.objects[1] = storageClass(name, { reclaimPolicy: 'Shred' });
    await resync(client);
    expect((await reaches(client, 'Ready', 'ApplyFailed')).message).toContain('reclaimPolicy');
    expect(await getClass(name)).toEqual(before);
  });

  it('replaces a VolumeAttributesClass only once no volume has it and no claim asks for it', async () => {
    const { name, provider, client } = await connected((name) => [attributes(name, '1')]);
    const volume = await newVolume(name);
    await cluster.edit(persistentVolumes, volume, { spec: { volumeAttributesClassName: name } });
    provider.objects[2] = attributes(name, '2');
    await resync(client);
    await statusBecomes(client, { skipped: [{ name, reason: 'InUse' }] });
    const manifest = claimManifest('missing');
    const claim = await cluster.kube.create(claims, {
      ...manifest,
      spec: { ...manifest.spec, volumeAttributesClassName: name },
    });
    await cluster.forceDelete(persistentVolumes, volume);
    await resync(client);
    const message = `it cannot change while used by PersistentVolumeClaim default/${claim.metadata.name}`;
    await statusBecomes(client, { skipped: [{ name, reason: 'InUse', message }] });
    await cluster.kube.delete(claims, claim);
    await gone(cluster, claims, claim);
    await resync(client);
    await eventually(async () =>
      expect((await cluster.kube.get(attributesClasses, { name })).parameters.iops).toBe('2'),
    );
  });

  it('removes what is withdrawn, but a Secret only when no volume refers to it', async () => {
    const { name, provider, client } = await connected((name) => [secret(`${name}-idle`)]);
    const volume = await newVolume(name, { nodeStageSecretRef: { name, namespace: 'stowage-system' } });
    provider.objects = [];
    await resync(client);
    await statusBecomes(client, { retained: [{ name, reason: 'InUse' }], guardedClasses: [`StorageClass/${name}`] });
    expect([await getClass(name), await getSecret(`${name}-idle`)]).toEqual([undefined, undefined]);
    expect(await getSecret(name)).toBeDefined();

    await cluster.forceDelete(persistentVolumes, volume);
    await resync(client);
    await eventually(async () => expect(await getSecret(name)).toBeUndefined());
  });

  it('leaves foreign objects alone, skips what is not allowed, and applies the rest', async () => {
    const foreign = await cluster.kube.create(storageClasses, storageClass(unique('foreign')));
    const neighbour = await connected();
    const { name, client } = await connected((name) => [
      storageClass(foreign.metadata.name, { parameters: { pool: 'b' } }),
      secret(neighbour.name, { stringData: { key: 'other' } }),
      { apiVersion: clusterRoles.apiVersion, kind: 'ClusterRole', metadata: { name }, rules: [] },
      secret(`${name}-token`, { type: 'kubernetes.io/service-account-token' }),
    ]);
    const { skipped } = (await live(client)).status;
    expect(Object.fromEntries(skipped.map((remark) => [remark.name, remark.reason]))).toEqual({
      [foreign.metadata.name]: 'NotOwned',
      [neighbour.name]: 'NotOwned',
      [name]: 'KindNotAllowed',
      [`${name}-token`]: 'TypeNotAllowed',
    });
    expect(await getClass(name)).toBeDefined();
    expect(await cluster.kube.get(clusterRoles, { name })).toBeUndefined();

    await cluster.kube.delete(storageClients, client);
    await gone(cluster, storageClients, client);
    expect(await cluster.live(storageClasses, foreign)).toEqual(foreign);
    expect(atob((await getSecret(neighbour.name)).data.key)).toBe(PASSWORD);
  });

  it("adopts its legacy claim's objects, wherever they are, and no other claim's", async () => {
    const [name, clientName, namespace] = [unique('fast'), unique('client'), await cluster.namespace()];
    const [claim, other] = [await newLegacyClaim(clientName), await newLegacyClaim('another')];
    const adopted = await cluster.kube.create(storageClasses, storageClass(name, { metadata: ownedBy(claim) }));
    const left = await cluster.kube.create(storageClasses, storageClass(`${name}-b`, { metadata: ownedBy(other) }));
    await cluster.kube.create(secrets, secret(name, { metadata: { namespace, ...ownedBy(claim) } }));
    const client = await createClient(cluster, await newProvider([storageClass(name)]), {}, clientName);
    await statusBecomes(client, { retained: [{ namespace, name, reason: 'Adopted' }] });

    expect((await getClass(name)).metadata).toMatchObject({ uid: adopted.metadata.uid, ...ownedBy(client) });
    expect((await cluster.live(legacyClaims, claim)).metadata.finalizers).toBeUndefined();
    expect([await cluster.live(storageClasses, left), await cluster.live(legacyClaims, other)]).toEqual([left, other]);
    await cluster.kube.delete(storageClients, client);
    await gone(cluster, storageClients, client);
    expect(await getSecret(name, namespace)).toBeUndefined();
  });

  it('stays while a PV or a snapshot uses its classes, even withdrawn ones, and then cleans up', async () => {
    const { name, provider, client } = await connected((name) => [
      storageClass(`${name}-old`),
      {
        apiVersion: snapshotClasses.apiVersion,
        kind: snapshotClasses.kind,
        metadata: { name },
        driver: 'provider.test',
      },
    ]);
    const volume = await newVolume(`${name}-old`);
    const content = await cluster.kube.create(snapshotContents, {
      metadata: { name },
      spec: { volumeSnapshotClassName: name },
    });
    provider.objects.splice(2, 1);
    await resync(client);
    await eventually(async () => expect(await getClass(`${name}-old`)).toBeUndefined());

    await cluster.kube.delete(storageClients, client);
    const blockedBy = [`PersistentVolume ${volume.metadata.name}`, `VolumeSnapshotContent ${name}`];
    await statusBecomes(client, { phase: 'Offboarding', blockedBy });
    await cluster.kube.delete(snapshotContents, content);
    await statusBecomes(client, { blockedBy: blockedBy.slice(0, 1) });
    expect(provider.consumers).toHaveLength(1);

    await cluster.kube.delete(persistentVolumes, volume);
    await gone(cluster, storageClients, client);
    expect(provider.consumers).toEqual([]);
    const remains = [await getClass(name), await getSecret(name), await cluster.kube.get(snapshotClasses, { name })];
    expect(remains).toEqual([undefined, undefined, undefined]);
  });

  it('stays while a stock provisioner may be making a volume of its class', async () => {
    const { name, client } = await connected();
    const claim = await cluster.kube.create(claims, claimManifest(name));
    await eventSeen(cluster, claim, 'ExternalProvisioning');
    await cluster.kube.delete(storageClients, client);
    await statusBecomes(client, { blockedBy: [`PersistentVolumeClaim default/${claim.metadata.name}`] });
    expect(await getSecret(name)).toBeDefined();
    await cluster.kube.delete(claims, claim);
    await gone(cluster, storageClients, client);
  });

  it('keeps its Secrets for their volumes through a foreground deletion', async () => {
    const { name, client } = await connected();
    const [volume, before] = [await newVolume(name), await getSecret(name)];
    const path = resources.resourcePath(storageClients, client.metadata);
    await cluster.kube.request({ method: 'DELETE', path, body: { propagationPolicy: 'Foreground' } });
    // The garbage collector looks for new kinds every 30 s.
    await eventually(
      async () => expect((await live(client)).metadata.finalizers).not.toContain('foregroundDeletion'),
      90_000,
    );
    await reaches(client, 'DeletionBlocked', 'InUse');
    expect((await getSecret(name)).metadata.uid).toBe(before.metadata.uid);
    await cluster.kube.delete(persistentVolumes, volume);
    await gone(cluster, storageClients, client);
    expect(await getSecret(name)).toBeUndefined();
  });

  it('serves a claim from the example, and stays for its unsaved PV', async () => {
    const example = join(stowage.stateDir, 'storage-client.yaml');
    await cluster.kubectl('apply', '-f', example);
    const client = await cluster.kube.get(storageClients, { name: 'example' });
    expect(readFileSync(example, 'utf8')).toContain(client.spec.caBundle);
    await reaches(client, 'Ready', 'Synced');
    const allow = await cluster.refuseVolumes('provider-standard');
    const claim = await cluster.kube.create(claims, claimManifest('provider-standard'));
    await eventually(async () => expect((await stowage.entries('pv-save')).some(({ state }) => state)).toBe(true));
    await cluster.kube.delete(storageClients, client);
    await statusBecomes(client, {
      blockedBy: [`the provisioning of PersistentVolumeClaim default/${claim.metadata.name}`],
    });
    await allow();
    await bound(cluster, claim, 90_000);
    await cluster.kube.delete(claims, claim);
    await gone(cluster, storageClients, client);
  });

  const wrongCertificate = async ({ client }) => {
    const caBundle = btoa((await selfSignedCertificate('127.0.0.1')).cert);
    await cluster.edit(storageClients, client, { spec: { caBundle } });
  };
  const quoteSecrets = () => Promise.reject(grpcError('Internal', `${TICKET}, ${PASSWORD} and ${btoa(PASSWORD)}`));
  const sends = (objects) => (given) => Object.assign(given.provider, { objects: objects(given.name) });

  it.each([
    ['CertificateNotTrusted', /certificate/, wrongCertificate],
    [
      'InvalidCABundle',
      /PEM/,
      ({ client }) => cluster.edit(storageClients, client, { spec: { caBundle: btoa('no') } }),
    ],
    ['ProviderUnreachable', /ECONNREFUSED/, ({ provider }) => provider.stop()],
    [
      'ProviderError',
      /\[redacted\]/,
      ({ provider }) => Object.assign(provider.answers, { GetDesiredClientState: quoteSecrets }),
    ],
    ['MalformedState', /malformed JSON/, sends(() => [Buffer.from(`{"stringData": ${PASSWORD}`)])],
    ['TooManyObjects', /limit is 500/, sends(() => Array(501).fill({}))],
    [
      'ApplyFailed',
      /422 Invalid/,
      sends((name) => [
        storageClass(name),
        secret(name, { type: 'kubernetes.io/dockerconfigjson', stringData: { '.dockerconfigjson': PASSWORD } }),
      ]),
    ],
  ])('reports %s, and deletes nothing', async (reason, message, breakIt) => {
    const given = await connected();
    const before = [await getClass(given.name), await getSecret(given.name)];
    await breakIt(given);
    await resync(given.client);
    expect(await reaches(given.client, 'Ready', reason)).toMatchObject({
      status: 'False',
      message: expect.stringMatching(message),
    });
    await eventSeen(cluster, given.client, reason);
    expect([await getClass(given.name), await getSecret(given.name)]).toEqual(before);
  });

  it('reports a used ticket, and onboards with a new one', async () => {
    const { provider } = await connected();
    provider.answers.OnboardConsumer = ({ onboardingTicket }, proceed) =>
      onboardingTicket === TICKET ? Promise.reject(grpcError('InvalidArgument', `${TICKET} is used`)) : proceed();
    const client = await createClient(cluster, provider);
    await annotate(client, { 'kubectl.kubernetes.io/last-applied-configuration': JSON.stringify(client) });
    expect((await reaches(client, 'Ready', 'TicketRejected')).message).toContain('[redacted] is used');
    await cluster.edit(storageClients, client, { spec: { onboardingTicket: `${TICKET}-2` } });
    await reaches(client, 'Ready', 'Synced');
  });

  it('keeps its objects while it cannot offboard, until told to skip that', async () => {
    const { name, provider, client } = await connected();
    provider.stop();
    await cluster.kube.delete(storageClients, client);
    expect((await reaches(client, 'DeletionBlocked', 'OffboardingFailed')).message).toContain(SKIP_OFFBOARDING);
    expect([await getClass(name), await getSecret(name)]).not.toContain(undefined);
    await annotate(client, { [SKIP_OFFBOARDING]: 'true' });
    await gone(cluster, storageClients, client);
  });

  it.each([
    [{ storageProviderEndpoint: 'https://example.com' }, /must be host:port/],
    [{ storageProviderEndpoint: 'example.com:99999' }, /must be host:port/],
    [{ onboardingTicket: undefined }, /exactly one of/],
  ])('refuses the spec %j', async (spec, message) => {
    await expect(createClient(cluster, { endpoint: '127.0.0.1:1' }, spec)).rejects.toThrow(message);
  });
});

it('has shown the ticket and the Secret values nowhere', async () => {
  const statuses = (await cluster.kube.list(storageClients)).map(({ status }) => status);
  const classes = await cluster.kube.list(storageClasses);
  const shown = JSON.stringify([
    stowage.output(),
    await stowage.ledgerItems(),
    await cluster.kube.list(resources.events),
    statuses,
    classes,
  ]);
  expect(shown).toContain('[redacted]');
  for (const value of [TICKET, PASSWORD, btoa(PASSWORD)]) expect(shown).not.toContain(value);
});

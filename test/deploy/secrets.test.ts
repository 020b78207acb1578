import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { parse, stringify } from 'yaml';
import { driverSecrets } from '../../cli/commands/doctor/secrets.ts';
import { listKinds } from '../../functions/quota/recount/list-kinds.ts';
import { legacyClaims } from '../../functions/storage-client/objects/adopt.ts';
import { storageClients } from '../../functions/storage-client/resource.ts';
import { systemClock } from '../../lib/clock.ts';
import { Kube } from '../../lib/kube/client.ts';
import { credentialsOf, loadKubeconfig } from '../../lib/kube/kubeconfig.ts';
import * as kinds from '../../lib/kube/resources.ts';
import { Connection } from '../../lib/kube/transport.ts';
import { packageFile } from '../../lib/package-file.ts';
import { workerFor } from '../storage-client/crashes.ts';
import * as provided from '../storage-client/support.ts';
import { startCluster } from '../support/cluster.ts';
import { ledgerInMemory } from '../support/in-process.ts';
import { createClass } from '../support/storage.ts';
import { haveTools } from '../support/tools.ts';
import { eventually } from '../support/wait.ts';
import { CHART, helm, manifestsIn } from './support/helm.ts';

const { secrets, storageClasses, validatingWebhooks } = kinds;
const { conditionOf, createClient, secret, storageClass } = provided;
const resourceQuotas = kinds.resource('v1', 'ResourceQuota', 'resourcequotas');
const SYSTEM = 'stowage-system';
const EXAMPLE = parse(readFileSync(packageFile('deploy/stowage.example.yaml'), 'utf8'));
const CLIENTS_ON = { concerns: { 'storage-client': 'on' } };
const CSI = { drivers: { 'csi.test': { endpoint: 'driver:1' } } };
/** Its chart has a ServiceAccount for each function. */
const NOT_EKS = { clusters: { main: { kubeconfigSecret: 'main' } } };

let cluster = null;
const connections = [];

beforeAll(async () => {
  if (!haveTools) return;
  cluster = await startCluster({ builtins: true });
  await cluster.kubectl('apply', '--server-side', '-f', join(CHART, 'crds'));
  await provided.installLooseDefinition(cluster, legacyClaims);
  for (const name of [SYSTEM, 'tenant', 'storage']) {
    await cluster.kube.create(kinds.namespaces, { metadata: { name } });
    await cluster.kube.create(secrets, { metadata: { name: 'private', namespace: name } });
  }
});

afterAll(async () => {
  for (const connection of connections) connection.close();
  await cluster?.stop();
});

const runHelm = (args, settings, values) =>
  helm([...args, 'stowage', CHART], stringify({ ...EXAMPLE, ...settings }), { kubeconfig: cluster.kubeconfig, values });

/** The cluster as a subject of a binding has it. */
function connectAs({ kind, namespace, name }) {
  const admin = credentialsOf(loadKubeconfig({ file: cluster.kubeconfig }));
  const headers =
    kind === 'Group'
      ? { 'Impersonate-User': 'a-role', 'Impersonate-Group': name }
      : { 'Impersonate-User': `system:serviceaccount:${namespace}:${name}` };
  const connection = new Connection({
    server: admin.server,
    options: () => admin.options().then((own) => ({ ...own, headers: { ...own.headers, ...headers } })),
  });
  connections.push(connection);
  return { name, connection, kube: new Kube(connection.transport) };
}
const asFunction = (name) => connectAs({ kind: 'Group', name: `stowage:${name}` });

/** Installs the example with these changes, and returns every subject that the chart binds. */
async function install(settings = {}, values = {}) {
  const release = await runHelm(['upgrade', '--install', '--output=json'], settings, values);
  const subjects = manifestsIn(JSON.parse(release).manifest).all.flatMap(({ subjects = [] }) => subjects);
  return [...new Map(subjects.map((subject) => [subject.name, subject])).values()].map(connectAs);
}

/** Each request about Secrets, in the whole cluster and in each namespace. A write is a dry run. */
const REQUESTS = ['', SYSTEM, 'tenant', 'storage'].flatMap((namespace) => {
  const all = kinds.resourcePath(secrets, { namespace });
  const one = `${all}/private?dryRun=All`;
  const inNamespace = {
    get: { method: 'GET', path: `${all}/private` },
    create: { method: 'POST', path: `${all}?dryRun=All`, body: { metadata: { name: 'new' } } },
    update: { method: 'PUT', path: one, body: { metadata: { name: 'private' } } },
    patch: { method: 'PATCH', path: one, body: {}, contentType: 'application/merge-patch+json' },
    delete: { method: 'DELETE', path: one },
    deletecollection: { method: 'DELETE', path: `${all}?dryRun=All` },
  };
  return Object.entries({
    list: { method: 'GET', path: all },
    watch: { method: 'GET', path: `${all}?watch=true&timeoutSeconds=1` },
    ...(namespace && inNamespace),
  }).map(([verb, request]) => ({ label: `${verb} in ${namespace || 'the cluster'}`, request }));
});

/** What the API server does not forbid, by identity. */
async function allowed(identities) {
  const found = {};
  for (const { name, connection } of identities) {
    const answers = await Promise.all(REQUESTS.map(({ request }) => connection.transport(request)));
    const labels = REQUESTS.filter((_, index) => answers[index].status !== 403).map(({ label }) => label);
    if (labels.length > 0) found[name] = labels;
  }
  return found;
}
const expectAllowed = (identities, expected) =>
  eventually(async () => expect(await allowed(identities)).toEqual(expected));
const managing = (namespace) => ['list', 'get', 'create', 'patch', 'delete'].map((verb) => `${verb} in ${namespace}`);

describe.runIf(haveTools)("Secrets, to the chart's identities", () => {
  it.each([
    ["the example's settings", {}, {}],
    [
      'builtins: off, and a bridge that issues its certificate',
      { ...NOT_EKS, builtins: 'off' },
      { 'certificate.source': 'bridge' },
    ],
    ['native EBS, whatever namespaces are named for drivers', {}, { 'rbac.secretNamespaces.drivers': '{*}' }],
    ['a CSI driver for which no namespace is named', CSI, {}],
  ])('are all forbidden under %s', async (_, settings, values) => {
    const identities = await install(settings, values);
    expect(identities.map(({ name }) => name)).toEqual(expect.arrayContaining(['stowage:pv-save', 'stowage-bridge']));
    // A denial would prove nothing of an identity that has no rights at all.
    for (const { kube } of identities)
      await eventually(() => kube.get(kinds.namespaces, { name: 'kube-system' }).catch(() => kube.list(kinds.claims)));
    await expectAllowed(identities, {});
  });

  it("are all forbidden to the audit's role", async () => {
    await cluster.kubectl('apply', '-f', packageFile('examples/audit-role.yaml'));
    await cluster.kubectl('create', 'clusterrolebinding', 'audit', '--clusterrole=stowage-audit', '--group=auditors');
    const auditor = connectAs({ kind: 'Group', name: 'auditors' });
    await eventually(() => auditor.kube.list(kinds.claims));
    expect(await allowed([auditor])).toEqual({});
  });

  it.each([
    ['{tenant}', ['get in tenant'], 'ok', 'fault'],
    ['{*}', [SYSTEM, 'tenant', 'storage'].map((namespace) => `get in ${namespace}`), 'ok', 'ok'],
  ])('can be read by name for a CSI driver in %s', async (namespaces, reads, ...diagnoses) => {
    const identities = await install(CSI, { 'rbac.secretNamespaces.drivers': namespaces });
    await expectAllowed(identities, { 'stowage:pv-save': reads, 'stowage:modify': reads });
    const results = ['tenant', 'storage'].map(async (namespace) => {
      const name = `${namespace}.test`;
      await createClass(cluster, { name }, { parameters: { 'csi.storage.k8s.io/secret-namespace': namespace } });
      return (await driverSecrets(cluster.kube, name)).result;
    });
    expect(await Promise.all(results)).toEqual(diagnoses);
  });

  it('cannot be counted by default, and the quota says what to set', async () => {
    const quota = { hard: new Map([['secrets', 1]]), resources: ['secrets'], namespaces: ['tenant'] };
    const request = { namespaces: ['tenant'], project: () => 1 };
    expect(await listKinds({ ...asFunction('quota'), clock: systemClock }, quota, request)).toMatchObject({
      unlisted: ['secrets'],
      problems: ["secrets cannot be counted: add secrets to the chart's quota.countedKinds"],
    });
  });

  it('cannot be sent elsewhere through the quota webhook', async () => {
    const { kube } = asFunction('quota');
    const configuration = await kube.get(validatingWebhooks, { name: 'stowage-quota' });
    const [main] = configuration.webhooks;
    const add = (clientConfig) =>
      kube.patch(
        validatingWebhooks,
        configuration,
        { webhooks: [main, { ...main, name: 'a.b.c', clientConfig }] },
        { dryRun: true },
      );
    for (const elsewhere of [
      { url: 'https://127.0.0.1:1' },
      { service: { namespace: 'tenant', name: 'stowage-bridge' } },
    ])
      await eventually(() => expect(add(elsewhere)).rejects.toThrow(/only to the Service stowage-bridge/));
    await add(main.clientConfig);
  });

  it("are storage-client's in its own namespace, but for those that lead further", async () => {
    const identities = await install({ ...NOT_EKS, ...CLIENTS_ON }, { 'certificate.source': 'helm' });
    const names = ['stowage:storage-client', 'stowage-storage-client'];
    await expectAllowed(identities, Object.fromEntries(names.map((name) => [name, managing(SYSTEM)])));

    const annotations = { 'kubernetes.io/service-account.name': 'stowage-pv-save' };
    const token = {
      type: 'kubernetes.io/service-account-token',
      metadata: { namespace: SYSTEM, name: 'a', annotations },
    };
    const guarded = (await cluster.kube.list(secrets, { namespace: SYSTEM })).filter(({ type }) => type !== 'Opaque');
    expect(new Set(guarded.map(({ type }) => type))).toEqual(new Set(['helm.sh/release.v1', 'kubernetes.io/tls']));
    const refusal = /may not write a token/;
    for (const { kube } of identities.filter(({ name }) => names.includes(name))) {
      await eventually(() => expect(kube.create(secrets, token, { dryRun: true })).rejects.toThrow(refusal));
      for (const each of guarded) {
        await expect(kube.patch(secrets, each, { data: { a: '' } })).rejects.toThrow(refusal);
        await expect(kube.delete(secrets, each)).rejects.toThrow(refusal);
      }
    }
  });
});

describe.runIf(haveTools)("a StorageClient under the chart's role", () => {
  const table = ledgerInMemory();
  const grant = async (...namespaces) => {
    await install(CLIENTS_ON, { 'rbac.secretNamespaces.storageClient': `{${namespaces}}` });
    const expected = { 'stowage:storage-client': namespaces.flatMap(managing) };
    await expectAllowed([asFunction('storage-client')], expected);
  };
  async function clientOf(objects, spec = {}, name = undefined) {
    const provider = await provided.startProvider(objects);
    onTestFinished(provider.stop);
    const client = await createClient(cluster, provider, spec, name);
    const { run } = workerFor(asFunction('storage-client'), table, client);
    const sync = () => run().then(() => cluster.live(storageClients, client));
    const remove = () => cluster.kube.delete(storageClients, client).then(sync);
    return { provider, sync, remove, ready: async () => conditionOf(await sync(), 'Ready') };
  }
  const notAllowed = (namespace) => ({
    reason: 'NamespaceNotAllowed',
    message: expect.stringContaining(`add ${namespace} to the chart's rbac.secretNamespaces.storageClient`),
  });

  it('keeps its ticket in a namespace that is not granted, and can be deleted', async () => {
    await grant(SYSTEM);
    const { provider, ready, remove } = await clientOf([secret('key')], { namespace: 'storage' });
    expect(await ready()).toMatchObject(notAllowed('storage'));
    expect(provider.consumers).toEqual([]);
    expect(await remove()).toBeUndefined();
  });

  it('takes over from a legacy claim only with its Secrets, and does not leave them behind', async () => {
    const spec = { storageClient: 'heir' };
    const claim = await cluster.kube.create(legacyClaims, {
      metadata: { name: 'old', finalizers: ['storageclaim.ocs.openshift.io'] },
      spec,
    });
    const ownerReferences = [{ apiVersion: claim.apiVersion, kind: claim.kind, name: 'old', uid: claim.metadata.uid }];
    const parameters = { 'csi.storage.k8s.io/provisioner-secret-namespace': 'storage' };
    await cluster.kube.create(storageClasses, storageClass('old', { metadata: { ownerReferences }, parameters }));
    const key = await cluster.kube.create(
      secrets,
      secret('old', { metadata: { namespace: 'storage', ownerReferences } }),
    );
    const { provider, ready, sync, remove } = await clientOf([secret('new')], {}, 'heir');
    expect(await ready()).toMatchObject(notAllowed('storage'));
    expect((await cluster.live(legacyClaims, claim)).metadata.finalizers).toHaveLength(1);

    await grant(SYSTEM, 'storage');
    expect(await ready()).toMatchObject({ status: 'True' });
    expect((await cluster.live(secrets, key)).metadata.ownerReferences[0].name).toBe('heir');
    expect((await cluster.live(legacyClaims, claim)).metadata.finalizers).toBeUndefined();

    await expect(runHelm(['upgrade', '--dry-run=server', '--reset-values'], CLIENTS_ON)).rejects.toThrow(
      'Set rbac.secretNamespaces.storageClient to ["stowage-system","storage"]',
    );
    await grant(SYSTEM);
    expect(conditionOf(await remove(), 'Ready')).toMatchObject(notAllowed('storage'));
    expect(provider.consumers).toHaveLength(1);
    await grant(SYSTEM, 'storage');
    expect(await sync()).toBeUndefined();
    expect(await cluster.live(secrets, key)).toBeUndefined();
  });
});

describe.runIf(haveTools)('a default that would withhold what the cluster needs', () => {
  const render = (settings, values) => runHelm(['template', '--dry-run=server'], settings, values);

  it('stops Helm, until each choice is made', async () => {
    await createClient(cluster, { endpoint: 'provider:1' }, {}, 'ceph');
    await createClass(cluster, { name: 'csi.test' }, { parameters: { csiProvisionerSecretNamespace: 'storage' } });
    const hard = { secrets: '5', 'count/jobs.batch': '1', 'count/pods': '1', 'count/widgets.example.com': '1' };
    await cluster.kube.create(resourceQuotas, { metadata: { name: 'team', namespace: 'default' }, spec: { hard } });
    const settings = { ...CSI, builtins: 'off' };
    const { stderr } = await render(settings).catch((error) => error);
    expect(stderr).toMatch(/has the StorageClient ceph.*concerns: { storage-client: on }/);
    expect(stderr).toContain('Set rbac.secretNamespaces.drivers to ["storage"]');
    expect(stderr).toMatch(
      /Quotas limit widgets.example.com, secrets, .*quota.countedKinds to \["configmaps",.*"secrets"\]/,
    );
    const values = { 'rbac.secretNamespaces.drivers': '{storage}', 'quota.countedKinds': '{configmaps}' };
    await render({ ...settings, concerns: { 'storage-client': 'off' } }, values);
  });

  it("stops Helm, and has doctor name it, where only a PV still names a driver's Secret", async () => {
    const driver = 'classless.test';
    const named = (use, namespace) => ({ [`volume.kubernetes.io/${use}-secret-namespace`]: namespace });
    const annotations = { ...named('provisioner-deletion', 'storage'), ...named('controller-modify', 'tenant') };
    const csi = { driver, volumeHandle: '1', controllerExpandSecretRef: { name: 'a', namespace: 'default' } };
    const spec = { capacity: { storage: '1' }, accessModes: ['ReadWriteOnce'], csi };
    await cluster.kube.create(kinds.persistentVolumes, { metadata: { name: 'older', annotations }, spec });
    const settings = { drivers: { [driver]: { endpoint: 'driver:1' } }, concerns: { 'storage-client': 'off' } };
    await expect(render(settings)).rejects.toThrow(/PersistentVolume older names.*\["storage","tenant","default"\]/);
    expect(await driverSecrets(cluster.kube, driver)).toMatchObject({
      result: 'fault',
      detail: 'Stowage may not read the Secrets of older in default, storage, tenant',
    });
  });

  it('stops Helm before it changes a role, where a namespace is misspelt', async () => {
    const drivers = { 'csi.test': { endpoint: 'driver:1', sidecars: { namespace: 'kube-sytem' } } };
    const values = { 'rbac.secretNamespaces.drivers': '{strage}', 'rbac.secretNamespaces.storageClient': '{cpeh}' };
    const { stderr } = await render({ drivers, ...CLIENTS_ON }, values).catch((error) => error);
    expect(stderr).toContain('drivers.csi.test.sidecars in the settings names the namespace kube-sytem');
    expect(stderr).toContain('rbac.secretNamespaces.drivers names the namespace strage');
    expect(stderr).toContain('rbac.secretNamespaces.storageClient names the namespace cpeh');
  });

  it.each([
    [{ 'storage-client': 'of' }, 'concerns.storage-client: expected on or off'],
    [{ 'storage-client': null }, 'concerns.storage-client: expected on or off'],
    [{ qouta: 'off' }, 'qouta is not one of'],
  ])('stops Helm, which would grant rights for the concerns %j', async (concerns, message) => {
    await expect(render({ concerns })).rejects.toThrow(message);
  });
});

import { rmSync } from 'node:fs';
import { afterAll, afterEach, beforeAll, describe, expect, it } from 'vitest';
import { freePort } from '../../dev/ports.ts';
import { sharedQuotas } from '../../functions/quota/quota.ts';
import * as kinds from '../../lib/kube/resources.ts';
import { mutatingWebhooks, validatingWebhooks } from '../../lib/kube/resources.ts';
import { packageFile } from '../../lib/package-file.ts';
import { CHART, helm } from '../deploy/support/helm.ts';
import { storeQuota } from '../quota/support.ts';
import { startCluster } from '../support/cluster.ts';
import { grpcError, startDriver } from '../support/driver.ts';
import { startProxy } from '../support/proxy.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { bound, claimManifest, createClaim, createClass, gone } from '../support/storage.ts';
import { startStowage } from '../support/stowage.ts';
import { haveTools } from '../support/tools.ts';
import { eventually } from '../support/wait.ts';
import { runStowage } from './run.ts';

const { claims, configMaps, namespaces, persistentVolumes, secrets, storageClasses } = kinds;
const definitions = kinds.resource('apiextensions.k8s.io/v1', 'CustomResourceDefinition', 'customresourcedefinitions');
const DEFAULT_CLASS = 'storageclass.kubernetes.io/is-default-class';
const SYSTEM = 'stowage-system';
const CONFIG_MAP = { namespace: SYSTEM, name: 'stowage' };

const home = scratchDirectory();
const started = [];
let cluster = null;

beforeAll(async () => {
  cluster = await startCluster({ builtins: true });
});

afterEach(() => Promise.all(started.splice(0).map((part) => part.stop())));

afterAll(async () => {
  await cluster?.stop();
  home.remove();
});

async function startDev(options = {}) {
  const dev = await startStowage({ cluster, ...options });
  started.push(dev);
  return dev;
}

async function uninstall(...flags) {
  const { code, stdout, stderr } = await runStowage(home.path, [
    'uninstall',
    '--kubeconfig',
    cluster.kubeconfig,
    '-o',
    'json',
    ...flags,
  ]);
  expect(stdout, stderr).not.toBe('');
  return { code, ...JSON.parse(stdout) };
}

/** Every object of the kinds that dev writes, by name, with its version. */
async function versions() {
  const written = [namespaces, definitions, storageClasses, mutatingWebhooks, validatingWebhooks];
  const lists = await Promise.all([
    ...written.map((kind) => cluster.kube.list(kind)),
    cluster.kube.list(configMaps, { namespace: SYSTEM }),
  ]);
  return Object.fromEntries(lists.flat().map(({ metadata }) => [metadata.name, metadata.resourceVersion]));
}

/** Has the API server refuse every change to one PV. Returns the function that allows them again. */
async function refuseUpdates(pv) {
  const policy = (kind, plural) => kinds.resource('admissionregistration.k8s.io/v1', kind, plural);
  const bindings = policy('ValidatingAdmissionPolicyBinding', 'validatingadmissionpolicybindings');
  const metadata = { name: pv.metadata.name };
  const rule = {
    apiGroups: [''],
    apiVersions: ['v1'],
    operations: ['UPDATE'],
    resources: ['persistentvolumes'],
    resourceNames: [metadata.name],
  };
  await cluster.kube.create(policy('ValidatingAdmissionPolicy', 'validatingadmissionpolicies'), {
    metadata,
    spec: { matchConstraints: { resourceRules: [rule] }, validations: [{ expression: 'false' }] },
  });
  const binding = await cluster.kube.create(bindings, {
    metadata,
    spec: { policyName: metadata.name, validationActions: ['Deny'] },
  });
  const touch = () =>
    cluster.edit(persistentVolumes, pv, { metadata: { annotations: { touched: String(Date.now()) } } });
  await eventually(() => expect(touch()).rejects.toThrow(/denied/));
  return async () => {
    await cluster.kube.delete(bindings, binding);
    await eventually(touch);
  };
}

// The cases share a cluster, and each leaves it as the next one needs it.
describe("stowage dev on someone's cluster", () => {
  it('does not become the default class, and is removed without a trace while it runs', async () => {
    const before = await versions();
    const waiting = await cluster.kube.create(claims, claimManifest(undefined));
    const dev = await startDev();
    const storageClass = await cluster.kube.get(storageClasses, { name: 'stowage' });
    expect(storageClass.metadata.annotations[DEFAULT_CLASS]).toBe('false');
    const { pv } = await bound(cluster, await createClaim(cluster, storageClass));
    expect((await cluster.live(claims, waiting)).spec).not.toHaveProperty('storageClassName');

    await eventually(async () => expect(await dev.entries()).toEqual([]));
    expect(await uninstall('--yes')).toMatchObject({ code: 0, uninstalled: true });
    expect(await versions()).toEqual(before);
    expect(await cluster.kubectl('get', 'clusterroles', '-o', 'name')).not.toContain('stowage');
    expect((await cluster.live(persistentVolumes, pv)).metadata.finalizers).toEqual(['kubernetes.io/pv-protection']);
  });

  it('is not removed while its stopped ledger may stand for a volume, and is once that work is done', async () => {
    const driver = await startDriver();
    started.push(driver);
    const storageClass = await createClass(cluster, driver);
    const before = await versions();
    const heal = driver.script(
      'CreateVolume',
      Boolean,
      (_, proceed) => proceed() && Promise.reject(grpcError('Unavailable')),
    );
    const dev = await startDev({ drivers: [driver], config: { drivers: { [driver.name]: { timeout: '2s' } } } });
    const claim = await createClaim(cluster, storageClass);
    await eventually(() => expect(driver.volumes.list()).toHaveLength(1));
    await dev.kill();
    expect(await uninstall('--yes')).toMatchObject({
      code: 1,
      blockers: [expect.stringContaining(claim.metadata.name)],
    });

    heal();
    await dev.start();
    await bound(cluster, claim);
    await eventually(async () => expect(await dev.entries()).toEqual([]));
    await dev.kill();
    expect(await uninstall('--yes')).toMatchObject({ code: 0, uninstalled: true });
    expect(await versions()).toEqual(before);
  });

  it('is not taken for stopped while its webhook answers, and is removed in two runs if a PV refuses its change', async () => {
    const before = await versions();
    const dev = await startDev();
    const [stubborn, other] = await Promise.all(
      [0, 1].map(async () => (await bound(cluster, await cluster.kube.create(claims, claimManifest('stowage')))).pv),
    );
    await eventually(async () => expect(await dev.entries()).toEqual([]));
    // So it looks from another machine.
    await cluster.edit(
      configMaps,
      { metadata: CONFIG_MAP },
      { data: { dynamodbEndpoint: `http://127.0.0.1:${await freePort()}` } },
    );
    const elsewhere = await runStowage(home.path, ['uninstall', '--kubeconfig', cluster.kubeconfig, '--yes']);
    expect(elsewhere).toMatchObject({ code: 1, stderr: expect.stringContaining('still serves this cluster') });

    await dev.kill();
    const allow = await refuseUpdates(stubborn);
    expect(await uninstall('--yes')).toMatchObject({
      code: 1,
      left: [expect.stringMatching(`${stubborn.metadata.name}: .*denied`)],
    });
    expect((await cluster.live(persistentVolumes, other)).metadata.finalizers).toEqual(['kubernetes.io/pv-protection']);
    await allow();
    expect(await uninstall('--yes')).toMatchObject({ code: 0, uninstalled: true });
    expect(await versions()).toEqual(before);
  });

  it('is removed after its state directory has gone', async () => {
    const dev = await startDev();
    await cluster.kube.create(secrets, { metadata: { namespace: SYSTEM, name: 'mine' } });
    const spec = { namespaceSelector: { matchLabels: { team: 'a' } }, hard: { pods: '1' } };
    await storeQuota(cluster.kube, sharedQuotas, { metadata: { name: 'mine' }, spec });
    await dev.kill();
    rmSync(dev.stateDir, { recursive: true });

    const { code, next } = await uninstall('--yes');
    expect(code).toBe(0);
    expect(next.join('\n')).toMatch(/ledger was not found.*SharedQuota\/mine.*Secret\/mine/s);
    expect(Object.keys(await versions()).filter((name) => name.includes('stowage'))).toEqual([
      SYSTEM,
      'sharedquotas.stowage.dev',
    ]);
  });

  it("removes the namespace and a CRD only once they hold nothing of the user's", async () => {
    await cluster.kubectl('delete', '--namespace', SYSTEM, 'secret/mine', 'sharedquota/mine');
    expect(await uninstall('--yes')).toMatchObject({ code: 0, uninstalled: true });
    expect(Object.keys(await versions()).join()).not.toContain('stowage');
  });

  it('neither changes nor removes a namespace, a CRD or a class that was there before', async () => {
    await cluster.kubectl('create', 'namespace', SYSTEM);
    await cluster.kubectl('apply', '-f', packageFile('deploy/chart/crds/sharedquotas.yaml'));
    await cluster.kubectl('wait', '--for=condition=Established', 'crd/sharedquotas.stowage.dev');
    const theirs = await cluster.kube.create(storageClasses, {
      metadata: { name: 'stowage' },
      provisioner: 'theirs.test',
    });
    const before = await versions();
    const dev = await startDev();
    await dev.kill();
    expect(await uninstall('--yes')).toMatchObject({ code: 0, uninstalled: true });
    expect(await versions()).toEqual(before);
    await cluster.kube.delete(storageClasses, theirs);
    await gone(cluster, storageClasses, theirs);
  });

  it('refuses a cluster that is too old, before any write', async () => {
    const old = await startProxy(cluster, { gitVersion: 'v1.29.15-eks-4096722' });
    started.push(old);
    await expect(startDev({ cluster: old })).rejects.toThrow(/v1\.29\.15.* is too old.*1\.30.*Upgrade the cluster/);
    expect(new Set(old.requests.map(({ method }) => method))).toEqual(new Set(['GET']));
  });

  it.runIf(haveTools)('leaves room for the chart, and then refuses the cluster before any write', async () => {
    await helm(['install', 'stowage', CHART, '--create-namespace'], 'clusters: { prod: { eks: { name: prod } } }', {
      kubeconfig: cluster.kubeconfig,
    });
    const before = await versions();
    await expect(startDev()).rejects.toThrow(
      /already installed.*ConfigMap\/stowage-system\/stowage.*Nothing was changed/,
    );
    expect(await versions()).toEqual(before);

    await cluster.kube.delete(configMaps, await cluster.kube.get(configMaps, CONFIG_MAP));
    await expect(startDev()).rejects.toThrow(/already installed.*Deployment\/stowage-system\/stowage-bridge/);
  });
});

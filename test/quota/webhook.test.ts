import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { request } from 'node:https';
import { promisify } from 'node:util';
import { describe, expect, it } from 'vitest';
import { resourceQuotas, sharedQuotas } from '../../functions/quota/quota.ts';
import { configurations } from '../../functions/quota/webhook-config/rules.ts';
import { admissionPolicies, configMaps, pods, policyBindings, resource } from '../../lib/kube/resources.ts';
import { packageFile } from '../../lib/package-file.ts';
import { startHarness } from '../support/harness.ts';
import { unique } from '../support/scratch.ts';
import { eventually } from '../support/wait.ts';
import { createQuota, createSharedQuota, newClaim, statusBecomes, storeQuota, verdictOn } from './support.ts';

const { cluster, stowage } = await startHarness({
  config: { sweep: { listInterval: '24h' }, concerns: { protection: false } },
});

const roles = resource('rbac.authorization.k8s.io/v1', 'Role', 'roles');
const configuration = () => cluster.kube.get(configurations, { name: 'stowage-quota' });
const newPod = (namespace, fields = {}) =>
  cluster.kube.create(pods, {
    metadata: { namespace, name: unique('pod') },
    spec: { containers: [{ name: 'app', image: 'app', ...fields }] },
  });
const newConfigMap = (namespace, data = {}) =>
  cluster.kube.create(configMaps, { metadata: { namespace, name: unique('map') }, data });
const reviewAccess = (namespace) =>
  cluster.kube.request({
    method: 'POST',
    path: `/apis/authorization.k8s.io/v1/namespaces/${namespace}/localsubjectaccessreviews`,
    body: {
      metadata: { namespace },
      spec: { user: 'u', resourceAttributes: { namespace, verb: 'get', resource: 'pods' } },
    },
  });

async function limited(hard) {
  const namespace = await cluster.namespace();
  await createQuota(cluster, namespace, hard);
  return namespace;
}

describe.concurrent('the quota webhook', () => {
  it('enforces a quota from the moment that it shows a status', async () => {
    const verdicts = Array.from({ length: 6 }, async () => {
      const namespace = await limited({ persistentvolumeclaims: '0' });
      return verdictOn(() => newClaim(cluster, namespace));
    });
    for (const verdict of await Promise.all(verdicts)) expect(verdict).toContain('exceeded quota');
  });

  it('lets bindings and access reviews through, even where a quota counts them', async () => {
    const namespace = await limited({
      pods: '1',
      'count/bindings': '0',
      'count/localsubjectaccessreviews.authorization.k8s.io': '0',
    });
    for (const each of [namespace, await cluster.namespace()]) {
      const pod = await eventually(() => newPod(each));
      const binding = { metadata: { namespace: each, name: pod.metadata.name }, target: { name: 'node' } };
      await cluster.kube.create(resource('v1', 'Binding', 'bindings'), binding);
      expect((await cluster.live(pods, pod)).spec.nodeName).toBe('node');
      expect((await reviewAccess(each)).status.allowed).toBe(false);
    }
  });

  it('admits and counts an object of any size', async () => {
    const namespace = await limited({ configmaps: '1', pods: '1' });
    for (const create of [
      () => newConfigMap(namespace, { page: '<>'.repeat(450_000) }),
      () => newPod(namespace, { workingDir: '<>'.repeat(600_000) }),
    ]) {
      expect(await verdictOn(create)).toBe('admitted');
      expect(await verdictOn(create)).toContain('exceeded quota');
    }
  });

  it('admits and counts an object with a name of any length', async () => {
    const namespace = await limited({ 'count/roles.rbac.authorization.k8s.io': '2' });
    const create = (end) => () => cluster.kube.create(roles, { metadata: { namespace, name: 'r'.repeat(5000) + end } });
    expect(await verdictOn(create('a'))).toBe('admitted');
    expect(await verdictOn(create('a'))).toContain('already exists');
    expect(await verdictOn(create('b'))).toBe('admitted');
    expect(await verdictOn(create('c'))).toContain('exceeded quota');
  });

  it('enforces a quota that names more kinds than a hook lists', async () => {
    const kinds = Array.from({ length: 101 }, (_, index) => [`count/k${index}.example.com`, '1']);
    const namespace = await limited({ ...Object.fromEntries(kinds), pods: '0' });
    expect(await verdictOn(() => newPod(namespace))).toContain('exceeded quota');
    expect(await verdictOn(() => newConfigMap(namespace))).toBe('admitted');
    expect((await reviewAccess(namespace)).status.allowed).toBe(false);
  });

  it('takes a review only at the path that its configuration names', async () => {
    const namespace = await limited({ configmaps: '5' });
    const { url, caBundle } = (await configuration()).webhooks.at(-1).clientConfig;
    const object = { metadata: { namespace, name: 'map', uid: '1' } };
    const target = { kind: { kind: 'ConfigMap' }, resource: { group: '', resource: 'configmaps' } };
    const body = JSON.stringify({ request: { uid: '1', operation: 'CREATE', namespace, object, ...target } });
    const statusAt = async (path) => {
      const outgoing = request(new URL(path, url), { method: 'POST', ca: atob(caBundle) });
      const [{ statusCode }] = await once(outgoing.end(body), 'response');
      outgoing.destroy();
      return statusCode;
    };
    expect(await Promise.all(['/quota', `/quota/${'0'.repeat(32)}`, url].map(statusAt))).toEqual([403, 403, 200]);
    expect(stowage.output()).not.toContain(url.split('/').at(-1));
  });
});

describe('when something is missing', () => {
  it('refuses a new limit, with the cause, while the quota function cannot write its hook', async () => {
    const [namespace, name] = [await limited({ pods: '5' }), unique('frozen')];
    const rule = { apiGroups: ['*'], apiVersions: ['*'], operations: ['UPDATE'], resources: [configurations.plural] };
    await cluster.kube.create(admissionPolicies, {
      metadata: { name },
      spec: {
        matchConstraints: { resourceRules: [rule] },
        validations: [{ expression: 'false', message: 'webhooks are frozen' }],
      },
    });
    const spec = { policyName: name, validationActions: ['Deny'] };
    const binding = await cluster.kube.create(policyBindings, { metadata: { name }, spec });
    const touch = ['label', 'validatingwebhookconfiguration', 'stowage-quota', 'a=b', '--dry-run=server'];
    await eventually(() => expect(cluster.kubectl(...touch)).rejects.toThrow('webhooks are frozen'));

    const hard = { configmaps: '0' };
    const local = (options) =>
      cluster.kube.create(resourceQuotas, { metadata: { namespace, name }, spec: { hard } }, options);
    const shared = (options) =>
      cluster.kube.create(
        sharedQuotas,
        { metadata: { name }, spec: { namespaceSelector: { matchLabels: { name } }, hard } },
        options,
      );
    for (const create of [local, shared]) {
      await eventually(async () => {
        // As on a cluster that has been quiet for long.
        await stowage.table.delete({ pk: 'dev#cluster', sk: 'quota-hooks' });
        await expect(create({ dryRun: true })).rejects.toThrow(/would not be enforced.*webhooks are frozen/);
      });
    }
    expect(await verdictOn(() => newPod(namespace))).toBe('admitted');

    await cluster.kube.delete(policyBindings, binding);
    await eventually(() => cluster.kubectl(...touch));
    await statusBecomes(cluster, await eventually(() => local({})), { used: hard });
    expect(await verdictOn(() => newConfigMap(namespace))).toContain('exceeded quota');
  });

  it('refuses only what a quota limits while Stowage is down', async () => {
    const team = unique('team');
    const [podsLimited, claimsLimited, free] = await Promise.all([
      limited({ pods: '5' }),
      cluster.namespace({ team }),
      cluster.namespace(),
    ]);
    await createSharedQuota(cluster, { team }, { persistentvolumeclaims: '5' });

    await stowage.kill();
    await newPod(free);
    await newClaim(cluster, free);
    await newPod(claimsLimited);
    await newClaim(cluster, podsLimited);
    await expect(newPod(podsLimited)).rejects.toThrow('failed calling webhook');
    await expect(newClaim(cluster, claimsLimited)).rejects.toThrow('failed calling webhook');
    await stowage.start();
  });

  it('shows a false Enforced condition, and explains it, until the configuration is back', async () => {
    const before = await createSharedQuota(cluster, { team: unique('team') }, { pods: '5' });
    const enforcedBecomes = (quota, fields) =>
      eventually(async () =>
        expect((await cluster.live(sharedQuotas, quota)).status?.conditions).toContainEqual(
          expect.objectContaining({ type: 'Enforced', ...fields }),
        ),
      );
    const explain = async () => {
      const env = { ...process.env, KUBECONFIG: cluster.kubeconfig };
      const args = ['explain', `sharedquota/${before.metadata.name}`];
      return (await promisify(execFile)(process.execPath, [packageFile('cli/main.ts'), ...args], { env })).stdout;
    };
    const shipped = (await configuration()).webhooks[0];

    await cluster.kubectl('delete', 'validatingwebhookconfiguration', 'stowage-quota');
    expect(await explain()).toContain('Stowage does not enforce it: the webhook stowage-quota is not in place');
    const since = await storeQuota(cluster.kube, sharedQuotas, {
      metadata: { name: unique('shared') },
      spec: before.spec,
    });
    for (const quota of [before, since]) await enforcedBecomes(quota, { status: 'False', reason: 'NotEnforced' });
    expect((await cluster.live(sharedQuotas, since)).status.used).toBeUndefined();

    await cluster.kube.create(configurations, { metadata: { name: 'stowage-quota' }, webhooks: [shipped] });
    for (const quota of [before, since]) await enforcedBecomes(quota, { status: 'True' });
    expect(await explain()).toContain('Stowage enforces it');
  });
});

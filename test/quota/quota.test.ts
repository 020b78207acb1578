import { describe, expect, it } from 'vitest';
import { installDefinition } from '../../dev/install.ts';
import { resourceQuotas } from '../../functions/quota/quota.ts';
import { Kube } from '../../lib/kube/client.ts';
import { credentialsOf, loadKubeconfig } from '../../lib/kube/kubeconfig.ts';
import { claims, pods, resource, secrets } from '../../lib/kube/resources.ts';
import { Connection } from '../../lib/kube/transport.ts';
import { startHarness } from '../support/harness.ts';
import { unique } from '../support/scratch.ts';
import { bound, createClass, eventSeen, gone } from '../support/storage.ts';
import { eventually } from '../support/wait.ts';
import { burst, createQuota, newClaim, statusBecomes, verdictOn } from './support.ts';

// The sweep stays out of it: every status here must come from an event.
const config = { sweep: { listInterval: '24h' }, concerns: { protection: false } };

const { cluster, proxy, stowage } = await startHarness({ proxied: true, config });

const services = resource('v1', 'Service', 'services');
const newPod = (namespace, spec) => cluster.kube.create(pods, { metadata: { namespace, name: unique('pod') }, spec });

async function limited(hard, spec = {}) {
  const namespace = await cluster.namespace();
  return { namespace, quota: await createQuota(cluster, namespace, hard, spec) };
}

describe.concurrent('a ResourceQuota', () => {
  it("refuses in Kubernetes' words, and shows its usage", async () => {
    const { namespace, quota } = await limited({ 'requests.storage': '2Gi', persistentvolumeclaims: '5' });
    await newClaim(cluster, namespace, { storage: '1.5Gi' });
    await expect(newClaim(cluster, namespace, { name: 'big' })).rejects.toMatchObject({
      code: 403,
      message: expect.stringContaining(
        `persistentvolumeclaims "big" is forbidden: exceeded quota: ${quota.metadata.name}, ` +
          'requested: requests.storage=1Gi, used: requests.storage=1536Mi, limited: requests.storage=2Gi',
      ),
    });
    await statusBecomes(cluster, quota, { used: { 'requests.storage': '1536Mi', persistentvolumeclaims: '1' } });
    expect(await cluster.kubectl('describe', 'quota', '-n', namespace)).toMatch(/requests.storage +1536Mi +2Gi/);
  });

  it('charges 300 creates of one name one place, and dry runs none', async () => {
    const { namespace } = await limited({ persistentvolumeclaims: '10' });
    expect(await burst(300, 300, () => newClaim(cluster, namespace, { name: 'same' }))).toEqual({ 201: 1, 409: 299 });
    expect(await burst(30, 30, () => newClaim(cluster, namespace, {}, { dryRun: true }))).toEqual({ 201: 30 });
    expect(await burst(9, 9, () => newClaim(cluster, namespace))).toEqual({ 201: 9 });
    await expect(newClaim(cluster, namespace, {}, { dryRun: true })).rejects.toThrow('exceeded quota');
  });

  it('admits a create that follows a delete when it is full', async () => {
    const { namespace, quota } = await limited({ persistentvolumeclaims: '1' });
    const first = await newClaim(cluster, namespace);
    await statusBecomes(cluster, quota, { used: { persistentvolumeclaims: '1' } });
    await cluster.kube.delete(claims, first);
    await newClaim(cluster, namespace);
  });

  it('charges an expansion its growth', async () => {
    const { namespace, quota } = await limited({ 'requests.storage': '3Gi' });
    const storageClass = (await createClass(cluster, { name: 'other.test' })).metadata.name;
    await cluster.kube.create(resource('v1', 'PersistentVolume', 'persistentvolumes'), {
      metadata: { name: unique('pv') },
      spec: {
        storageClassName: storageClass,
        capacity: { storage: '1Gi' },
        accessModes: ['ReadWriteOnce'],
        hostPath: { path: '/x' },
      },
    });
    const { claim } = await bound(cluster, await newClaim(cluster, namespace, { storageClass }));
    const grow = (storage) => cluster.edit(claims, claim, { spec: { resources: { requests: { storage } } } });
    await grow('3Gi');
    await expect(grow('4Gi')).rejects.toThrow('requested: requests.storage=1Gi, used: requests.storage=3Gi');
    await statusBecomes(cluster, quota, { used: { 'requests.storage': '3Gi' } });
  });

  it('charges a resize, and a pod that moves into its scope', async () => {
    const { namespace } = await limited({ 'requests.cpu': '1' });
    await createQuota(cluster, namespace, { pods: '0' }, { scopes: ['Terminating'] });
    const app = (cpu) => ({ containers: [{ name: 'app', image: 'app', resources: { requests: { cpu } } }] });
    const pod = await newPod(namespace, app('500m'));
    const resize = (cpu) =>
      cluster.kubectl(
        'patch',
        'pod',
        '-n',
        namespace,
        pod.metadata.name,
        '--subresource=resize',
        '-p',
        JSON.stringify({ spec: app(cpu) }),
      );
    await resize('1');
    await expect(resize('1100m')).rejects.toThrow('requested: requests.cpu=100m');
    await expect(cluster.edit(pods, pod, { spec: { activeDeadlineSeconds: 5 } })).rejects.toThrow('requested: pods=1');
  });

  it('charges a Service that changes its type', async () => {
    const { namespace, quota } = await limited({ 'services.loadbalancers': '0', 'services.nodeports': '1' });
    const service = await cluster.kube.create(services, {
      metadata: { namespace, name: 'web' },
      spec: { ports: [{ port: 80, name: 'a' }] },
    });
    await cluster.edit(services, service, { spec: { type: 'NodePort' } });
    await expect(cluster.edit(services, service, { spec: { type: 'LoadBalancer' } })).rejects.toThrow(
      'loadbalancers=1',
    );
    const ports = [
      { port: 80, name: 'a' },
      { port: 81, name: 'b' },
    ];
    await expect(cluster.edit(services, service, { spec: { ports } })).rejects.toThrow('nodeports=1');
    await statusBecomes(cluster, quota, { used: { 'services.nodeports': '1' } });
  });

  it('counts a custom resource that is defined later, and frees its room when one is deleted', async () => {
    const { namespace, quota } = await limited({ 'count/widgets.example.com': '1', secrets: '1' });
    await eventSeen(cluster, quota, 'NotCounted', /count\/widgets.example.com names no namespaced kind/);
    await installDefinition(cluster.kube, {
      metadata: { name: 'widgets.example.com' },
      spec: {
        group: 'example.com',
        scope: 'Namespaced',
        names: { kind: 'Widget', plural: 'widgets' },
        versions: [{ name: 'v2', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }],
      },
    });
    for (const [kind, name] of [
      [resource('example.com/v2', 'Widget', 'widgets'), 'count/widgets.example.com'],
      [secrets, 'secrets'],
    ]) {
      const create = () => cluster.kube.create(kind, { metadata: { namespace, name: unique('thing') } });
      const first = await create();
      await expect(create()).rejects.toThrow(`requested: ${name}=1`);
      await statusBecomes(cluster, quota, { used: { [name]: '1' } });
      await cluster.kube.delete(kind, first);
      await statusBecomes(cluster, quota, { used: { [name]: '0' } });
      await create();
    }
  });

  it('reports a name that it does not count, and follows edits', async () => {
    const { namespace, quota } = await limited({ 'example.com/moons': '1', persistentvolumeclaims: '0' });
    await eventSeen(cluster, quota, 'NotCounted', /example.com\/moons is not a name that Stowage counts/);
    const hard = { 'example.com/moons': null, persistentvolumeclaims: null, 'requests.storage': '1e30' };
    await cluster.edit(resourceQuotas, quota, { spec: { hard } });
    await newClaim(cluster, namespace, { storage: '4Ei' });
    await eventually(async () =>
      expect((await cluster.live(resourceQuotas, quota)).status).toEqual({
        hard: { 'requests.storage': '1e30' },
        used: { 'requests.storage': '4Ei' },
      }),
    );
  });
});

describe('under strain', () => {
  it.each([1, 2])('admits exactly 500 of 1,000 creates under %i quotas', async (quotas) => {
    const { namespace, quota } = await limited({ persistentvolumeclaims: '500' });
    if (quotas === 2) await createQuota(cluster, namespace, { 'requests.storage': '500Gi' });
    // A pool has 32 sockets, so four give 100 requests at a time.
    const connections = [1, 2, 3, 4].map(
      () => new Connection(credentialsOf(loadKubeconfig({ file: cluster.kubeconfig }))),
    );
    const create = (index) => newClaim({ kube: new Kube(connections[index % 4].transport) }, namespace);
    expect(await burst(1000, 100, create)).toEqual({ 201: 500, 403: 500 });
    for (const connection of connections) connection.close();
    await statusBecomes(cluster, quota, { used: { persistentvolumeclaims: '500' } });
  });

  it('never passes the limit while the watch is 2 s late and claims are deleted', async () => {
    const { namespace, quota } = await limited({ persistentvolumeclaims: '10' });
    proxy.lagWatches(2000);
    let most = 0;
    let deleted = 0;
    const codes = await burst(100, 25, async (index) => {
      const present = await cluster.kube.list(claims, { namespace, metadataOnly: true });
      most = Math.max(most, present.length);
      if (index % 8 === 7 && present[0]) deleted += await cluster.kube.delete(claims, present[0]).then(() => 1);
      await newClaim(cluster, namespace);
    });
    proxy.lagWatches(0);
    const left = (await cluster.kube.list(claims, { namespace })).length;
    expect(Object.keys(codes)).toEqual(['201', '403']);
    expect(deleted).toBeGreaterThan(0);
    expect(Math.max(most, left)).toBe(10);
    await statusBecomes(cluster, quota, { used: { persistentvolumeclaims: String(left) } });
  });

  it('frees the room of a claim that came and went unseen', async () => {
    const { namespace } = await limited({ persistentvolumeclaims: '1' });
    const release = proxy.holdWatch('persistentvolumeclaims');
    await cluster.kube.delete(claims, await newClaim(cluster, namespace));
    release();
    await eventually(() => newClaim(cluster, namespace));
  });

  it('blocks only growth while Stowage is down, and enforces every quota as soon as it is back', async () => {
    const { namespace } = await limited({ persistentvolumeclaims: '2', pods: '1', services: '1' });
    const claim = await newClaim(cluster, namespace);
    const pod = await newPod(namespace, { containers: [{ name: 'app', image: 'app' }] });
    const service = await cluster.kube.create(services, {
      metadata: { namespace, name: 'web' },
      spec: { ports: [{ port: 80 }] },
    });
    await stowage.kill();

    await expect(newClaim(cluster, namespace)).rejects.toThrow(/failed calling webhook "\w+\.quota\.stowage\.dev"/);
    await newClaim(cluster, 'kube-system');
    await newClaim(cluster, 'stowage-system');
    for (const [kind, object] of [
      [claims, claim],
      [pods, pod],
      [services, service],
    ]) {
      await cluster.edit(kind, object, { metadata: { labels: { edited: 'yes' }, finalizers: ['example.com/hold'] } });
      await cluster.kube.delete(kind, object);
      await cluster.edit(kind, object, { metadata: { finalizers: null } });
      await gone(cluster, kind, object);
    }
    const configMaps = resource('v1', 'ConfigMap', 'configmaps');
    const newConfigMap = () => cluster.kube.create(configMaps, { metadata: { namespace, name: unique('map') } });
    await newConfigMap();
    const late = { metadata: { namespace, name: 'late' }, spec: { hard: { configmaps: '1' } } };
    await expect(cluster.kube.create(resourceQuotas, late)).rejects.toThrow('"new-limits.quota.stowage.dev"');

    await stowage.start();
    await statusBecomes(cluster, await eventually(() => cluster.kube.create(resourceQuotas, late)), {
      used: { configmaps: '1' },
    });
    expect(await verdictOn(newConfigMap)).toContain('exceeded quota: late');
    expect(await verdictOn(() => newClaim(cluster, namespace))).toBe('admitted');
  });

  it('says that it is not enforced once the glass is broken, and counts what came in before it admits again', async () => {
    const { namespace, quota } = await limited({ persistentvolumeclaims: '2' });
    await cluster.kubectl('delete', 'validatingwebhookconfiguration', 'stowage-quota');
    await eventSeen(cluster, quota, 'NotEnforced', /is not in place/);
    await stowage.kill();
    await eventually(() => newClaim(cluster, namespace));
    await newClaim(cluster, namespace);

    await stowage.start();
    expect(await verdictOn(() => newClaim(cluster, namespace))).toContain('exceeded quota');
  });
});

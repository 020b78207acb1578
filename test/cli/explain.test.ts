import { afterAll, describe, expect, it } from 'vitest';
import { systemClock } from '../../lib/clock.ts';
import { DEFAULT_CLASS } from '../../lib/kube/claims.ts';
import { recorderFor } from '../../lib/kube/recorder.ts';
import {
  claims,
  configMaps,
  events,
  namespaces,
  nodes,
  persistentVolumes,
  pods,
  resource,
  volumeAttachments,
} from '../../lib/kube/resources.ts';
import { startHarness } from '../support/harness.ts';
import { scratchDirectory, unique } from '../support/scratch.ts';
import { bound, claimManifest, createClaim, createClass, createPod, eventSeen } from '../support/storage.ts';
import { eventually } from '../support/wait.ts';
import { runStowage } from './run.ts';

const home = scratchDirectory();
afterAll(home.remove);
const {
  cluster,
  drivers: { driver },
} = await startHarness({ drivers: { driver: {} } });
const { kube } = cluster;
const run = (...args) => runStowage(home.path, [...args, '--kubeconfig', cluster.kubeconfig]);
const explain = async (...args) => JSON.parse((await run('explain', ...args, '-o', 'json')).stdout);
const saying = (...patterns) => expect.arrayContaining(patterns.map((pattern) => expect.stringMatching(pattern)));
const MISSING = { metadata: { name: 'missing' } };

function createStatefulSet(namespace, spec) {
  const labels = { app: 'db' };
  const template = { metadata: { labels }, spec: { containers: [{ name: 'db', image: 'db' }] } };
  return kube.create(resource('apps/v1', 'StatefulSet', 'statefulsets'), {
    metadata: { namespace, name: 'db' },
    spec: { selector: { matchLabels: labels }, template, ...spec },
  });
}

describe.concurrent('explain', () => {
  it('follows a namespace that will not terminate to the pod that holds its claim', async () => {
    const namespace = await cluster.namespace();
    const { claim } = await bound(
      cluster,
      await createClaim(cluster, await createClass(cluster, driver), { metadata: { namespace } }),
    );
    const pod = await createPod(cluster, claim);
    await cluster.edit(pods, pod, { metadata: { finalizers: ['example.com/hold'] } });
    await kube.delete(claims, claim);
    await kube.delete(namespaces, await kube.get(namespaces, { name: namespace }));
    expect(await explain(`ns/${namespace}`)).toMatchObject({
      state: 'Terminating',
      findings: saying(/waits for Pod .*example.com.hold/),
      related: [
        { object: { name: claim.metadata.name }, findings: saying(`waits for Pod ${namespace}/${pod.metadata.name}`) },
      ],
    });
  });

  it('gives the command that names any other object that holds a namespace', async () => {
    const namespace = await cluster.namespace();
    await kube.create(configMaps, { metadata: { namespace, name: 'held', finalizers: ['example.com/hold'] } });
    await kube.delete(namespaces, await kube.get(namespaces, { name: namespace }));
    await eventually(async () =>
      expect((await kube.get(namespaces, { name: namespace })).status.conditions).toBeDefined(),
    );
    expect(await explain(`ns/${namespace}`)).toMatchObject({
      findings: saying(new RegExp(`kubectl get configmaps -n ${namespace} -o custom-columns=.*finalizers`)),
    });
  });

  it('logs no warning of an Event that a terminating namespace refuses', async () => {
    const namespace = await cluster.namespace();
    const pod = await createPod(cluster, { metadata: { namespace, name: 'data' } });
    await kube.delete(namespaces, await kube.get(namespaces, { name: namespace }));
    const warnings = [];
    const sink = { kube, clock: systemClock, log: { warn: (fields) => warnings.push(fields) } };
    let tries = 0;
    await eventually(async () =>
      expect(await recorderFor(sink, pods, pod.metadata).once('Tried', `try ${tries++}`)).toBe(false),
    );
    expect(warnings).toEqual([]);
  });

  it('refuses two names, which kubectl would take for two objects', async () => {
    expect((await run('explain', 'pvc', 'data', 'logs')).stderr).toContain('expected KIND/NAME');
  });

  it('names the missing VolumeAttributesClass that a change waits for', async () => {
    const storageClass = await createClass(cluster, driver);
    const claim = await createClaim(cluster, storageClass);
    await bound(cluster, claim);
    await cluster.edit(claims, claim, { spec: { volumeAttributesClassName: 'missing' } });
    const { namespace, name } = claim.metadata;
    await eventually(async () =>
      expect((await explain(`pvc/${name}`, '-n', namespace)).findings).toContain('The change to missing is Pending'),
    );
  });

  it('says when the namespace is what is missing', async () => {
    expect((await explain('pvc/data', '-n', 'shpo')).findings).toEqual(['There is no namespace shpo']);
    expect((await explain('pvc/data', '-n', 'default')).findings).toEqual([]);
  });

  it("follows a pod to its claims, missing ones too, and shows its attacher's error", async () => {
    const { claim, pv } = await bound(cluster, await createClaim(cluster, await createClass(cluster, driver)));
    const volumes = [claim.metadata.name, 'absent'].map((claimName) => ({
      name: claimName,
      persistentVolumeClaim: { claimName },
    }));
    const pod = await createPod(cluster, claim, { volumes });
    const spec = { attacher: driver.name, nodeName: 'other', source: { persistentVolumeName: pv.metadata.name } };
    const attachment = await kube.create(volumeAttachments, { metadata: { name: unique('csi') }, spec });
    await cluster.edit(
      volumeAttachments,
      attachment,
      { status: { attached: false, attachError: { message: 'VolumeInUse' } } },
      'status',
    );
    expect(await explain('pod', pod.metadata.name)).toMatchObject({
      findings: saying(/on node node/, /not yet attached to node other.*VolumeInUse/),
      related: [{ state: 'Bound' }, { state: 'NotFound' }],
    });
    expect((await run('resync', `pod/${pod.metadata.name}`)).stderr).toContain('unknown kind');
  });

  it("names the zone of a stranded pod's volume and the zones that have nodes, and quotes the scheduler once", async () => {
    const namespace = await cluster.namespace();
    const zone = 'topology.kubernetes.io/zone';
    for (const name of ['east-a', 'east-b']) await kube.create(nodes, { metadata: { name, labels: { [zone]: name } } });
    const name = unique('far');
    const manifest = claimManifest('', { metadata: { namespace, name }, volumeName: name });
    const nodeSelectorTerms = [{ matchExpressions: [{ key: zone, operator: 'In', values: ['east-c'] }] }];
    await kube.create(persistentVolumes, {
      metadata: { name },
      spec: {
        accessModes: manifest.spec.accessModes,
        capacity: manifest.spec.resources.requests,
        csi: { driver: 'other.test', volumeHandle: name },
        nodeAffinity: { required: { nodeSelectorTerms } },
      },
    });
    const { claim } = await bound(cluster, await kube.create(claims, manifest));
    const pod = await createPod(cluster, claim, { nodeName: undefined });
    const message = "0/2 nodes are available: 2 node(s) didn't match PersistentVolume's node affinity.";
    const conditions = [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message }];
    await cluster.edit(pods, pod, { status: { conditions } }, 'status');
    const involvedObject = { kind: 'Pod', namespace, name: pod.metadata.name, uid: pod.metadata.uid };
    for (const name of ['first', 'second'])
      await kube.create(events, { metadata: { namespace, name }, involvedObject, reason: 'FailedScheduling', message });

    const { stdout } = await run('explain', `pod/${pod.metadata.name}`, '-n', namespace);
    expect(stdout).toMatch(/is in east-c, where there is no node. The cluster has nodes in east-a, east-b/);
    expect(stdout.split(message)).toHaveLength(2);

    await cluster.kubectl('create', 'clusterrole', name, '--verb=get,list', '--resource=pods,pvc,pv,configmaps,ns');
    await cluster.kubectl('create', 'clusterrolebinding', name, '--clusterrole', name, '--user', name);
    await eventually(() => cluster.kubectl('get', 'pv', name, '--as', name));
    expect(await explain(`pod/${pod.metadata.name}`, '-n', namespace, '--as', name)).toMatchObject({
      findings: saying(/is in east-c$/),
      skipped: saying(/^The nodes: .*forbidden/),
    });
  });

  it('follows a StatefulSet to its Pending claim and the first that is missing, and names a leftover', async () => {
    const namespace = await cluster.namespace();
    await createStatefulSet(namespace, {
      replicas: 2_000_000_000,
      ordinals: { start: 1 },
      volumeClaimTemplates: [claimManifest('missing', { metadata: { name: 'data', namespace } })],
    });
    for (const name of ['data-db-0', 'data-db-1', 'data-db-other-1'])
      await createClaim(cluster, MISSING, { metadata: { namespace, name } });
    expect(await explain('sts/db', '-n', namespace)).toMatchObject({
      findings: saying(
        /It has 1 claim,/,
        /no longer has: data-db-0$/,
        /template data names the StorageClass missing, which/,
      ),
      related: [
        { object: { name: 'data-db-1' }, findings: saying(/StorageClass missing does not exist/) },
        { object: { name: 'data-db-2' }, state: 'NotFound' },
      ],
    });
  });

  it("says when a StatefulSet's claims would get no class, until one is the default", async () => {
    const namespace = await cluster.namespace();
    await createStatefulSet(namespace, {
      volumeClaimTemplates: [
        claimManifest(undefined, { metadata: { name: 'unnamed', namespace } }),
        claimManifest('', { metadata: { name: 'static', namespace } }),
      ],
    });
    const aboutTemplates = async () =>
      (await explain('sts/db', '-n', namespace)).findings.filter((finding) => finding.includes('claim template'));
    const onlyExisting = expect.stringMatching(/template static .* only to existing PVs/);
    expect(await aboutTemplates()).toEqual([expect.stringMatching(/template unnamed .* no default/), onlyExisting]);
    await createClass(cluster, driver, { metadata: { annotations: { [DEFAULT_CLASS]: 'true' } } });
    expect(await aboutTemplates()).toEqual([onlyExisting]);
  });

  it("names a StorageClass's bad parameter, and explains only the first of its waiting claims", async () => {
    const storageClass = await createClass(cluster, driver, { parameters: { 'csi.storage.k8s.io/typo': 'a' } });
    await Promise.all(Array.from({ length: 7 }, () => createClaim(cluster, storageClass)));
    expect(await explain(`storageclass/${storageClass.metadata.name}`)).toMatchObject({
      findings: saying(/is one of Stowage's drivers/, /typo/, /7 claims, 0 of them/),
      related: { length: 5 },
      unexplained: { length: 2 },
    });
  });

  it('finds a volume by its PV, or in the ledger, and fails for one that nothing names', async () => {
    const { claim, pv } = await bound(cluster, await createClaim(cluster, await createClass(cluster, driver)));
    expect((await explain(`volume/${pv.spec.csi.volumeHandle}`)).related).toMatchObject(
      [pv, claim].map(({ metadata: { name } }) => ({ object: { name } })),
    );

    const storageClass = await createClass(cluster, driver);
    await cluster.refuseVolumes(storageClass.metadata.name);
    const unsaved = await createClaim(cluster, storageClass);
    await eventSeen(cluster, unsaved, 'ProvisioningFailed', /PVs are refused/);
    const { id } = driver.volumes.list().find(({ name }) => name.includes(unsaved.metadata.uid));
    await eventually(async () =>
      expect((await explain(`volume/${id}`)).findings).toEqual(saying(`ledger has it for .*${unsaved.metadata.name}`)),
    );

    const inTree = {
      awsElasticBlockStore: { volumeID: 'aws://eu-west-1a/vol-0abc' },
      capacity: { storage: '1Gi' },
      accessModes: ['ReadWriteOnce'],
    };
    await kube.create(persistentVolumes, { metadata: { name: 'in-tree' }, spec: inTree });
    expect((await explain('vol-0abc')).findings).toContain('The PV in-tree names it');
    expect(await run('explain', 'vol-0def')).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/No PV of this cluster.*asks EC2/),
    });
    expect((await explain('volume/nfs-share')).findings).toEqual([expect.stringMatching(/^No PV .* names it$/)]);
    expect((await run('explain', pv.spec.csi.volumeHandle)).stderr).toMatch(/unknown kind .*volume\/HANDLE/);
  });
});

import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, it } from 'vitest';
import { Counter } from '../../bench/counter.ts';
import { startEmbeddedStores } from '../../dev/aws/stores.ts';
import { RPC, SERVICE } from '../../lib/backends/csi/wire.ts';
import { mapConcurrently } from '../../lib/concurrently.ts';
import * as kinds from '../../lib/kube/resources.ts';
import { keyOf } from '../../lib/runtime/request.ts';
import { createSharedQuota, newClaim } from '../quota/support.ts';
import { partsOfSuite, startHarness } from '../support/harness.ts';
import { unique } from '../support/scratch.ts';
import {
  bound,
  claimManifest,
  createAttributesClass,
  createClaim,
  createClass,
  createPod,
  eventSeen,
  gone,
} from '../support/storage.ts';
import { eventually } from '../support/wait.ts';

const { claims, persistentVolumes, volumeAttachments, attributesClasses } = kinds;
const UNRELATED = 10_000;
const parts = partsOfSuite();
const stores = parts.adopt(await startEmbeddedStores(parts.directory()), ({ thread }) => thread.terminate());
const ledger = new Counter();

const { cluster, proxy, drivers, stowage } = await startHarness({
  builtins: true,
  proxied: true,
  drivers: {
    plain: { rpcs: Object.values(RPC) },
    zonal: { rpcs: Object.values(RPC), plugin: [{ service: { type: SERVICE.ACCESSIBILITY_CONSTRAINTS } }] },
  },
  config: { sweep: { listInterval: '24h' } },
  env: { AWS_ENDPOINT_URL_SQS: stores.sqs, AWS_ENDPOINT_URL_DYNAMODB: await ledger.before(stores.dynamodb, parts) },
});
const { kube } = cluster;
const { plain, zonal } = drivers;

/** Every minute, whatever else happens, the sweep lists the first two, and its probes ask for the last. */
const isSweeps = ({ path }) => /\/(sharedquotas|validatingwebhookconfigurations|selfsubjectrulesreviews)$/.test(path);
/** This cluster serves no snapshots, so the bridge asks for them again every 10 s. */
const isPollForSnapshots = ({ path }) => path.startsWith('/apis/snapshot.storage.k8s.io/');
/** Each execution environment checks, at most every 5 s, that this is the cluster that the ledger knows. */
const isBindingCheck = ({ path }) => /\/namespaces\/kube-system$|\/stowage-system\/leases/.test(path);
const listsCluster = ({ method, path, query }) =>
  method === 'GET' &&
  !query.watch &&
  !query.fieldSelector &&
  /\/v1\/(pods|persistentvolumeclaims|persistentvolumes|volumeattachments|nodes|csinodes)$/.test(path);
const bytesOf = (requests) => requests.reduce((sum, { bytes }) => sum + bytes, 0);

async function quiet() {
  for (let seen = -1; seen !== proxy.requests.length; await sleep(1500)) seen = proxy.requests.length;
}

/** The requests and the ledger writes that `action` causes, until they have died down. */
async function costOf(action) {
  await quiet();
  const [first, writes] = [proxy.requests.length, ledger.work.ledgerWrites];
  await action();
  await quiet();
  return {
    requests: proxy.requests.slice(first).filter((each) => !isSweeps(each) && !isPollForSnapshots(each)),
    writes: ledger.work.ledgerWrites - writes,
  };
}

const times = (count, task) => mapConcurrently([...Array(count).keys()], 30, task);

async function changeClass(claim, { metadata: { name } }) {
  await cluster.edit(claims, claim, { spec: { volumeAttributesClassName: name } });
  await eventually(async () =>
    expect((await cluster.live(claims, claim)).status.currentVolumeAttributesClassName).toBe(name),
  );
}

async function addNode(name, zone) {
  const metadata = { name, labels: { zone } };
  await kube.create(kinds.nodes, { metadata });
  await kube.create(kinds.csiNodes, {
    metadata,
    spec: { drivers: [{ name: zonal.name, nodeID: name, topologyKeys: ['zone'] }] },
  });
}

beforeAll(() => Promise.all(['a', 'b'].map((zone) => addNode(`node-${zone}`, zone))));

describe('calls', () => {
  it('provisions a volume with 5 requests and 4 ledger writes, and changes its class with 8 requests', async () => {
    const [storageClass, fast] = [
      await createClass(cluster, plain),
      await createAttributesClass(cluster, plain, { iops: '1' }),
    ];
    const claim = claimManifest(storageClass.metadata.name);
    const created = await costOf(async () => bound(cluster, await kube.create(claims, claim)));
    expect(created.requests.filter((each) => !isBindingCheck(each))).toHaveLength(5);
    expect(created.writes).toBe(4);
    const changed = await costOf(() => changeClass(claim, fast));
    expect(changed.requests.filter((each) => !isBindingCheck(each))).toHaveLength(8);
    const reasons = (await cluster.events(await cluster.live(claims, claim)))
      .filter(({ source }) => source.component === 'stowage')
      .map(({ reason }) => reason);
    expect(reasons.toSorted()).toEqual([
      'Provisioning',
      'ProvisioningSucceeded',
      'VolumeModify',
      'VolumeModifySuccessful',
    ]);
  });

  it('writes nothing to the ledger for a claim that has its PV, and is yet to be bound', async () => {
    const className = unique('class');
    const claim = await kube.create(claims, claimManifest(className, { storage: '2Gi' }));
    const { namespace, name, uid } = claim.metadata;
    // Kubernetes never binds a PV that is too small, so the claim stays as if the binder were behind.
    await kube.create(persistentVolumes, {
      metadata: { name: `pvc-${uid}` },
      spec: {
        storageClassName: className,
        capacity: { storage: '1Gi' },
        accessModes: ['ReadWriteOnce'],
        csi: { driver: plain.name, volumeHandle: 'saved' },
        claimRef: { namespace, name, uid },
      },
    });
    const namesPv = ({ path, query }) => `${path} ${query.fieldSelector}`.includes(`pvc-${uid}`);
    const reads = () => proxy.requests.filter(namesPv).length;
    const lookedAtAfter = (action) => async () => {
      const before = reads();
      await action();
      await eventually(() => expect(reads()).toBeGreaterThan(before));
    };

    const fromBridge = await costOf(
      lookedAtAfter(() => createClass(cluster, plain, { metadata: { name: className } })),
    );
    const fromSweep = await costOf(
      lookedAtAfter(() => stowage.queues.send('pv-save', [{ ...keyOf(claims, claim), cluster: 'dev' }])),
    );
    expect([fromBridge.writes, fromSweep.writes]).toEqual([0, 0]);
    expect((await cluster.live(claims, claim)).status.phase).toBe('Pending');
    await kube.delete(claims, claim);
    await gone(cluster, claims, claim);
  });
});

describe('beside 10,000 unrelated objects', () => {
  const team = [];
  const costs = {};

  async function volumeLife() {
    const [storageClass, fast] = [
      await createClass(cluster, zonal),
      await createAttributesClass(cluster, zonal, { iops: '1' }),
    ];
    const { claim, pv } = await bound(cluster, await createClaim(cluster, storageClass));
    await changeClass(claim, fast);
    await kube.delete(attributesClasses, fast);
    await eventSeen(cluster, fast, 'DeletionHeld');
    await kube.delete(claims, claim);
    await gone(cluster, persistentVolumes, pv);
    await gone(cluster, attributesClasses, fast);
  }

  /**
   * Each minute, whatever else happens, the sweep has the SharedQuota look at its pool and its namespaces. That falls
   * into one of two runs at most, so the cheaper counts. Neither may list a kind.
   */
  async function cheaperOfTwo(action) {
    const runs = [await costOf(action), await costOf(action)];
    const [{ requests }] = runs.toSorted((a, b) => bytesOf(a.requests) - bytesOf(b.requests));
    return { requests, lists: runs.flatMap((run) => run.requests).filter(listsCluster) };
  }

  async function measure() {
    const admit = () => createPod(cluster, { metadata: { name: 'none', namespace: team[0] } });
    return { admission: await cheaperOfTwo(admit), life: await cheaperOfTwo(volumeLife) };
  }

  /**
   * The binder makes PVs Available one at a time. Waiting for each keeps it from falling thousands behind, and keeps its
   * writes out of the measurement, which is about other objects and not about other changes.
   */
  async function addAvailablePv(name) {
    const csi = { driver: 'other.test', volumeHandle: name };
    const spec = { csi, storageClassName: 'other', capacity: { storage: '1Gi' }, accessModes: ['ReadWriteOnce'] };
    const pv = await kube.create(persistentVolumes, { metadata: { name }, spec });
    await eventually(async () => expect((await cluster.live(persistentVolumes, pv)).status.phase).toBe('Available'));
  }

  function addUnrelated(namespace, index) {
    const name = `unrelated-${index}`;
    if (index % 100 === 0) return addNode(name, 'a');
    if (index % 100 === 1) return newClaim(cluster, namespace);
    if (index % 3 === 0) return createPod(cluster, { metadata: { name, namespace } });
    const attachment = { attacher: 'other.test', nodeName: 'node', source: { persistentVolumeName: name } };
    if (index % 3 === 1) return kube.create(volumeAttachments, { metadata: { name }, spec: attachment });
    return addAvailablePv(name);
  }

  beforeAll(async () => {
    team.push(...(await times(25, () => cluster.namespace({ team: 'a' }))));
    await createSharedQuota(cluster, { team: 'a' }, { pods: '100' });
    costs.empty = await measure();
    const namespace = await cluster.namespace();
    await times(UNRELATED, (index) => addUnrelated(namespace, index));
    costs.crowded = await measure();
  });

  it.each(['admission', 'life'])('one %s reads at most half as many bytes again, and lists no kind', (operation) => {
    const [empty, crowded] = [costs.empty[operation].requests, costs.crowded[operation].requests];
    expect(bytesOf(empty)).toBeGreaterThan(0);
    expect(bytesOf(crowded)).toBeLessThanOrEqual(1.5 * bytesOf(empty));
    expect(costs.crowded[operation].lists).toEqual([]);
  });

  it("recounts only the one of a SharedQuota's 25 namespaces that changed", () => {
    const lists = costs.crowded.admission.requests.filter(({ path }) => path.endsWith('/pods'));
    expect(new Set(lists.map(({ path }) => path))).toEqual(new Set([`/api/v1/namespaces/${team[0]}/pods`]));
  });
});

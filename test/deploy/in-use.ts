import { expect, it } from 'vitest';
import { resourceQuotas, sharedQuotas } from '../../functions/quota/quota.ts';
import { storageClients } from '../../functions/storage-client/resource.ts';
import {
  claims,
  configMaps,
  csiNodes,
  nodes,
  persistentVolumes,
  pods,
  secrets,
  storageClasses,
} from '../../lib/kube/resources.ts';
import { storeQuota } from '../quota/support.ts';
import { createClient, secret, startProvider, storageClass, TICKET } from '../storage-client/support.ts';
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

/** The first event also pays for a cold start. */
const COLD = 120_000;
const NO_CLASS = { metadata: { name: '' } };

export async function growAndModify(cluster, claim, driver, parameters) {
  const { name } = (await createAttributesClass(cluster, driver, parameters)).metadata;
  const spec = { volumeAttributesClassName: name, resources: { requests: { storage: '20Gi' } } };
  await cluster.edit(claims, claim, { spec });
  await eventually(async () => {
    const pv = await cluster.kube.get(persistentVolumes, { name: claim.spec.volumeName });
    expect(pv.spec).toMatchObject({ volumeAttributesClassName: name, capacity: { storage: '20Gi' } });
  }, COLD);
}

/** Gives every function real work, so that what they asked of AWS and of the clusters can be judged afterwards. */
export function itServesEveryConcern(deployment) {
  it('keeps two clusters that use the same names apart, and provisions through the gateway', async () => {
    const { east, west, driver } = deployment();
    const metadata = { name: 'twin' };
    const provision = async (cluster, storage) => {
      const own = await createClass(cluster, driver, { metadata, parameters: { from: cluster.name } });
      return bound(cluster, await createClaim(cluster, own, { metadata, storage }), COLD);
    };
    const [first, second] = await Promise.all([provision(east, '1G'), provision(west, '2G')]);
    const orderOf = ({ pv }) => driver.requests('CreateVolume', ({ name }) => name === pv.metadata.name)[0];
    expect(orderOf(first)).toMatchObject({
      parameters: { from: 'east' },
      capacityRange: { requiredBytes: '1000000000' },
    });
    expect(orderOf(second)).toMatchObject({
      parameters: { from: 'west' },
      capacityRange: { requiredBytes: '2000000000' },
    });

    await east.kube.delete(claims, first.claim);
    await gone(east, persistentVolumes, first.pv);
    const deleted = driver.requests('DeleteVolume').map(({ volumeId }) => volumeId);
    expect(deleted).toContain(first.pv.spec.csi.volumeHandle);
    expect(deleted).not.toContain(second.pv.spec.csi.volumeHandle);
    expect((await west.live(claims, second.claim)).status.phase).toBe('Bound');
  });

  it("provisions, clones, modifies and expands with a driver's Secret, which the gateway does not log", async () => {
    const { west, driver, gateway } = deployment();
    await west.kube.create(secrets, {
      metadata: { namespace: 'default', name: 'key' },
      stringData: { key: 'hunter2' },
    });
    const parameters = { 'csi.storage.k8s.io/secret-name': 'key', 'csi.storage.k8s.io/secret-namespace': 'default' };
    const own = await createClass(west, driver, { parameters });
    const { claim, pv } = await bound(west, await createClaim(west, own), COLD);
    const dataSource = { kind: 'PersistentVolumeClaim', name: claim.metadata.name };
    await bound(west, await createClaim(west, own, { dataSource }));
    await growAndModify(west, claim, driver, { iops: '100' });
    await eventually(async () => expect((await west.live(claims, claim)).metadata.finalizers).toHaveLength(1));
    expect(driver.requests('CreateVolume', ({ name }) => name === pv.metadata.name)[0].secrets).toEqual({
      key: 'hunter2',
    });
    expect(JSON.stringify(gateway.lines)).toContain('CreateVolume');
    expect(JSON.stringify(gateway.lines)).not.toContain('hunter2');
  });

  it("takes a native EBS volume through its life, in a node's zone", async () => {
    const { east } = deployment();
    const [ebs, zone] = [{ name: 'ebs.csi.aws.com' }, 'topology.kubernetes.io/zone'];
    const metadata = { name: 'node', labels: { [zone]: 'us-east-1b' } };
    await east.kube.create(nodes, { metadata });
    const drivers = [{ name: 'ebs.csi.aws.com', nodeID: 'i-1', topologyKeys: [zone] }];
    await east.kube.create(csiNodes, { metadata, spec: { drivers } });
    const { claim, pv } = await bound(
      east,
      await createClaim(east, await createClass(east, ebs), { storage: '10Gi' }),
      COLD,
    );
    await growAndModify(east, claim, ebs, { iops: '4000', tagSpecification_1: 'team=a', tagDeletion_1: 'Name2' });
    await east.kube.delete(claims, claim);
    await gone(east, persistentVolumes, pv);
  });

  it.each(['east', 'west'])("keeps a deleted claim's volume in %s's trash until it expires", async (name) => {
    const { [name]: cluster, driver } = deployment();
    const own = await createClass(cluster, driver, { metadata: { annotations: { 'stowage.dev/keep-deleted': '5s' } } });
    const { claim, pv } = await bound(cluster, await createClaim(cluster, own), COLD);
    await eventually(
      async () => expect((await cluster.live(claims, claim)).metadata.finalizers).toContain('stowage.dev/trash'),
      COLD,
    );
    await cluster.kube.delete(persistentVolumes, pv);
    await cluster.kube.delete(claims, claim);
    await eventSeen(cluster, claim, 'MovedToTrash', /kept for 5s/);
    await eventually(
      () => expect(driver.requests('DeleteVolume').map(({ volumeId }) => volumeId)).toContain(pv.spec.csi.volumeHandle),
      COLD,
    );
  });

  it('protects a claim from its creation until its pod has gone', async () => {
    const { west } = deployment();
    const claim = await eventually(async () => {
      const created = await createClaim(west, NO_CLASS);
      expect(created.metadata.finalizers).toEqual(['kubernetes.io/pvc-protection']);
      return created;
    });
    const pod = await createPod(west, claim);
    await west.kube.delete(claims, claim);
    await eventSeen(west, claim, 'DeletionHeld', new RegExp(pod.metadata.name));
    await west.forceDelete(pods, pod);
    await gone(west, claims, claim);
  });

  it.each([
    ['east', sharedQuotas],
    ['west', resourceQuotas],
  ])('enforces a quota in %s, and frees its room on a delete', async (name, kind) => {
    const cluster = deployment()[name];
    const namespace = await cluster.namespace({ team: 'a' });
    const hard = { persistentvolumeclaims: '1', configmaps: '0' };
    const quota = await storeQuota(
      cluster.kube,
      kind,
      kind === sharedQuotas
        ? {
            metadata: { name: 'team' },
            spec: { hard, pool: 'team', namespaceSelector: { matchLabels: { team: 'a' } } },
          }
        : { metadata: { name: 'team', namespace }, spec: { hard } },
      COLD,
    );
    await eventually(async () => expect((await cluster.live(kind, quota)).status?.used).toBeDefined(), COLD);
    const create = () => createClaim(cluster, NO_CLASS, { metadata: { namespace } });
    // A cold start that runs out of time may still reserve, and a dry run never does.
    const draft = claimManifest('', { metadata: { namespace } });
    await eventually(() => cluster.kube.create(claims, draft, { dryRun: true }), COLD);
    const claim = await eventually(create, COLD);
    await eventually(() => expect(create()).rejects.toThrow(/exceeded quota: team/));
    const refused = () => cluster.kube.create(configMaps, { metadata: { name: 'extra', namespace } });
    await eventually(() => expect(refused()).rejects.toThrow(/exceeded quota: team/));
    await cluster.kube.delete(claims, claim);
    await eventually(create, COLD);
  });

  it("counts Secrets where the chart is asked to, and Kubernetes' own quota is off", async () => {
    const { west } = deployment();
    const namespace = await west.namespace();
    const draft = { metadata: { name: 'keys', namespace }, spec: { hard: { secrets: '1' } } };
    const quota = await storeQuota(west.kube, resourceQuotas, draft, COLD);
    await eventually(
      async () => expect((await west.live(resourceQuotas, quota)).status?.used).toEqual({ secrets: '0' }),
      COLD,
    );
    const create = (name) => west.kube.create(secrets, { metadata: { name, namespace } });
    await eventually(() => create('first'), COLD);
    await eventually(() => expect(create('second')).rejects.toThrow(/exceeded quota: keys/));
  });

  it("brings in a storage provider's objects, and takes them away", async ({ onTestFinished }) => {
    const { east, west } = deployment();
    const provider = await startProvider([secret('provided'), storageClass('provided')]);
    onTestFinished(provider.stop);
    const serve = async (cluster) => {
      const client = await createClient(cluster, provider, { onboardingTicket: `${TICKET}-${cluster.name}` });
      const provided = () => cluster.kube.get(storageClasses, { name: 'provided' });
      await eventually(async () => expect(await provided()).toBeDefined(), COLD);
      await cluster.kube.delete(storageClients, client);
      await gone(cluster, storageClients, client);
      expect(await provided()).toBeUndefined();
    };
    await Promise.all([east, west].map(serve));
  });
}

import { unmarshall } from '@aws-sdk/util-dynamodb';
import { beforeAll, describe, expect, it, vi } from 'vitest';
import { DEV_LABELS } from '../../cli/target/ownership.ts';
import { readService } from '../../deploy/stack/service.ts';
import { loadFunction } from '../../dev/aws/lambda.ts';
import { selfSignedCertificate } from '../../dev/certificate.ts';
import { serveProvider, smallProvider } from '../../dev/provider/provider.ts';
import { RPC, SERVICE } from '../../lib/backends/csi/wire.ts';
import {
  attributesClasses,
  claims,
  persistentVolumes,
  resource,
  snapshots,
  storageClasses,
} from '../../lib/kube/resources.ts';
import { startEc2 } from '../ebs/scripted-ec2.ts';
import { startDriver } from '../support/driver.ts';
import { partsOfSuite } from '../support/harness.ts';
import { bound, claimManifest, gone } from '../support/storage.ts';
import { startStowage } from '../support/stowage.ts';
import { eventually } from '../support/wait.ts';
import { expectNoDeadLetters, fixtureOf, restoreRelease, restoreVolumes } from './fixture.ts';

const resourceQuotas = resource('v1', 'ResourceQuota', 'resourcequotas');
const sharedQuotas = resource('stowage.dev/v1alpha1', 'SharedQuota', 'sharedquotas');
const storageClients = resource('stowage.dev/v1alpha1', 'StorageClient', 'storageclients');
const IOPS = 'parameters.stowage.dev/iops';
const GIB = 2 ** 30;
/** Longer than the 36 s for which a dead worker's save may still land, and than a sweep's interval. */
const PATIENCE = 100_000;

const readFixture = fixtureOf('f122c5c');
const oldObjects = readFixture('objects');
const oldItems = readFixture('ledger').map((item) => unmarshall(item));
const oldVolumes = readFixture('volumes');
const consumers = readFixture('consumers');

const parts = partsOfSuite();
let cluster = null;
let drivers = null;
let ec2 = null;
let stowage = null;

beforeAll(async () => {
  const certificate = await selfSignedCertificate('127.0.0.1');
  const objectsFor = ({ ticket }) => [
    {
      apiVersion: 'storage.k8s.io/v1',
      kind: 'StorageClass',
      metadata: { name: `from-${ticket}` },
      provisioner: 'provider.test',
    },
  ];
  const provider = await parts.own(
    serveProvider(smallProvider({ consumers, accepts: () => true, objectsFor }), certificate),
  );
  // The provider that the objects name is gone.
  const objects = structuredClone(oldObjects);
  for (const { spec } of objects.filter(({ kind }) => kind === storageClients.kind)) {
    Object.assign(spec, { storageProviderEndpoint: provider.endpoint, caBundle: btoa(certificate.cert) });
  }
  // The way from 0.1.0 leads through 0.2.0, whose `stowage dev` labels its ConfigMap and its CRDs.
  for (const { kind, metadata } of objects) {
    const isDevs =
      kind === 'ConfigMap'
        ? metadata.name === 'stowage'
        : kind === 'CustomResourceDefinition' && metadata.name.endsWith('.stowage.dev');
    if (isDevs) metadata.labels = { ...metadata.labels, ...DEV_LABELS };
  }
  cluster = await restoreRelease(parts, readFixture, objects);
  ec2 = await parts.own(startEc2());
  drivers = {
    'plain.test': await parts.own(startDriver({ name: 'plain.test', rpcs: Object.values(RPC) })),
    'bounded.test': await parts.own(startDriver({ name: 'bounded.test' })),
    'zonal.test': await parts.own(
      startDriver({ name: 'zonal.test', plugin: [{ service: { type: SERVICE.ACCESSIBILITY_CONSTRAINTS } }] }),
    ),
  };
  restoreVolumes(drivers, oldVolumes);
  const config = {
    drivers: {
      'ebs.csi.aws.com': { native: true },
      'bounded.test': { save: { policy: 'bounded', tries: 1, interval: '1s' } },
    },
  };
  stowage = await parts.own(
    startStowage({ cluster, drivers: Object.values(drivers), config, env: { AWS_ENDPOINT_URL_EC2: ec2.endpoint } }),
  );
});

const named = (name, namespace = 'default') => ({ metadata: { name, namespace } });
const clusterScoped = (name) => ({ metadata: { name } });
const soon = (check) => eventually(check, PATIENCE);
const allVolumes = () => Object.values(drivers).flatMap(({ volumes }) => volumes.list());
const volumeWith = (handle) => allVolumes().find(({ id }) => id === handle);
const shows = (kind, object, fields) =>
  soon(async () => expect(await cluster.live(kind, object)).toMatchObject(fields));

/** The volume that the driver had for a claim of this name when the release stopped. The claim itself may be gone. */
function oldVolumeOf(name) {
  const claim = oldObjects.find(({ kind, metadata }) => kind === claims.kind && metadata.name === name);
  const uid =
    claim?.metadata.uid ??
    oldItems.find(({ object }) => object?.name === name)?.object.uid ??
    oldObjects.find(({ spec }) => spec?.claimRef?.name === name).spec.claimRef.uid;
  return oldVolumes.find(({ volume }) => volume.name === `pvc-${uid}`).volume;
}

const handleOf = async (name) => (await bound(cluster, named(name), PATIENCE)).pv.spec.csi.volumeHandle;
const createFor = (name) =>
  drivers['plain.test'].requests('CreateVolume', (request) => request.name === oldVolumeOf(name).name);

describe.concurrent('provisioning that f122c5c left unfinished', () => {
  it.each(['creating', 'creating-answered', 'creating-dead-worker', 'saving', 'saving-pv-stored'])(
    '%s: the claim gets the volume that was made for it',
    async (name) => expect(await handleOf(name)).toBe(oldVolumeOf(name).id),
  );

  it('creating-secret: the replay carries the Secret', async () => {
    expect(await handleOf('creating-secret')).toBe(oldVolumeOf('creating-secret').id);
    expect(createFor('creating-secret')[0].secrets).toEqual({ key: 'not-a-real-key' });
  });

  it("creating-topology: the replay prefers the selected node's zone", async () => {
    expect(await handleOf('creating-topology')).toBe(oldVolumeOf('creating-topology').id);
    const [{ accessibilityRequirements }] = drivers['zonal.test'].requests('CreateVolume');
    const zones = accessibilityRequirements.preferred.flatMap(({ segments }) => Object.values(segments));
    expect(zones).toEqual(['us-east-1b', 'us-east-1a']);
  });

  it('creating-clone: the clone is bound, and then its deleted source goes', async () => {
    expect(await handleOf('creating-clone')).toBe(oldVolumeOf('creating-clone').id);
    await gone(cluster, claims, named('clone-source'), PATIENCE);
    await soon(() => expect(volumeWith(oldVolumeOf('clone-source').id)).toBeUndefined());
  });

  it('creating-restore: the claim is bound, and no snapshot stays held', async () => {
    expect(await handleOf('creating-restore')).toBe(oldVolumeOf('creating-restore').id);
    await soon(async () =>
      expect((await cluster.kube.list(snapshots)).map(({ metadata }) => metadata.finalizers ?? [])).toEqual([[], []]),
    );
  });

  it('holding-source: the source is cloned, and let go of', async () => {
    const { name } = volumeWith(await handleOf('holding-source'));
    const [request] = drivers['plain.test'].requests('CreateVolume', (each) => each.name === name);
    expect(request.volumeContentSource.volume.volumeId).toBe(oldVolumeOf('source').id);
    await shows(claims, named('source'), { metadata: { finalizers: ['kubernetes.io/pvc-protection'] } });
  });

  it('holding-generation: once its class is replaced, it gets a volume without the spent client token', async () => {
    await cluster.kube.delete(storageClasses, await cluster.live(storageClasses, clusterScoped('ebs')));
    await cluster.kube.create(storageClasses, { ...clusterScoped('ebs'), provisioner: 'ebs.csi.aws.com' });
    expect([await handleOf('holding-generation')]).toEqual([...ec2.volumes.keys()]);
    const [spent] = readFixture('ec2-calls');
    expect(ec2.requests('CreateVolume').map(({ ClientToken }) => ClientToken)).not.toContain(spent.ClientToken);
  });

  it.each(['refused', 'queued-claim'])('%s: the claim gets a volume', async (name) => {
    expect(volumeWith(await handleOf(name))).toBeDefined();
  });

  it('discarding: the volume is deleted, and the claim gets another', async () => {
    expect(await handleOf('discarding')).not.toBe(oldVolumeOf('discarding').id);
    expect(volumeWith(oldVolumeOf('discarding').id)).toBeUndefined();
  });

  it.each(['creating-claim-gone', 'saving-claim-gone', 'discarding-claim-gone', 'deleting', 'queued-deletion'])(
    '%s: the volume is deleted',
    (name) => soon(() => expect(volumeWith(oldVolumeOf(name).id)).toBeUndefined()),
  );

  it('deleting-dead-worker: the PV of the deleted volume goes', () =>
    gone(
      cluster,
      persistentVolumes,
      oldObjects.find(({ spec }) => spec?.claimRef?.name === 'deleting-dead-worker'),
      PATIENCE,
    ));

  it('saving-then-retained: the volume is kept, and an Event says so', async () => {
    const { object } = oldItems.find((item) => item.object?.name === 'saving-then-retained');
    await soon(async () => expect(await cluster.events({ metadata: object }, 'VolumeKept')).not.toEqual([]));
    expect(volumeWith(oldVolumeOf('saving-then-retained').id)).toBeDefined();
  });
});

describe.concurrent('changes that f122c5c left unfinished', () => {
  it.each(['modify-uncertain', 'modify-partial', 'modify-infeasible'])(
    '%s: the volume gets the class last asked for',
    async (name) => {
      await shows(claims, named(name), { status: { currentVolumeAttributesClassName: 'fast' } });
      expect((await cluster.live(claims, named(name))).status.modifyVolumeStatus).toBeUndefined();
      expect(volumeWith(oldVolumeOf(name).id).attributes).toEqual({ iops: '6000' });
    },
  );

  it.each(['expand-uncertain', 'expand-dead-worker', 'expand-infeasible', 'queued-expansion'])(
    '%s: the volume gets the size last asked for',
    async (name) => {
      await shows(claims, named(name), { status: { capacity: { storage: '2Gi' } } });
      expect(volumeWith(oldVolumeOf(name).id).bytes).toBe(String(2 * GIB));
    },
  );

  it('abandoned: the retained PV is told its new size', () =>
    shows(persistentVolumes, clusterScoped(oldVolumeOf('abandoned').name), { spec: { capacity: { storage: '2Gi' } } }));

  it('objects that nothing uses are let go of', async () => {
    await gone(cluster, attributesClasses, clusterScoped('unused'), PATIENCE);
    await gone(cluster, persistentVolumes, clusterScoped('queued-pv'), PATIENCE);
  });
});

describe.concurrent('StorageClients that f122c5c left unfinished', () => {
  it.each(['ticket-sent', 'id-received', 'syncing', 'queued-client'])(
    '%s: it has one consumer, and its class',
    async (name) => {
      await shows(storageClasses, clusterScoped(`from-${name}`), { provisioner: 'provider.test' });
      const { status } = await cluster.live(storageClients, clusterScoped(name));
      expect(consumers.filter(({ ticket }) => ticket === name).map(({ id }) => id)).toEqual([status.id]);
    },
  );

  it('offboarding: it leaves the provider, and its class goes', async () => {
    await gone(cluster, storageClients, clusterScoped('offboarding'), PATIENCE);
    expect(consumers.map(({ ticket }) => ticket)).not.toContain('offboarding');
    expect(await cluster.live(storageClasses, clusterScoped('from-offboarding'))).toBeUndefined();
  });
});

describe.concurrent('quotas that f122c5c counted', () => {
  const request = (namespace, storageClass, storage) =>
    cluster.kube.create(claims, claimManifest(storageClass, { storage, metadata: { namespace } }), { dryRun: true });

  it.each([
    ['reserved', 1],
    ['recounting', 2],
    ['queued-quota', 0],
  ])('%s: the claims count, and no stale reservation does', async (namespace, used) => {
    await shows(resourceQuotas, named('disks', namespace), {
      status: { used: { 'requests.storage': used ? `${used}Gi` : '0' } },
    });
    await soon(() => request(namespace, '', `${5 - used}Gi`));
    await expect(request(namespace, '', `${6 - used}Gi`)).rejects.toThrow(/exceeded quota/);
  });

  it("the pool has neither the deleted member's share nor a stale reservation", async () => {
    await shows(sharedQuotas, clusterScoped('pool-member'), { status: { used: { [IOPS]: '3k' } } });
    for (const iops of ['7000', '7001']) {
      await cluster.kube.create(storageClasses, {
        ...clusterScoped(`iops-${iops}`),
        provisioner: 'plain.test',
        parameters: { iops },
      });
    }
    await soon(() => request('pool-member', 'iops-7000', '1Gi'));
    await expect(request('pool-member', 'iops-7001', '1Gi')).rejects.toThrow(/exceeded quota/);
  });

  // Neither a watch nor the sweep can see a quota that is gone, so only the queued message leads to this.
  it("a deleted quota's counter is removed", async () => {
    const { uid } = readFixture('messages')
      .map(({ body }) => JSON.parse(body))
      .find(({ kind, namespace }) => kind === resourceQuotas.kind && namespace === 'unquoted');
    const itsItems = (items) => items.filter(({ pk }) => pk.includes(uid));
    expect(itsItems(oldItems)).toHaveLength(1);
    await soon(async () => expect(itsItems(await stowage.ledgerItems())).toEqual([]));
  });
});

describe('in the end', () => {
  it('only the entry of the kept volume is left, and every other volume has its PV', () =>
    soon(async () => {
      const entries = (await stowage.ledgerItems()).filter(({ pk }) => pk === 'dev#work');
      expect(entries.map(({ object }) => object.name)).toEqual(['saving-then-retained']);
      const handles = (await cluster.kube.list(persistentVolumes)).map(({ spec }) => spec.csi.volumeHandle);
      const volumes = [...allVolumes().map(({ id }) => id), ...ec2.volumes.keys()];
      expect(volumes.toSorted()).toEqual([...handles, oldVolumeOf('saving-then-retained').id].toSorted());
    }));

  it('no message has gone to a dead-letter queue', () => expectNoDeadLetters(stowage, readFixture('messages')));

  it("the recorded calls of quota's admission are answered", async () => {
    for (const [name, value] of Object.entries(stowage.session.env)) vi.stubEnv(name, value);
    const answers = [];
    for (const call of readFixture('admission').filter((each) => each.function === 'quota-admission')) {
      const invoke = await loadFunction(call.function, readService().functions[call.function]);
      const { responses } = await invoke(call.event);
      expect(responses.map(({ uid }) => uid)).toEqual(call.event.requests.map(({ uid }) => uid));
      answers.push(...responses);
    }
    const [fits, tooLarge] = answers;
    expect(fits.allowed).toBe(true);
    expect(tooLarge).toMatchObject({ allowed: false, status: { message: expect.stringContaining('exceeded quota') } });
  });
});

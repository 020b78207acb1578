import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { claims, persistentVolumes } from '../../lib/kube/resources.ts';
import { crashScenarios } from '../pv-save/crash-scenarios.ts';
import { partsOfSuite } from '../support/harness.ts';
import { unique } from '../support/scratch.ts';
import {
  bound,
  claimManifest,
  createAttributesClass,
  createClaim,
  createClass,
  eventSeen,
  gone,
} from '../support/storage.ts';
import { eventually } from '../support/wait.ts';
import { retiredNameScenarios } from '../upgrade/retired-name.ts';
import { EBS, startNative } from './fixture.ts';
import { ec2Error, startEc2 } from './scripted-ec2.ts';

const parts = partsOfSuite();
const ec2 = await parts.own(startEc2());
const native = await startNative(ec2.endpoint, { timeout: '4s', backoff: { max: '2s' } }, { parts });
const { cluster } = native;

describe('crashes', () => {
  let mends = [];
  const answers = {
    normally: () => [],
    // The search lags too, or the first replay would find the volume by name.
    never: () => [
      ec2.script('CreateVolume', (_query, proceed) => proceed() && new Promise(() => {})),
      ec2.script('DescribeVolumes', () => ({ volumeSet: [] })),
    ],
    'with-final-errors': () => [ec2.fail('*', 'UnauthorizedOperation', 403)],
  };
  const answerCreates = (mode) => {
    for (const mend of mends) mend();
    mends = answers[mode]();
  };
  crashScenarios(() => ({
    cluster,
    stowage: native.stowage,
    backend: { ...EBS, handles: () => [...ec2.volumes.keys()], answerCreates },
  }));
});

describe.concurrent('a size and a class that are wanted together', () => {
  async function change(parameters, prepare = (_volume) => {}) {
    const [storageClass, { metadata }] = await Promise.all([
      createClass(cluster, EBS),
      createAttributesClass(cluster, EBS, parameters),
    ]);
    const { claim, pv } = await bound(cluster, await createClaim(cluster, storageClass, { volumeMode: 'Block' }));
    const volume = ec2.volumes.get(pv.spec.csi.volumeHandle);
    prepare(volume);
    const spec = { volumeAttributesClassName: metadata.name, resources: { requests: { storage: '20Gi' } } };
    await cluster.edit(claims, claim, { spec });
    const shows = (status) =>
      eventually(async () => expect(await cluster.live(claims, claim)).toMatchObject({ status }));
    const done = { capacity: { storage: '20Gi' }, currentVolumeAttributesClassName: metadata.name };
    return { claim, volume, shows, done };
  }

  it('go to EC2 as one modification', async () => {
    const { volume, shows, done } = await change({ iops: '5000' });
    await shows(done);
    expect(volume.modifications).toMatchObject([{ targetSize: 20, targetIops: 5000 }]);
  });

  it('stay together while the daily allowance is spent', async () => {
    const spent = Array(4).fill({ modificationState: 'completed' });
    const { claim, volume, shows, done } = await change({ iops: '5000' }, (volume) =>
      volume.modifications.push(...spent),
    );
    await eventSeen(cluster, claim, 'VolumeModifyFailed', /VolumeModificationRateExceeded/);
    await eventSeen(cluster, claim, 'VolumeResizeFailed', /VolumeModificationRateExceeded/);
    volume.modifications.length = 0;
    await shows(done);
    expect(volume.modifications).toHaveLength(1);
  });

  it('part when one of them is infeasible', async () => {
    const { volume, shows } = await change({ throughput: '9999' });
    await shows({ capacity: { storage: '20Gi' }, modifyVolumeStatus: { status: 'Infeasible' } });
    expect(volume).toMatchObject({ size: 20, throughput: 125 });
  });
});

it('keeps a volume that its role may not reach, says how to tag it, and goes on once that is done', async () => {
  const storageClass = await createClass(cluster, EBS);
  const { claim, pv } = await bound(cluster, await createClaim(cluster, storageClass, { volumeMode: 'Block' }));
  const { volumeId, tags } = ec2.volumes.get(pv.spec.csi.volumeHandle);
  const key = 'ebs.csi.aws.com/cluster-name';
  onTestFinished(
    ec2.script('*', (query, proceed) => {
      if (query.VolumeId === volumeId && !tags[key]) throw ec2Error('UnauthorizedOperation', 403);
      return proceed();
    }),
  );
  const command = new RegExp(
    `aws ec2 create-tags --region us-east-1 --tags Key=${key},Value=dev --resources ${volumeId}$`,
  );

  delete tags[key];
  await cluster.edit(claims, claim, { spec: { resources: { requests: { storage: '20Gi' } } } });
  await eventSeen(cluster, claim, 'VolumeResizeFailed', command);
  tags[key] = 'dev';
  await eventually(async () => expect((await cluster.live(claims, claim)).status.capacity.storage).toBe('20Gi'));

  delete tags[key];
  await cluster.kube.delete(claims, claim);
  await eventSeen(cluster, pv, 'VolumeFailedDelete', command);
  expect(await cluster.live(persistentVolumes, pv)).toMatchObject({ status: { phase: 'Released' } });
  tags[key] = 'dev';
  await gone(cluster, persistentVolumes, pv);
  expect(ec2.volumes.has(volumeId)).toBe(false);
});

function createPv(source) {
  const spec = { storageClassName: 'static', capacity: { storage: '1Gi' }, accessModes: ['ReadWriteOnce'], ...source };
  return cluster.kube.create(persistentVolumes, { metadata: { name: unique('pv') }, spec });
}

it('goes on with a new client token when EC2 has spoiled the first', async () => {
  const before = ec2.requests('CreateVolume').length;
  ec2.newVolumes = 'error';
  const claim = await createClaim(cluster, await createClass(cluster, EBS));
  await eventSeen(cluster, claim, 'ProvisioningFailed', /accepted the volume and then failed/);
  ec2.newVolumes = 'available';
  const { pv } = await bound(cluster, claim);
  const made = [...ec2.volumes.values()].filter(({ tags }) => tags.CSIVolumeName === pv.metadata.name);
  expect(made).toMatchObject([{ volumeId: pv.spec.csi.volumeHandle, status: 'available' }]);
  expect(
    new Set(
      ec2
        .requests('CreateVolume')
        .slice(before)
        .map(({ ClientToken }) => ClientToken),
    ).size,
  ).toBeGreaterThan(1);
});

it('deletes a plain copy that has the name of an encrypted clone, and makes the clone anew', async () => {
  const source = await bound(cluster, await createClaim(cluster, await createClass(cluster, EBS)));
  const storageClass = await createClass(cluster, EBS, { parameters: { encrypted: 'true' } });
  const mend = ec2.script('CopyVolumes', (query, proceed) => {
    mend();
    delete query.Encrypted;
    return proceed();
  });
  const dataSource = { kind: claims.kind, name: source.claim.metadata.name };
  const { claim, pv } = await bound(cluster, await createClaim(cluster, storageClass, { dataSource }));
  await eventSeen(cluster, claim, 'ProvisioningFailed', /is not encrypted.*was deleted/);
  const made = [...ec2.volumes.values()].filter(({ tags }) => tags.CSIVolumeName === pv.metadata.name);
  expect(made).toMatchObject([{ volumeId: pv.spec.csi.volumeHandle, encrypted: true }]);
});

describe('leaked volumes', () => {
  const add = (name, fields = {}, clusterId = 'dev') =>
    ec2.add({
      tags: { [`kubernetes.io/cluster/${clusterId}`]: 'owned', ...(name && { CSIVolumeName: name }) },
      ...fields,
    });
  const listed = async (kube?) => (await native.leaks(kube)).map(({ name }) => name);

  it('are the provisioned volumes that nothing accounts for, from every page', async () => {
    const hourAgo = Date.now() - 3_600_000;
    const leaked = [add('pvc-young'), add('pvc-old', { size: 7, createTime: new Date(hourAgo).toISOString() })];
    add(undefined);
    add('pvc-elsewhere', {}, 'other');
    add('pvc-going', { status: 'deleting' });
    await createPv({ awsElasticBlockStore: { volumeID: `aws://us-east-1a/${add('pvc-in-tree').volumeId}` } });
    add(`pvc-${(await cluster.kube.create(claims, claimManifest('stock'))).metadata.uid}`);

    expect(await native.leaks()).toMatchObject([
      { name: leaked[0].volumeId },
      { name: leaked[1].volumeId, since: hourAgo, message: expect.stringMatching(/^7 GiB/) },
    ]);
    for (const { volumeId } of leaked) expect(ec2.volumes.delete(volumeId)).toBe(true);
  });

  it('do not include a volume that only the ledger knows, even if its PV is saved during the search', async () => {
    const storageClass = await createClass(cluster, EBS, { reclaimPolicy: 'Retain' });
    const allow = await cluster.refuseVolumes(storageClass.metadata.name);
    const claim = await createClaim(cluster, storageClass);
    await eventSeen(cluster, claim, 'ProvisioningFailed', /PVs are refused/);
    await cluster.forceDelete(claims, claim);
    expect(await listed()).toEqual([]);

    const listAs = async (resource, ...rest) => {
      const items = await cluster.kube.listAs(resource, ...rest);
      if (resource !== persistentVolumes) return items;
      await allow();
      await eventually(async () => expect(await native.stowage.entries('pv-save')).toEqual([]));
      return items;
    };
    expect(await listed({ listAs })).toEqual([]);
  });
});

const setting = () => ({ cluster, ec2, stowage: native.stowage });

retiredNameScenarios(setting, { sidecarsLead: false });

describe("with the driver's sidecars and its cluster id", () => {
  beforeAll(async () => {
    await native.stowage.kill('SIGTERM');
    const settings = { native: true, clusterId: 'flag', sidecars: {}, backoff: { max: '2s' } };
    await native.stowage.start({ drivers: { [EBS.name]: settings } });
  });
  retiredNameScenarios(setting, { sidecarsLead: true });
});

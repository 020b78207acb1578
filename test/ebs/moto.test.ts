import { CreateSnapshotCommand, CreateVolumeCommand, DescribeVolumesCommand, EC2Client } from '@aws-sdk/client-ec2';
import { beforeAll, describe, expect, it } from 'vitest';
import { EbsBackend } from '../../lib/backends/ebs/backend.ts';
import { Ec2 } from '../../lib/backends/ebs/ec2.ts';
import { tagsOf } from '../../lib/backends/ebs/tags.ts';
import { systemClock } from '../../lib/clock.ts';
import { claims, csiNodes, nodes, persistentVolumes, pods } from '../../lib/kube/resources.ts';
import { packageFile } from '../../lib/package-file.ts';
import { partsOfSuite } from '../support/harness.ts';
import { unique } from '../support/scratch.ts';
import { createSnapshot, installSnapshotKinds } from '../support/snapshots.ts';
import {
  bound,
  createAttributesClass,
  createClaim,
  createClass,
  createPod,
  eventSeen,
  gone,
} from '../support/storage.ts';
import { haveTools, startMoto } from '../support/tools.ts';
import { eventually } from '../support/wait.ts';
import { EBS, startNative, ZONE } from './fixture.ts';

const IN_TREE = { name: 'kubernetes.io/aws-ebs' };

describe.skipIf(!haveTools).concurrent('native EBS against moto', () => {
  const parts = partsOfSuite();
  let cluster = null;
  let moto = null;
  let native = null;
  let ec2 = null;

  beforeAll(async () => {
    moto = await parts.own(startMoto());
    ec2 = new EC2Client({ endpoint: moto.endpoint });
    // moto loads its EC2 on the first request, which can take longer than a call may.
    await ec2.send(new DescribeVolumesCommand({}));
    const settings = { clusterId: 'prod', extraTags: { team: 'storage' } };
    native = await startNative(moto.endpoint, settings, { parts, scheduler: true, prepare: installSnapshotKinds });
    cluster = native.cluster;
    await cluster.kubectl('apply', '-f', packageFile('examples/ebs.yaml'));
  }, 600_000);

  const volumeOf = async ({ spec }) =>
    (
      await ec2.send(
        new DescribeVolumesCommand({
          VolumeIds: [spec.csi?.volumeHandle ?? spec.awsElasticBlockStore.volumeID.split('/').at(-1)],
        }),
      )
    ).Volumes[0];

  it("takes the example's claim through creation, a change of class and size, and deletion", async () => {
    const example = { metadata: { name: 'ebs-data', namespace: 'default' } };
    const annotations = { 'volume.kubernetes.io/selected-node': 'us-east-1b' };
    await cluster.edit(claims, example, { metadata: { annotations } });
    const { claim, pv } = await bound(cluster, example);
    expect(pv.metadata.annotations['pv.kubernetes.io/provisioned-by']).toBe(EBS.name);
    expect(pv.spec.csi).toMatchObject({ driver: 'ebs.csi.aws.com', fsType: 'ext4' });
    expect(pv.spec.nodeAffinity.required.nodeSelectorTerms).toEqual([
      { matchExpressions: [{ key: ZONE, operator: 'In', values: ['us-east-1b'] }] },
    ]);
    const made = await volumeOf(pv);
    expect(made).toMatchObject({ Size: 20, Iops: 3000, Encrypted: true, AvailabilityZone: 'us-east-1b' });
    expect(Object.fromEntries(tagsOf(made))).toMatchObject({ namespace: 'default', team: 'storage' });

    const spec = { volumeAttributesClassName: 'ebs-fast', resources: { requests: { storage: '30Gi' } } };
    await cluster.edit(claims, claim, { spec });
    await eventually(async () =>
      expect((await cluster.live(claims, claim)).status).toMatchObject({
        currentVolumeAttributesClassName: 'ebs-fast',
        allocatedResourceStatuses: { storage: 'NodeResizePending' },
      }),
    );
    expect(await volumeOf(pv)).toMatchObject({ Size: 30, Iops: 6000, Throughput: 500 });

    await cluster.kube.delete(claims, claim);
    await gone(cluster, persistentVolumes, pv);
    await expect(volumeOf(pv)).rejects.toMatchObject({ name: 'InvalidVolume.NotFound' });
  });

  it("restores a snapshot that the EBS CSI driver's snapshotter took", async () => {
    const storageClass = await createClass(cluster, EBS);
    const source = await bound(cluster, await createClaim(cluster, storageClass));
    const { SnapshotId } = await ec2.send(new CreateSnapshotCommand({ VolumeId: source.pv.spec.csi.volumeHandle }));
    const { metadata } = await createSnapshot(cluster, { name: 'ebs.csi.aws.com' }, SnapshotId);
    const dataSource = { apiGroup: 'snapshot.storage.k8s.io', kind: 'VolumeSnapshot', name: metadata.name };
    const { pv } = await bound(cluster, await createClaim(cluster, storageClass, { dataSource }));
    expect(await volumeOf(pv)).toMatchObject({ SnapshotId });
  });

  it('lists a volume that the stock provisioner leaked, and none that has a PV', async () => {
    await bound(cluster, await createClaim(cluster, await createClass(cluster, EBS)));
    const Tags = [
      { Key: 'kubernetes.io/cluster/prod', Value: 'owned' },
      { Key: 'CSIVolumeName', Value: 'pvc-leaked' },
    ];
    const input = { AvailabilityZone: 'us-east-1a', Size: 7, TagSpecifications: [{ ResourceType: 'volume', Tags }] };
    const { VolumeId } = await ec2.send(new CreateVolumeCommand(input));
    expect(await native.leaks()).toMatchObject([
      { name: VolumeId, message: expect.stringMatching(/^7 GiB.*pvc-leaked/) },
    ]);
  });

  it('keeps an in-tree volume in the trash, restores it, and deletes it at its expiry', {
    timeout: 120_000,
  }, async () => {
    const keep = (time) => ({ metadata: { annotations: { 'stowage.dev/keep-deleted': time } } });
    const storageClass = await createClass(cluster, IN_TREE, keep('1h'));
    const { claim, pv } = await bound(cluster, await createClaim(cluster, storageClass));
    const deleteCovered = async (covered) => {
      await eventually(async () =>
        expect((await cluster.live(claims, covered)).metadata.finalizers).toContain('stowage.dev/trash'),
      );
      await cluster.kube.delete(claims, covered);
      await gone(cluster, claims, covered);
    };
    await deleteCovered(claim);
    const again = await bound(
      cluster,
      await createClaim(cluster, storageClass, { ...keep('2s'), volumeName: pv.metadata.name }),
    );
    expect(await volumeOf(pv)).toMatchObject({ State: 'available' });
    await deleteCovered(again.claim);
    await gone(cluster, persistentVolumes, pv);
    await expect(volumeOf(pv)).rejects.toThrow(/does not exist/);
  });

  const grow = async (claim, storage) => {
    await cluster.edit(claims, claim, { spec: { resources: { requests: { storage } } } });
    await eventually(async () =>
      expect((await cluster.live(claims, claim)).status.allocatedResourceStatuses).toEqual({
        storage: 'NodeResizePending',
      }),
    );
  };
  const remove = async (claim, pv) => {
    await cluster.kube.delete(claims, claim);
    await gone(cluster, persistentVolumes, pv);
    await expect(volumeOf(pv)).rejects.toMatchObject({ name: 'InvalidVolume.NotFound' });
  };
  const createPv = (annotations, spec) =>
    cluster.kube.create(persistentVolumes, {
      metadata: { name: unique('pv'), annotations },
      spec: { capacity: { storage: '1Gi' }, accessModes: ['ReadWriteOnce'], ...spec },
    });

  it("provisions, grows and deletes a claim of EKS's in-tree gp2 class", async () => {
    const gp2 = { parameters: { type: 'gp2', fsType: 'ext4' }, volumeBindingMode: 'WaitForFirstConsumer' };
    const allowedTopologies = [{ matchLabelExpressions: [{ key: ZONE, values: ['us-east-1b'] }] }];
    const metadata = { annotations: { 'volume.kubernetes.io/selected-node': 'us-east-1b' } };
    const storageClass = await createClass(cluster, IN_TREE, { ...gp2, allowedTopologies });
    const { claim, pv } = await bound(cluster, await createClaim(cluster, storageClass, { metadata }));
    expect(pv.spec.csi).toBeUndefined();
    expect(pv).toMatchObject({
      metadata: {
        labels: { [ZONE]: 'us-east-1b', 'topology.kubernetes.io/region': 'us-east-1' },
        annotations: { 'pv.kubernetes.io/provisioned-by': IN_TREE.name, 'pv.kubernetes.io/migrated-to': EBS.name },
      },
      spec: { awsElasticBlockStore: { fsType: 'ext4' } },
    });
    expect(await volumeOf(pv)).toMatchObject({ Size: 1, VolumeType: 'gp2', AvailabilityZone: 'us-east-1b' });

    const attributes = await createAttributesClass(cluster, EBS, { type: 'gp3' });
    await cluster.edit(claims, claim, { spec: { volumeAttributesClassName: attributes.metadata.name } });
    await eventSeen(cluster, claim, 'VolumeModifyFailed', /an in-tree volume cannot have/);
    await grow(claim, '5Gi');
    expect(await volumeOf(pv)).toMatchObject({ Size: 5, VolumeType: 'gp2' });
    await remove(claim, pv);
  });

  it('grows and deletes a volume that the in-tree plugin made', async () => {
    const { VolumeId } = await ec2.send(new CreateVolumeCommand({ AvailabilityZone: 'us-east-1a', Size: 1 }));
    const storageClass = await createClass(cluster, IN_TREE);
    const pv = await createPv(
      { 'pv.kubernetes.io/provisioned-by': IN_TREE.name },
      {
        storageClassName: storageClass.metadata.name,
        persistentVolumeReclaimPolicy: 'Delete',
        awsElasticBlockStore: { volumeID: `aws://us-east-1a/${VolumeId}` },
      },
    );
    const { claim } = await bound(cluster, await createClaim(cluster, storageClass, { volumeName: pv.metadata.name }));
    await grow(claim, '2Gi');
    expect(await volumeOf(pv)).toMatchObject({ Size: 2 });
    await remove(claim, pv);
  });

  it('has the scheduler place 3 of 6 pods on a node that takes 3 volumes', async () => {
    const metadata = { name: 'small', labels: { [ZONE]: 'us-east-1a', size: 'small' } };
    const drivers = [{ name: EBS.name, nodeID: 'small', topologyKeys: [ZONE], allocatable: { count: 3 } }];
    const room = { cpu: '8', memory: '8Gi', pods: '110' };
    const node = await cluster.kube.create(nodes, { metadata, status: { capacity: room, allocatable: room } });
    await cluster.kube.create(csiNodes, { metadata, spec: { drivers } });
    await cluster.edit(nodes, node, { spec: { taints: null } });
    const storageClass = await createClass(cluster, EBS, { volumeBindingMode: 'WaitForFirstConsumer' });
    const unplaced = { nodeName: undefined, nodeSelector: { size: 'small' } };
    const six = await Promise.all(
      Array.from({ length: 6 }, async () => createPod(cluster, await createClaim(cluster, storageClass), unplaced)),
    );
    const fate = ({ spec, status }) => spec.nodeName ?? /max volume count/.exec(status.conditions?.[0]?.message)?.[0];
    await eventually(async () => {
      const live = await Promise.all(six.map((pod) => cluster.live(pods, pod)));
      expect(live.map(fate).sort()).toEqual([...Array(3).fill('max volume count'), ...Array(3).fill('small')]);
    });
  });

  it('passes both probes, which change nothing', async () => {
    const { pv } = await bound(cluster, await createClaim(cluster, await createClass(cluster, EBS)));
    const before = await volumeOf(pv);
    const owner = { clusterId: 'probe', extraTags: {} };
    const backend = new EbsBackend(new Ec2({ endpoint: moto.endpoint }, systemClock), owner);
    for (const calls of ['provision', 'modify']) await backend.probe(calls, Date.now() + 20_000);
    const Filters = [{ Name: 'tag-key', Values: ['kubernetes.io/cluster/probe'] }];
    expect((await ec2.send(new DescribeVolumesCommand({ Filters }))).Volumes).toEqual([]);
    expect(await volumeOf(pv)).toEqual(before);
  });
});

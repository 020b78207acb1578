import { afterEach, beforeEach, describe, expect, it } from 'vitest';
import { severityOf } from '../../functions/modify/decide.ts';
import { classifyCreate } from '../../functions/pv-save/provision/decide.ts';
import { metadataParameters } from '../../lib/backends/access-mode.ts';
import { EbsBackend } from '../../lib/backends/ebs/backend.ts';
import { Ec2 } from '../../lib/backends/ebs/ec2.ts';
import { driversSettings } from '../../lib/config/driver.ts';
import { failure, steppedClock } from './calls.ts';
import { ec2Error, startEc2 } from './scripted-ec2.ts';

const GI = 2n ** 30n;
const MOUNT = { accessMode: 'SINGLE_NODE_WRITER', mount: { fsType: 'ext4', mountFlags: [] } };
const METADATA = metadataParameters({ name: 'data', namespace: 'ns-prod-42' }, 'pvc-1');

let ec2 = null;
let backend = null;
const clock = steppedClock();

beforeEach(async () => {
  ec2 = await startEc2();
  clock.onPause = () => {};
  const owner = { clusterId: 'prod', extraTags: { team: 'storage' } };
  backend = new EbsBackend(new Ec2({ endpoint: ec2.endpoint, region: 'us-east-1' }, clock), owner);
});
afterEach(() => ec2.stop());

const call = () => ({ deadline: clock.now() + 20_000, secrets: {} });
const place = (segment) => ({
  requisite: [{ 'topology.kubernetes.io/zone': 'us-east-1a' }, segment],
  preferred: [segment],
});

function create(parameters = {}, fields = {}) {
  const topology = place({ 'topology.kubernetes.io/zone': 'us-east-1b' });
  const request = { name: 'pvc-1', bytes: String(10n * GI), usages: [MOUNT], mutableParameters: {}, topology };
  return backend.create({ ...request, parameters: { ...METADATA, ...parameters }, ...fields }, call());
}
const createFailure = async (...args) => classifyCreate(await failure(create(...args)), { mayReschedule: true });
const modify = ({ volumeId }, parameters) => backend.modify(volumeId, parameters, call());
const modifyFailure = async (...args) => severityOf('modify', (await failure(modify(...args))).code);

describe('creating', () => {
  it("makes a volume in the preferred zone, in whole GiB, with the EBS CSI driver's tags", async () => {
    const volume = await create({ tagSpecification_1: 'for=a=b', blockSize: '4096' }, { bytes: String(GI + 1n) });
    expect(volume).toMatchObject({
      bytes: 2n * GI,
      context: { blocksize: '4096' },
      topology: [{ 'topology.kubernetes.io/zone': 'us-east-1b' }],
    });
    expect(ec2.volumes.get(volume.handle).tags).toEqual({
      CSIVolumeName: 'pvc-1',
      KubernetesCluster: 'prod',
      Name: 'prod-dynamic-pvc-1',
      'ebs.csi.aws.com/cluster': 'true',
      'ebs.csi.aws.com/cluster-name': 'prod',
      'kubernetes.io/cluster/prod': 'owned',
      'kubernetes.io/created-for/pv/name': 'pvc-1',
      'kubernetes.io/created-for/pvc/name': 'data',
      'kubernetes.io/created-for/pvc/namespace': 'ns-prod-42',
      for: 'a=b',
      team: 'storage',
    });
  });

  it.for([
    [{}, {}, { VolumeType: 'gp3', Size: '10' }],
    [{ kmsKeyId: 'key', Throughput: '250' }, {}, { Encrypted: 'true', KmsKeyId: 'key', Throughput: '250' }],
    [{ type: 'io1', iopsPerGB: '20' }, {}, { Iops: '200' }],
    [{ type: 'io1', iopsPerGB: '60' }, {}, { Iops: '500' }],
    [{ type: 'io1', iopsPerGB: '1' }, {}, { Iops: '10' }],
    [{ type: 'io1', iopsPerGB: '1', allowAutoIOPSPerGBIncrease: 'true' }, {}, { Iops: '100' }],
    [{ iopsPerGB: '400' }, { mutableParameters: { type: 'io2', iops: '7000' } }, { VolumeType: 'io2', Iops: '7000' }],
    [{ type: 'io2' }, { usages: [{ accessMode: 'MULTI_NODE_MULTI_WRITER' }] }, { MultiAttachEnabled: 'true' }],
    [{ type: 'io2a' }, { usages: [{ accessMode: 'MULTI_NODE_MULTI_WRITER' }] }, { MultiAttachEnabled: 'true' }],
    [{ type: 'io2a', iops: '500000' }, {}, { Iops: '256000' }],
    [{ type: 'gp3a', iops: '500000', throughput: '500' }, {}, { Iops: '80000', Throughput: '500' }],
    [{ type: 'gp3a', iopsPerGB: '1', allowAutoIOPSPerGBIncrease: 'true' }, {}, { Iops: '1000' }],
    [{}, { topology: place({ 'topology.ebs.csi.aws.com/zone': 'us-east-1c' }) }, { AvailabilityZone: 'us-east-1c' }],
    [{}, { topology: place({ 'topology.k8s.aws/zone-id': 'use1-az2' }) }, { AvailabilityZoneId: 'use1-az2' }],
    [{}, { topology: undefined }, { AvailabilityZone: expect.stringMatching(/^us-east-1[abc]$/) }],
    [
      { volumeInitializationRate: '200' },
      { source: { snapshot: 's' } },
      { SnapshotId: 's', VolumeInitializationRate: '200' },
    ],
  ])('turns %j and %j into the request', async ([parameters, fields, expected]) => {
    await create(parameters, fields);
    expect(ec2.requests('CreateVolume')).toMatchObject([expected]);
  });

  it('places a volume on an Outpost, and says so in its topology', async () => {
    const parts = { partition: 'aws', region: 'us-east-1', 'account-id': '1', 'outpost-id': 'op-1' };
    const segment = Object.fromEntries(Object.entries(parts).map(([k, v]) => [`topology.ebs.csi.aws.com/${k}`, v]));
    segment['topology.kubernetes.io/zone'] = 'us-east-1a';
    expect((await create({}, { topology: place(segment) })).topology).toEqual([segment]);
  });

  it.for([
    ['{{ .PVCNamespace }}/{{.PVCName}}', 'ns-prod-42/data'],
    ['{{ .PVCNamespace | contains "prod" }}', 'true'],
    ['{{ .PVCNamespace | field "-" 1 | toUpper }}', 'PROD'],
    ['{{ substring 0 3 .PVName }}', 'pvc'],
  ])('fills in the template %s', async ([template, value]) => {
    const { handle } = await create({ tagSpecification_1: `constructor=${template}` });
    expect(ec2.volumes.get(handle).tags.constructor).toBe(value);
  });

  it.for([
    [{ speed: 'high' }, /parameter speed is unknown/],
    [{ type: 'gp9' }, /type must be one of/],
    [{ iops: '3k' }, /iops must be a whole number/],
    [{ iops: '1', iopsPerGB: '1' }, /not both/],
    [{ iops: '1', IOPS: '2' }, /given twice/],
    [{ encrypted: 'yes' }, /must be true or false/],
    [{ blockSize: '1 -F' }, /letters and digits/],
    [{ ext4ClusterSize: '16384' }, /needs ext4BigAlloc/],
    [{ numberOfInodes: '9' }, /only for ext3, ext4/, { usages: [{ accessMode: 'SINGLE_NODE_WRITER' }] }],
    [{ tagSpecification_1: 'plain' }, /key=value/],
    [{ tagSpecification_1: 'CSIVolumeName=other' }, /reserved/],
    [{ tagSpecification_1: 'a={{ .Secret }}' }, /\.Secret is not known/],
    [{ tagSpecification_1: 'a={{ .PVName | field "-" 7 }}' }, /do not fit field/],
    [{ tagSpecification_1: 'a={{ .PVName' }, /lacks its/],
    [{}, /encrypted is unknown, or cannot be changed/, { mutableParameters: { encrypted: 'true' } }],
    [{}, /ReadWriteMany for block volumes of io2/, { usages: [{ ...MOUNT, accessMode: 'MULTI_NODE_MULTI_WRITER' }] }],
  ])('refuses %j with %s, and calls nobody', async ([parameters, message, fields]) => {
    const error = await failure(create(parameters, fields));
    expect(error).toMatchObject({ code: 'InvalidArgument', details: expect.stringMatching(message) });
    expect(ec2.requests('DescribeVolumes')).toEqual([]);
  });

  it('makes one volume when the answer is lost and the search does not show it yet', async () => {
    ec2.script('DescribeVolumes', (query, proceed) => (query['VolumeId.1'] ? proceed() : { volumeSet: [] }));
    const mend = ec2.script(
      'CreateVolume',
      (_, proceed) => proceed() && Promise.reject(ec2Error('InternalError', 500)),
    );
    expect(await createFailure()).toBe('uncertain');
    mend();
    expect([(await create()).handle]).toEqual([...ec2.volumes.keys()]);
  });

  it('finds its volume by name when the token is no help', async () => {
    const { handle } = await create();
    expect((await create({}, { generation: 1 })).handle).toBe(handle);
  });

  const KEY = 'arn:aws:kms:us-east-1:111122223333:key/1234';
  const SHARED = { usages: [{ accessMode: 'MULTI_NODE_MULTI_WRITER' }] };
  it.for([
    [{ encrypted: 'true' }, { encrypted: false }, /not encrypted/],
    [{ encrypted: 'true' }, { snapshotId: 's' }, /not encrypted/, { source: { snapshot: 's' } }],
    [{}, { snapshotId: 'other' }, /not from the snapshot s/, { source: { snapshot: 's' } }],
    [{ kmsKeyId: '234' }, { encrypted: true, kmsKeyId: KEY }, /has the KMS key .*1234, not 234/],
    [{}, { volumeType: 'gp2' }, /type gp2, not gp3/],
    [{ iops: '4000' }, { iops: 3000 }, /3000 IOPS, not 4000/],
    [{ iops: '4000' }, { iops: 5000 }, /5000 IOPS, not 4000/],
    [{ throughput: '250' }, { throughput: 125 }, /throughput of 125/],
    [{ type: 'io2' }, { volumeType: 'io2', multiAttachEnabled: false }, /several nodes/, SHARED],
    [{ kmsKeyId: KEY }, { encrypted: true, kmsKeyId: KEY }, /^none$/],
    [{ kmsKeyId: '1234' }, { encrypted: true, kmsKeyId: KEY }, /^none$/],
    [{ kmsKeyId: 'alias/data' }, { encrypted: true, kmsKeyId: KEY }, /^none$/],
    [{ encrypted: 'false' }, { encrypted: true, kmsKeyId: KEY }, /^none$/],
    [{ iops: '1000' }, { iops: 3000 }, /^none$/],
    [{ iops: '50000' }, { iops: 16_000, size: 100 }, /^none$/, { bytes: String(100n * GI) }],
  ])('asked for %j, finds in a namesake with %j the defect %s', async ([parameters, has, defect, fields]) => {
    const { volumeId } = ec2.add({ ...has, tags: { CSIVolumeName: 'pvc-1', 'kubernetes.io/cluster/prod': 'owned' } });
    const { handle, defect: found = 'none' } = await create(parameters, fields);
    expect([handle, found]).toEqual([volumeId, expect.stringMatching(defect)]);
  });

  it.for(['VolumeLimitExceeded', 'IdempotentParameterMismatch'])('finds the success that %s hides', async (code) => {
    ec2.script('CreateVolume', (_, proceed) => proceed() && Promise.reject(ec2Error(code)));
    expect([(await create()).handle]).toEqual([...ec2.volumes.keys()]);
  });

  it('takes a new token after a volume that EC2 accepted has vanished', async () => {
    clock.onPause = () => ec2.volumes.clear();
    expect(await createFailure()).toBe('uncertain');
    clock.onPause = () => {};
    expect(await createFailure()).toBe('needs-new-token');
    expect([(await create({}, { generation: 1 })).handle]).toEqual([...ec2.volumes.keys()]);
  });

  it('does not blame the KMS key for a volume that was made and then deleted', async () => {
    await backend.delete((await create()).handle, call());
    expect(await failure(create())).toMatchObject({
      needsNewToken: true,
      message: expect.stringContaining('been deleted'),
    });
  });

  it('deletes a volume that ends in error, and takes a new token', async () => {
    ec2.newVolumes = 'error';
    expect(await createFailure()).toBe('needs-new-token');
    expect(ec2.volumes.size).toBe(0);
  });

  it('is uncertain while the volume is being made, whatever the looks at it answer', async () => {
    ec2.newVolumes = 'creating';
    expect(await createFailure()).toBe('uncertain');
    clock.onPause = () => ec2.fail('DescribeVolumes', 'UnauthorizedOperation', 403);
    expect(await createFailure()).toBe('uncertain');
    expect(ec2.volumes.size).toBe(1);
  });

  it.for([
    ['CreateVolume', 'InternalError', 500, 'uncertain'],
    ['CreateVolume', 'RequestLimitExceeded', 503, 'final'],
    ['CreateVolume', 'VolumeLimitExceeded', 400, 'final'],
    ['CreateVolume', 'UnauthorizedOperation', 403, 'final'],
    ['CreateVolume', 'InvalidSnapshot.NotFound', 400, 'final'],
    ['CreateVolume', 'InvalidParameterCombination', 400, 'infeasible'],
    ['CreateVolume', 'InsufficientVolumeCapacity', 500, 'reschedule'],
    ['DescribeVolumes', 'InternalError', 500, 'final'],
  ])('after %s fails with %s (%i) is %s', async ([action, code, status, expected]) => {
    ec2.fail(action, code, status);
    expect(await createFailure()).toBe(expected);
    expect(ec2.requests(action)).toHaveLength(1);
  });
});

describe('deleting', () => {
  it('counts a missing volume as deleted, but not one that is attached', async () => {
    const { volumeId } = ec2.add();
    const detach = ec2.fail('DeleteVolume', 'VolumeInUse');
    await expect(backend.delete(volumeId, call())).rejects.toThrow(/VolumeInUse/);
    detach();
    await backend.delete(volumeId, call());
    await backend.delete(volumeId, call());
    expect(ec2.volumes.size).toBe(0);
  });
});

describe('modifying', () => {
  it('spends no modification when nothing differs, or only tags do', async () => {
    const volume = ec2.add({ tags: { old: 'x', kept: 'y' } });
    await modify(volume, { type: 'gp3', iops: '3000', tagSpecification_1: 'new=z', tagDeletion_1: 'old' });
    expect(await backend.expand(volume.volumeId, 5n * GI, MOUNT, call())).toMatchObject({ bytes: 10n * GI });
    expect(volume).toMatchObject({ modifications: [] });
    expect(volume.tags).toEqual({ kept: 'y', new: 'z' });
  });

  it('is non-final while it is modifying, and done once it optimizes, with one modification in all', async () => {
    const volume = ec2.add();
    ec2.newModifications = 'modifying';
    expect(await modifyFailure(volume, { iops: '4000' })).toBe('non-final');
    expect(await modifyFailure(volume, { iops: '4000' })).toBe('non-final');
    clock.onPause = () => ec2.advance(volume, 'optimizing');
    await modify(volume, { iops: '4000' });
    expect(volume.iops).toBe(4000);
    expect(ec2.requests('ModifyVolume')).toHaveLength(1);

    expect(await modifyFailure(volume, { iops: '5000' })).toBe('final');
    expect(ec2.requests('ModifyVolume')).toHaveLength(1);
  });

  it('does not take the old values for the wanted ones while another modification is under way', async () => {
    const volume = ec2.add();
    ec2.newModifications = 'modifying';
    await failure(modify(volume, { iops: '4000' }));
    clock.onPause = () => ec2.advance(volume, 'completed');
    await modify(volume, { iops: '3000' });
    expect(volume.modifications.map(({ targetIops }) => targetIops)).toEqual([4000, 3000]);
  });

  it('waits for a description that lags, and sends nothing again', async () => {
    const volume = ec2.add();
    await modify(volume, { iops: '4000' });
    volume.iops = 3000;
    expect(await modifyFailure(volume, { iops: '4000' })).toBe('non-final');
    expect(volume.modifications).toHaveLength(1);
  });

  it('is final when the modification fails', async () => {
    ec2.newModifications = 'failed';
    expect(await modifyFailure(ec2.add(), { iops: '4000' })).toBe('final');
  });

  it('is final when the daily allowance is spent, and can still go back', async () => {
    const volume = ec2.add();
    for (const iops of ['3001', '3002', '3003', '3004']) await modify(volume, { iops });
    expect(await modifyFailure(volume, { iops: '3005' })).toBe('final');
    await modify(volume, { iops: '3004' });
  });

  it('changes no tag when it is infeasible, and is not infeasible once it has changed something', async () => {
    const volume = ec2.add();
    expect(await modifyFailure(volume, { throughput: '9999', tagSpecification_1: 'a=b' })).toBe('infeasible');
    expect(volume.tags).toEqual({});
    ec2.fail('CreateTags', 'InvalidParameterValue');
    expect(await modifyFailure(volume, { iops: '4000', tagSpecification_1: 'a=b' })).toBe('final');
  });

  it.for([
    ['RequestLimitExceeded', 503, 'non-final'],
    ['InternalError', 500, 'non-final'],
    ['IncorrectModificationState', 400, 'non-final'],
    ['MaxIOPSLimitExceeded', 400, 'final'],
    ['VolumeModificationSizeLimitExceeded', 400, 'final'],
    ['UnauthorizedOperation', 403, 'final'],
    ['SomethingNew', 400, 'final'],
    ['InvalidParameterCombination', 400, 'infeasible'],
  ])('after %s (%i) is %s', async ([code, status, expected]) => {
    ec2.fail('ModifyVolume', code, status);
    expect(await modifyFailure(ec2.add(), { iops: '4000' })).toBe(expected);
  });

  it('keeps looking through throttling', async () => {
    const volume = ec2.add();
    let mend = null;
    clock.onPause = () => {
      if (mend) mend();
      else mend = ec2.fail('*', 'RequestLimitExceeded', 503);
    };
    await modify(volume, { iops: '4000' });
    expect(volume.iops).toBe(4000);
  });

  it('lets IOPS follow the size, until a class names a figure', async () => {
    const { handle } = await create({ type: 'io2', iopsPerGB: '100', allowAutoIOPSIncreaseOnModify: 'true' });
    const volume = ec2.volumes.get(handle);
    await backend.expand(handle, 20n * GI, MOUNT, call());
    expect(volume).toMatchObject({ size: 20, iops: 2000 });
    await modify(volume, { iops: '500' });
    const expansion = await backend.expand(handle, 30n * GI, { accessMode: 'SINGLE_NODE_WRITER' }, call());
    expect(expansion).toEqual({ bytes: 30n * GI, nodeExpansionRequired: false });
    expect(volume).toMatchObject({ size: 30, iops: 500 });
  });
});

describe('settings', () => {
  it("gives native EBS the defaults of the EBS CSI driver's deployment", () => {
    const drivers = driversSettings.parse({
      'ebs.csi.aws.com': { native: true },
      'csi.test': { endpoint: 'localhost:1' },
    });
    expect(drivers.get('ebs.csi.aws.com')).toMatchObject({ defaultFsType: 'ext4', extraCreateMetadata: true });
    expect(drivers.get('csi.test')).toMatchObject({ defaultFsType: '', extraCreateMetadata: false });
  });

  it.for([
    [{ 'ebs.csi.aws.com': { native: true, endpoint: 'localhost:1' } }, /only for a CSI driver/],
    [{ 'ebs.csi.aws.com': { native: true, region: 'us-east-1a' } }, /expected a region/],
    [{ 'csi.test': { endpoint: 'localhost:1', region: 'us-east-1' } }, /only for a driver with native: true/],
    [
      { 'ebs.stowage.dev': {} },
      /is retired. Move its settings to ebs.csi.aws.com with native: true, and with sidecars/,
    ],
  ])('refuses %j', ([drivers, message]) => expect(() => driversSettings.parse(drivers)).toThrow(message));
});

import { hash } from 'node:crypto';
import { afterEach, beforeEach, describe, expect, it } from 'vitest';
import { classifyCreate } from '../../functions/pv-save/provision/decide.ts';
import { EbsBackend } from '../../lib/backends/ebs/backend.ts';
import { Ec2 } from '../../lib/backends/ebs/ec2.ts';
import { locationOf } from '../../lib/backends/ebs/location.ts';
import { fixtureOf } from '../upgrade/fixture.ts';
import { failure, steppedClock } from './calls.ts';
import { ec2Error, startEc2 } from './scripted-ec2.ts';

const GI = 2n ** 30n;
const MOUNT = { accessMode: 'SINGLE_NODE_WRITER', mount: { fsType: 'ext4', mountFlags: [] } };

let ec2 = null;
let backend = null;
const clock = steppedClock();

const open = (owner = {}) =>
  new EbsBackend(new Ec2({ endpoint: ec2.endpoint, region: 'us-east-1' }, clock), {
    clusterId: '',
    extraTags: {},
    ...owner,
  });

beforeEach(async () => {
  ec2 = await startEc2();
  clock.onPause = () => {};
  backend = open();
});
afterEach(() => ec2.stop());

const call = () => ({ deadline: clock.now() + 20_000, secrets: {} });
const within = (zone, key = 'topology.kubernetes.io/zone') => ({ requisite: [{ [key]: zone }], preferred: [] });

function create(parameters = {}, fields = {}) {
  const request = { name: 'pvc-1', bytes: String(10n * GI), usages: [MOUNT], mutableParameters: {}, parameters };
  return backend.create({ ...request, topology: within('us-east-1a'), ...fields }, call());
}

describe("under the EBS CSI driver's name", () => {
  it("sends the driver's request, with its token", async () => {
    await create();
    expect(ec2.requests('CreateVolume')).toEqual([
      {
        Action: 'CreateVolume',
        Version: expect.any(String),
        ClientToken: hash('sha256', 'pvc-1'),
        AvailabilityZone: 'us-east-1a',
        Size: '10',
        VolumeType: 'gp3',
        Encrypted: 'false',
        MultiAttachEnabled: 'false',
        'TagSpecification.1.ResourceType': 'volume',
        'TagSpecification.1.Tag.1.Key': 'CSIVolumeName',
        'TagSpecification.1.Tag.1.Value': 'pvc-1',
        'TagSpecification.1.Tag.2.Key': 'ebs.csi.aws.com/cluster',
        'TagSpecification.1.Tag.2.Value': 'true',
      },
    ]);
  });

  it.for([
    [{}, { generation: 1 }, { ClientToken: hash('sha256', 'pvc-1-2') }],
    [{}, { mutableParameters: { iops: '16000' } }, { Iops: '5000' }],
    [{ iops: '4000' }, { bytes: String(GI) }, { Iops: '4000' }],
    [
      {},
      { topology: within('us-east-1z', 'failure-domain.beta.kubernetes.io/zone') },
      { AvailabilityZone: 'us-east-1z' },
    ],
  ])('turns %j and %j into the request', async ([parameters, fields, expected]) => {
    await create(parameters, fields);
    expect(ec2.requests('CreateVolume')).toMatchObject([expected]);
  });

  it.for([
    ['prod', undefined, true],
    ['prod', 'prod', true],
    ['', 'prod', true],
    ['prod', 'other', false],
  ])('in the cluster %j, takes a namesake of the cluster %s: %s', async ([clusterId, tagged, taken]) => {
    backend = open({ clusterId });
    const cluster = tagged && { [`kubernetes.io/cluster/${tagged}`]: 'owned' };
    const { volumeId } = ec2.add({ tags: { CSIVolumeName: 'pvc-1', ...cluster } });
    expect((await create()).handle === volumeId).toBe(taken);
  });

  it('has cluster tags only where the driver would', () => {
    const idFor = (settings, eks?) => locationOf(settings, eks).clusterId;
    expect(idFor({})).toBe('');
    expect(idFor({}, { name: 'eks' })).toBe('eks');
    expect(idFor({ clusterId: 'own' }, { name: 'eks' })).toBe('own');
  });

  it("fits a VolumeAttributesClass's IOPS in a modification", async () => {
    const volume = ec2.add();
    await backend.modify(volume.volumeId, { iops: '16000' }, call());
    expect(volume.iops).toBe(5000);
  });
});

describe("Stowage's own tag", () => {
  const KEY = 'stowage.dev/cluster-uid';
  const request = { name: 'pvc-1', bytes: String(GI), usages: [MOUNT], mutableParameters: {}, parameters: {} };
  const createIn = (clusterUid) => backend.create(request, { ...call(), clusterUid });

  it('is written on a volume that another began, whose request is repeated unchanged', async () => {
    const { handle } = await createIn(undefined);
    ec2.script('DescribeVolumes', (query, proceed) => (query['VolumeId.1'] ? proceed() : { volumeSet: [] }));
    expect((await createIn('uid')).handle).toBe(handle);
    const [first, second] = ec2.requests('CreateVolume');
    expect(second).toEqual(first);
    expect([...ec2.volumes.values()]).toMatchObject([{ tags: { [KEY]: 'uid' } }]);
  });

  it.for(['InternalError', 'RequestLimitExceeded', 'InvalidVolume.NotFound'])(
    'keeps the create in doubt after %s, until it is written',
    async (code) => {
      const heal = ec2.fail('CreateTags', code, code === 'InternalError' ? 500 : 400);
      expect(await failure(createIn('uid'))).toMatchObject({ code: 'Unavailable' });
      heal();
      await createIn('uid');
      expect([...ec2.volumes.values()]).toMatchObject([{ tags: { [KEY]: 'uid' } }]);
    },
  );

  it('is part of the request where no sidecar can repeat that', async () => {
    backend = open({ alone: true });
    ec2.fail('CreateTags', 'UnauthorizedOperation', 403);
    expect((await createIn('uid')).warning).toBeUndefined();
    expect([...ec2.volumes.values()]).toMatchObject([{ tags: { [KEY]: 'uid' } }]);
  });

  it('makes no second volume there for a request that was first sent without it', async () => {
    const { handle } = await createIn(undefined);
    backend = open({ alone: true });
    ec2.script('DescribeVolumes', (query, proceed) => (query['VolumeId.1'] ? proceed() : { volumeSet: [] }));
    expect((await createIn('uid')).handle).toBe(handle);
    expect([...ec2.volumes.values()]).toMatchObject([{ tags: { [KEY]: 'uid' } }]);
  });

  it.for([false, true])('stops no claim in an account that forbids it, and says so (alone: %s)', async (alone) => {
    backend = open({ alone });
    ec2.fail('CreateTags', 'UnauthorizedOperation', 403);
    ec2.script('CreateVolume', (query, proceed) => {
      if (Object.values(query).includes(KEY)) throw ec2Error('UnauthorizedOperation', 403);
      return proceed();
    });
    const { handle, warning } = await createIn('uid');
    expect([handle]).toEqual([...ec2.volumes.keys()]);
    expect(warning).toMatch(new RegExp(`${handle} lacks the tag ${KEY}=uid.*UnauthorizedOperation`));
  });
});

it("only searches for the volume of a request under the retired name, which had the cluster's name for an id", async () => {
  const [sent] = fixtureOf('f122c5c')('ec2-calls');
  const request = { name: sent['TagSpecification.1.Tag.1.Value'], findOnlyFrom: 1 };
  backend = open({ clusterId: 'flag', formerClusterId: 'dev' });
  expect(await failure(create({}, request))).toMatchObject({ needsNewToken: true });
  await fetch(ec2.endpoint, { method: 'POST', body: new URLSearchParams(sent) });
  expect([(await create({}, request)).handle]).toEqual([...ec2.volumes.keys()]);
  expect(ec2.requests('CreateVolume')).toEqual([sent]);
});

it('asks about several volumes in one request, and gives each caller its own', async () => {
  const names = ['pvc-1', 'pvc-2'];
  const volumes = names.map((CSIVolumeName) => ec2.add({ tags: { CSIVolumeName } }).volumeId);
  const found = await Promise.all(names.map((name) => create({}, { name })));
  expect(found.map(({ handle }) => handle)).toEqual(volumes);
  expect(ec2.requests('DescribeVolumes').filter(({ NextToken }) => !NextToken)).toHaveLength(1);

  const client = new Ec2({ endpoint: ec2.endpoint, region: 'us-east-1' }, clock);
  const looks = await Promise.allSettled([volumes[1], 'vol-gone'].map((id) => client.volume(id, clock.now() + 5000)));
  expect(looks).toMatchObject([{ value: { VolumeId: volumes[1] } }, { reason: { code: 'NotFound' } }]);
});

it('names the KMS key when a volume vanishes, and again when its token turns out spent', async () => {
  clock.onPause = () => ec2.volumes.clear();
  expect((await failure(create({ kmsKeyId: 'key' }))).message).toMatch(/vanished.*KMS key/);
  expect((await failure(create({ kmsKeyId: 'key' }))).message).toMatch(/could not finish.*KMS key/);
});

describe('limits that Stowage does not know', () => {
  const refuseAbove = (most, message) =>
    ec2.script('CreateVolume', (query, proceed) =>
      query.Iops > most ? Promise.reject(Object.assign(ec2Error('InvalidParameterValue'), { message })) : proceed(),
    );

  it.for([
    'Volume iops of 500000 is too high; maximum is 64000.',
    'io2 volumes configured with greater than 64 TiB or 64K IOPS or 1000:1 IOPS:GB ratio are not supported',
  ])('give way to the maximum in "%s"', async (message) => {
    refuseAbove(64_000, message);
    expect(ec2.volumes.get((await create({ type: 'io2a', iops: '500000' })).handle).iops).toBe(64_000);
  });

  it('are named when EC2 gives no maximum for a newer type', async () => {
    ec2.fail('ModifyVolume', 'InvalidParameterValue');
    const error = await failure(backend.modify(ec2.add({ volumeType: 'gp9' }).volumeId, { iops: '500000' }, call()));
    expect(error).toMatchObject({
      code: 'InvalidArgument',
      details: expect.stringMatching(/no limits for the type gp9/),
    });
  });
});

describe('cloning', () => {
  it('copies the source once', async () => {
    const source = { volume: ec2.add({ size: 5 }).volumeId };
    const clone = await create({ type: 'io2', iops: '500' }, { source });
    expect(clone).toMatchObject({
      source,
      bytes: 10n * GI,
      topology: [{ 'topology.kubernetes.io/zone': 'us-east-1a' }],
    });
    ec2.volumes.delete(source.volume);
    expect(await create({ type: 'io2', iops: '500' }, { source })).toEqual(clone);
    expect(ec2.requests('CopyVolumes')).toMatchObject([
      { SourceVolumeId: source.volume, ClientToken: hash('sha256', 'pvc-1'), VolumeType: 'io2', Iops: '500' },
    ]);
  });

  const ENCRYPTED = { encrypted: true, kmsKeyId: 'old' };
  it.for([
    [{ encrypted: 'true' }, {}, { encrypted: true }, 'named'],
    [{ kmsKeyId: 'new' }, {}, { encrypted: true, kmsKeyId: 'new' }, 'named'],
    [{ kmsKeyId: 'new' }, ENCRYPTED, { encrypted: true, kmsKeyId: 'new' }, 'named'],
    [{ kmsKeyId: 'old' }, ENCRYPTED, ENCRYPTED, "left out, as in the driver's request"],
    [{ encrypted: 'true' }, ENCRYPTED, ENCRYPTED, "left out, as in the driver's request"],
    [{}, ENCRYPTED, ENCRYPTED, "left out, as in the driver's request"],
  ])('with %j, from a source with %j, gives %j: encryption is %s', async ([parameters, has, gets, how]) => {
    const { handle, defect } = await create(parameters, { source: { volume: ec2.add(has).volumeId } });
    expect([ec2.volumes.get(handle), defect]).toMatchObject([gets, undefined]);
    expect(ec2.requests('CopyVolumes').map((sent) => 'Encrypted' in sent)).toEqual([how === 'named']);
  });

  it('learns of the plain copy that the driver or an earlier release began, before a search shows it', async () => {
    const source = { volume: ec2.add().volumeId };
    const { handle } = await create({}, { source });
    ec2.script('DescribeVolumes', (query, proceed) => (query['VolumeId.1'] ? proceed() : { volumeSet: [] }));
    expect(await create({ encrypted: 'true' }, { source })).toMatchObject({
      handle,
      defect: expect.stringContaining('not encrypted'),
    });
    expect([...ec2.volumes.keys()]).toEqual([source.volume, handle]);
  });

  it.for([
    [{ encrypted: 'false' }, {}, 'infeasible', /encrypted: false/],
    [{}, { topology: within('us-east-1b') }, 'reschedule', /is in us-east-1a/],
    [{}, { source: { volume: 'vol-gone' } }, 'final', /NotFound/],
  ])('with %j and %j is %s', async ([parameters, fields, outcome, message]) => {
    const error = await failure(create(parameters, { source: { volume: ec2.add().volumeId }, ...fields }));
    expect([classifyCreate(error, { mayReschedule: true }), error.details]).toEqual([
      outcome,
      expect.stringMatching(message),
    ]);
    expect(ec2.requests('CopyVolumes')).toEqual([]);
  });
});

describe('a probe', () => {
  const probe = (calls) => backend.probe(calls, clock.now() + 5000);

  it('changes nothing, and takes throttling for an answer', async () => {
    backend = open({ extraTags: { team: '{{ .PVCNamespace }}' } });
    await Promise.all([probe('provision'), probe('modify')]);
    expect(ec2.volumes.size).toBe(0);
    ec2.fail('*', 'RequestLimitExceeded', 503);
    await Promise.all([probe('provision'), probe('modify')]);
  });

  it('passes although one volume may not be modified', async () => {
    ec2.script('DescribeVolumes', () => ({ volumeSet: [{ volumeId: 'vol-1' }, { volumeId: 'vol-2' }] }));
    ec2.script('ModifyVolume', ({ VolumeId }, proceed) =>
      VolumeId === 'vol-1' ? Promise.reject(ec2Error('UnauthorizedOperation', 403)) : proceed(),
    );
    await expect(probe('modify')).resolves.toBeUndefined();
  });

  it.for([
    ['provision', 'DescribeVolumes', 'UnauthorizedOperation', 403],
    ['provision', 'CreateVolume', 'UnauthorizedOperation', 403],
    ['provision', 'CreateVolume', 'InternalError', 500],
    ['modify', 'DescribeVolumesModifications', 'AuthFailure', 401],
    ['modify', 'ModifyVolume', 'UnauthorizedOperation', 403],
  ])('of %s fails when %s answers %s', async ([calls, action, code, status]) => {
    ec2.script('DescribeVolumes', () => ({ volumeSet: [{ volumeId: 'vol-1' }] }));
    ec2.fail(action, code, status);
    await expect(probe(calls)).rejects.toThrow(`${action}: ${code}`);
  });
});

describe("a class's parameters", () => {
  it.for([
    ['StorageClass', { type: 'io2', iopsPerGB: '50', fsType: 'xfs', encrypted: 'False', blockSize: '4096' }],
    ['StorageClass', { tagSpecification_1: 'a={{ .PVCNamespace | field "-" 7 }}' }],
    ['VolumeAttributesClass', { type: 'gp3', iops: '4000', tagDeletion_1: 'a', tagSpecification_1: 'b={{ .PVName }}' }],
  ])('pass as a %s with %j', ([kind, parameters]) =>
    expect(() => backend.checkParameters(parameters, kind)).not.toThrow(),
  );

  it.for([
    ['StorageClass', { speed: '1' }, /speed/],
    ['StorageClass', { encrypted: 'yes' }, /encrypted/],
    ['StorageClass', { encrypted: 'True' }, /encrypted: .* as false/],
    ['StorageClass', { volumeType: 'gp2' }, /driver refuses volumeType/],
    ['StorageClass', { tagSpecification_2: 'a={{ .Labels }}' }, /tagSpecification_2: \.Labels/],
    ['StorageClass', { tagSpecification_2: 'CSIVolumeName=a' }, /tagSpecification_2: .*reserved/],
    ['VolumeAttributesClass', { encrypted: 'true' }, /encrypted/],
    ['VolumeAttributesClass', { IOPS: '4000' }, /driver refuses IOPS/],
    ['VolumeAttributesClass', { iopspergb: '50' }, /iopspergb: /],
  ])('fail as a %s with %j', ([kind, parameters, message]) =>
    expect(() => backend.checkParameters(parameters, kind)).toThrow(message),
  );
});

describe('a role that reaches only the volumes of the cluster prod', () => {
  const of = (cluster) => ({ CSIVolumeName: 'pvc-0', 'ebs.csi.aws.com/cluster-name': cluster });
  beforeEach(() => {
    backend = open({ clusterId: 'prod' });
  });

  it("is probed with one of those, and not with another cluster's", async () => {
    ec2.add({ tags: of('other') });
    const { volumeId } = ec2.add({ tags: of('prod') });
    ec2.script('DescribeVolumes', (query, proceed) => Object.assign(query, { NextToken: '0' }) && proceed());
    await backend.probe('modify', call().deadline);
    expect(ec2.requests('ModifyVolume')).toMatchObject([{ VolumeId: volumeId, DryRun: 'true' }]);
  });

  it.for([
    [{}, /volume vol-\w+: it lacks the tag ebs.csi.aws.com\/cluster-name=prod\. .*aws ec2 create-tags/],
    [of('other'), /gives it to the cluster other\. If it is this cluster's, run: aws ec2 create-tags/],
    [of('prod'), /^CopyVolumes: UnauthorizedOperation/],
  ])('says why it is denied a clone of a volume with the tags %j', async ([tags, details]) => {
    ec2.fail('CopyVolumes', 'UnauthorizedOperation', 403);
    const error = await failure(create({}, { source: { volume: ec2.add({ tags }).volumeId } }));
    expect([error.details, classifyCreate(error)]).toEqual([expect.stringMatching(details), 'final']);
  });

  it('says how to tag a snapshot that it is denied', async () => {
    ec2.fail('CreateVolume', 'UnauthorizedOperation', 403);
    ec2.script('DescribeSnapshots', () => ({ snapshotSet: [{ snapshotId: 'snap-1' }] }));
    const { details } = await failure(create({}, { source: { snapshot: 'snap-1' } }));
    expect(details).toMatch(/snapshot snap-1: it lacks .*Value=prod --resources snap-1$/);
  });
});

import { describe, expect, it } from 'vitest';
import { runChecks } from '../../cli/commands/audit/checks/index.ts';
import { LIST_PRICES } from '../../cli/commands/audit/prices.ts';
import { summarizeContent, summarizeEbsSnapshot, summarizeSnapshot } from '../../cli/commands/audit/read/snapshots.ts';
import { summarizePv } from '../../cli/commands/audit/read/summarize.ts';
import { FixCommands } from '../../cli/commands/audit/remedy.ts';
import { spendByGroup } from '../../cli/commands/audit/spend.ts';

const [HOUR, DAY, GIB] = [3_600_000, 86_400_000, 2 ** 30];
const NOW = Date.parse('2027-01-01');
const ago = (ms) => new Date(NOW - ms);
const EBS = 'ebs.csi.aws.com';
const OURS = { 'kubernetes.io/cluster/blue': 'owned' };
const clusterIds = new Map([['blue', 'settings']]);
const context = { now: NOW, stuckAfter: HOUR / 6, prices: LIST_PRICES, fixes: new FixCommands([]), clusterIds };

function inEc2({ tags = OURS, age = 2 * DAY, ...fields } = {}) {
  const Tags = Object.entries(tags).map(([Key, Value]) => ({ Key, Value }));
  const snapshot = { SnapshotId: 'snap-1', VolumeId: 'vol-gone', VolumeSize: 100, State: 'completed' };
  return summarizeEbsSnapshot({ ...snapshot, StartTime: ago(age), Tags, ...fields }, []);
}

function content({ name = 'content', ref = {}, driver = EBS, age = DAY, ...metadata } = {}) {
  const volumeSnapshotRef = { namespace: 'ns', name: 'daily', uid: 'u', ...ref };
  return summarizeContent(
    {
      metadata: { name, uid: name, creationTimestamp: ago(age).toISOString(), ...metadata },
      spec: { driver, volumeSnapshotRef },
      status: { snapshotHandle: 'snap-1', restoreSize: 100 * GIB },
    },
    [],
  );
}

function snapshot({ uid = 'u', age = HOUR, ...status } = {}) {
  const metadata = { namespace: 'ns', name: 'daily', uid, creationTimestamp: ago(age).toISOString() };
  return summarizeSnapshot({ metadata, status: { boundVolumeSnapshotContentName: 'content', ...status } }, []);
}

function pv(name, volumeHandle, { driver = EBS, namespace = 'ns', phase = 'Bound' } = {}) {
  const spec = { csi: { driver, volumeHandle }, capacity: { storage: '10Gi' }, claimRef: { namespace, name } };
  return summarizePv({ metadata: { name, uid: name }, spec, status: { phase } }, []);
}

function inventoryOf({ ec2 = [], contents = [], snapshots = [], pvs = [], ...more }) {
  const volume = { id: 'vol-1', type: 'gp3', sizeGiB: 100, clusterIds: ['blue'], instances: [] };
  return {
    unread: {},
    namespaces: new Map([['kube-system', { uid: 'here' }]]),
    pvs: new Map(pvs.map((each) => [each.name, each])),
    ebs: { region: 'us-east-1', volumes: new Map([['vol-1', volume]]) },
    ebsSnapshots: { byId: new Map(ec2.map((each) => [each.id, each])) },
    snapshotContents: new Map(contents.map((each) => [each.name, each])),
    snapshots: new Map(snapshots.map((each) => [`ns/${each.name}`, each])),
    ...more,
  };
}

const found = (check, given) => runChecks(inventoryOf(given), context, [check]).findings;
const tags = (more) => ({ ec2: [inEc2({ tags: { ...OURS, ...more } })] });
const LAST = { ...OURS, 'stowage.dev/last-snapshot-of': 'vol-gone' };
const NO_EC2 = { ebsSnapshots: undefined, unread: { ebsSnapshots: 'UnauthorizedOperation' } };

describe('orphaned-snapshot', () => {
  it.each([
    ['its volume is gone', { ec2: [inEc2()] }, 5, /at most its volume's 100 GiB, so its cost is an upper bound/],
    ['EC2 gives its size', { ec2: [inEc2({ FullSnapshotSizeInBytes: 20 * GIB })] }, 1, /It holds 20 GiB\./],
    ['it is archived', { ec2: [inEc2({ StorageTier: 'archive' })] }, 'unpriced', /is gone/],
    ['only a UID names the cluster', { ec2: [inEc2({ tags: { 'stowage.dev/cluster-uid': 'here' } })] }, 5, /is gone/],
    ['it is an old last snapshot', { ec2: [inEc2({ tags: LAST, age: 31 * DAY })] }, 5, /last snapshot of.*vol-gone/],
  ])('only describes one, when %s', (_, given, cost, message) => {
    const [finding, ...others] = found('orphaned-snapshot', given);
    expect(finding).toMatchObject({ cost, message: expect.stringMatching(message) });
    expect([finding.saving, finding.remedy, others]).toEqual([undefined, undefined, []]);
  });

  it.each([
    ['its volume exists', { ec2: [inEc2({ VolumeId: 'vol-1' })] }],
    ['a PV names its lost volume', { ec2: [inEc2()], pvs: [pv('a', 'vol-gone')] }],
    ['a content names it', { ec2: [inEc2()], contents: [content()] }],
    ['it is a copy', { ec2: [inEc2({ VolumeId: 'vol-ffffffff' })] }],
    ['it has no tags', { ec2: [inEc2({ tags: {} })] }],
    ['another cluster has tagged it', tags({ 'kubernetes.io/cluster/green': 'owned' })],
    ['another cluster has the same id', tags({ 'stowage.dev/cluster-uid': 'there' })],
    ['it is of an AMI', { ec2: [inEc2({ Description: 'Created by CreateImage(i-1) for ami-1' })] }],
    ['AWS Backup has it', tags({ 'aws:backup:source-resource': 'x' })],
    ['DLM has it', tags({ 'aws:dlm:lifecycle-policy-id': 'x' })],
    ['Velero has it', tags({ 'velero.io/backup': 'x' })],
    ['it is to be ignored', tags({ 'stowage.dev/audit-ignore': 'true' })],
    ['it is a recent last snapshot', { ec2: [inEc2({ tags: LAST, age: 29 * DAY })] }],
    ['contents are unread', { ec2: [inEc2()], unread: { snapshotContents: 'forbidden' } }],
  ])('passes over one, when %s', (_, given) => {
    expect(found('orphaned-snapshot', given)).toEqual([]);
  });
});

it.each([
  ['its VolumeSnapshot is gone', { contents: [content()], ec2: [inEc2()] }, [5]],
  ['EC2 is unread', { contents: [content()], ...NO_EC2 }, [5]],
  ['it is of another driver', { contents: [content({ driver: 'other' })] }, ['unpriced']],
  [
    'a later VolumeSnapshot has the name',
    { contents: [content()], snapshots: [snapshot({ uid: 'new' })] },
    ['unpriced'],
  ],
  ['its VolumeSnapshot exists', { contents: [content()], snapshots: [snapshot()] }, []],
  ['it was just imported', { contents: [content({ ref: { uid: undefined }, age: 0 })] }, []],
  ['it is on its way out', { contents: [content({ deletionTimestamp: ago(0).toISOString() })] }, []],
  ['a backup has it', { contents: [content({ labels: { 'velero.io/backup-name': 'x' } })] }, []],
  ['its namespace was not read', { contents: [content()], onlyNamespace: 'other' }, []],
  [
    'a content in use has its snapshot',
    { contents: [content(), content({ name: 'old', ref: { uid: 'old' } })], snapshots: [snapshot()], ec2: [inEc2()] },
    [undefined],
  ],
])('orphaned-snapshot-content, when %s', (_, given, costs) => {
  expect(found('orphaned-snapshot-content', given).map(({ cost }) => cost)).toEqual(costs);
});

const uploading = (age) => ({
  snapshots: [snapshot({ age })],
  contents: [content()],
  ec2: [inEc2({ State: 'pending' })],
});
it.each([
  ['it is ready', { snapshots: [snapshot({ readyToUse: true })] }, []],
  ['it is new', { snapshots: [snapshot({ age: 0 })] }, []],
  ['it has failed', { snapshots: [snapshot({ error: { message: 'denied' } })], ...NO_EC2 }, [/Last error: denied/]],
  ['its content is missing', { snapshots: [snapshot()] }, [/There is no VolumeSnapshotContent content/]],
  ['EC2 has uploaded for an hour', uploading(HOUR), []],
  ['EC2 has uploaded for days', uploading(2 * DAY), [/snap-1 in the state pending/]],
  ['it failed in EC2, and has no content', { ec2: [inEc2({ State: 'error' })] }, [/in the state error/]],
])('unready-snapshot, when %s', (_, given, messages) => {
  expect(found('unready-snapshot', given).map(({ message }) => message)).toEqual(
    messages.map((message) => expect.stringMatching(message)),
  );
});

describe('spend', () => {
  const spendOf = (given) =>
    Object.fromEntries(spendByGroup(inventoryOf(given), context, ({ namespace }) => namespace));

  it('charges a volume with several PVs once, to the one in use, and not one that is gone', () => {
    const pvs = [pv('old', 'vol-1', { namespace: 'was', phase: 'Released' }), pv('a', 'vol-1'), pv('lost', 'vol-gone')];
    expect(spendOf({ pvs })).toEqual({ ns: expect.objectContaining({ monthlyUsd: 8, volumes: 1, sizeGiB: 100 }) });
  });

  it("charges a snapshot with several contents once, and a backup tool's to its volume's team", () => {
    const ec2 = [inEc2(), inEc2({ SnapshotId: 'snap-2', VolumeId: 'vol-1', tags: { 'dlm:managed': 'true' } })];
    const given = { ec2, contents: [content(), content({ name: 'twin' })], pvs: [pv('a', 'vol-1')] };
    expect(spendOf(given)).toEqual({ ns: expect.objectContaining({ monthlyUsd: 18, snapshotsUsd: 10, snapshots: 2 }) });
  });

  it('counts what has no price beside it, with its size', () => {
    const given = { pvs: [pv('a', 'h', { driver: 'other' })], contents: [content({ driver: 'other' })] };
    expect(spendOf(given).ns).toMatchObject({ monthlyUsd: 0, unpriced: { volumes: 1, snapshots: 1, sizeGiB: 110 } });
  });
});

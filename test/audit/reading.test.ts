import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { expect, it, onTestFinished, vi } from 'vitest';
import { adviseAdoption } from '../../cli/commands/audit/adoption.ts';
import { skippedInEither } from '../../cli/commands/audit/audit.ts';
import { listEbs, listEbsSnapshots } from '../../cli/commands/audit/read/ebs.ts';
import { readInventory } from '../../cli/commands/audit/read/inventory.ts';
import { FixCommands } from '../../cli/commands/audit/remedy.ts';
import { ADOPTION } from '../../lib/adoption/election.ts';
import { KubeError } from '../../lib/kube/errors.ts';

const site = { readEbs: async () => undefined, readLedger: async () => ({}) };
const read = (listAs, more = {}) => readInventory({ kube: { listAs }, site, progress() {}, ...more });
const forbidden = () => Promise.reject(new Error('forbidden'));

async function ec2With(handler) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const credentials = { accessKeyId: 'local', secretAccessKey: 'local' };
  return { region: 'us-east-1', endpoint: `http://127.0.0.1:${server.address().port}`, credentials };
}

it('gives up on an EC2 that sends no first page, in plain words', async () => {
  await expect(listEbs(await ec2With(() => {}), [], 200)).rejects.toThrow(/could not be read: (?!rpc error)/);
});

it('sees a volume that the account hides, and who manages it', async () => {
  const operator = '<operator><managed>true</managed><principal>eks.amazonaws.com</principal></operator>';
  const config = await ec2With(async (request, reply) => {
    const shown = new URLSearchParams(await text(request)).get('IncludeManagedResources') === 'true';
    const item = shown ? `<item><volumeId>vol-1</volumeId>${operator}</item>` : '';
    reply.end(`<DescribeVolumesResponse><volumeSet>${item}</volumeSet></DescribeVolumesResponse>`);
  });
  expect((await listEbs(config, [])).volumes.get('vol-1')).toMatchObject({ managedBy: 'eks.amazonaws.com' });
});

/** An EC2 with one snapshot that has a cluster's tag, and an AMI that was registered from it. */
function ec2Refusing(refused) {
  const tagSet = '<tagSet><item><key>KubernetesCluster</key><value>blue</value></item></tagSet>';
  const snapshotId = '<snapshotId>snap-1</snapshotId>';
  const answers = {
    DescribeVolumes: '',
    DescribeSnapshots: `<snapshotSet><item>${snapshotId}<fullSnapshotSizeInBytes>512</fullSnapshotSizeInBytes><status>completed</status>${tagSet}</item></snapshotSet>`,
    DescribeImages: `<imagesSet><item><blockDeviceMapping><item><ebs>${snapshotId}</ebs></item></blockDeviceMapping></item></imagesSet>`,
  };
  return ec2With(async (request, reply) => {
    const action = new URLSearchParams(await text(request)).get('Action');
    if (action !== refused) return reply.end(`<${action}Response>${answers[action]}</${action}Response>`);
    reply.writeHead(403).end('<Response><Errors><Error><Code>UnauthorizedOperation</Code></Error></Errors></Response>');
  });
}

it.each([
  ['nothing', { managed: true, imagesUnread: false }],
  ['DescribeImages', { managed: false, imagesUnread: true }],
])("tells an AMI's snapshot, or that it cannot, when EC2 refuses %s", async (refused, expected) => {
  const { byId, imagesUnread } = await listEbsSnapshots(await ec2Refusing(refused), []);
  expect({ ...byId.get('snap-1'), imagesUnread }).toMatchObject({ ...expected, fullBytes: 512 });
});

it('loses only the EBS snapshots without ec2:DescribeSnapshots', async () => {
  const config = await ec2Refusing('DescribeSnapshots');
  const ec2 = { readEbs: () => listEbs(config, []), readEbsSnapshots: () => listEbsSnapshots(config, []) };
  const { ebs, snapshots, unread } = await read(async () => [], { site: { ...site, ...ec2 } });
  expect([ebs.volumes.size, snapshots.size]).toEqual([0, 0]);
  expect(unread.ebsSnapshots).toContain('DescribeSnapshots: UnauthorizedOperation');
});

it('refuses a namespace that does not exist', async () => {
  await expect(read(async () => [], { namespace: 'nosuch' })).rejects.toThrow('there is no namespace nosuch');
});

it("reads the mark on a tenant's own namespace, although they may not list namespaces", async () => {
  const kube = {
    listAs: async ({ plural }) => (plural === 'namespaces' ? Promise.reject(new KubeError(403, {})) : []),
    get: async (_, { name }) => ({ metadata: { name, labels: { 'stowage.dev/audit-ignore': 'stuck.idle-claim' } } }),
  };
  const { namespaces } = await read(undefined, { kube, namespace: 'shop' });
  expect(namespaces.get('shop').ignored).toEqual(['stuck', 'idle-claim']);
});

it('tells a tenant to give -n', async () => {
  await expect(read(forbidden)).rejects.toThrow('give -n');
});

it('shows progress while a source is slow', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const progress = vi.fn();
  void read(forbidden, { progress, site: { readEbs: () => new Promise(() => {}) } });
  await vi.advanceTimersByTimeAsync(11_000);
  expect(progress.mock.calls).toEqual([['ebs'], ['ebs'], ['ebs']]);
});

it('lists a check that both readings skipped once', () => {
  const skipped = (reason) => [{ check: 'unused-claim', reason }];
  expect(skippedInEither(skipped('jobs'), skipped('cronjobs'))).toEqual(skipped('cronjobs'));
});

it('offers stowage status for a driver that Stowage serves', async () => {
  const installation = { settings: { drivers: new Map([['served', {}]]) } };
  const { advice } = await adviseAdoption(
    { site: { installation }, fixes: new FixCommands(['--context=here']) },
    ['served'],
    [],
  );
  expect(advice[0].command).toBe('stowage status --context=here');
});

const US = 'stowage.dev/dev-1';
const marked = { [ADOPTION]: JSON.stringify({ holder: US, phase: 'serving' }) };
const lease = (spec = {}, annotations = marked) => ({
  metadata: { namespace: 'kube-system', annotations },
  spec: { holderIdentity: US, renewTime: new Date().toISOString(), leaseDurationSeconds: 3600, ...spec },
});

it.each([
  ['held', lease(), /^Stowage has adopted it/],
  ['without its annotation', lease({}, {}), /served by nobody/],
  ['vacant', lease({ holderIdentity: '' }), /served by one sidecar/],
  ["a sidecar's", lease({ holderIdentity: 'pod-2' }), /served by one sidecar/],
  ['not renewed', lease({ renewTime: '2020-01-01T00:00:00Z' }), /served by nobody/],
])("says who serves an adopted driver whose resizer's Lease is %s", async (_, resizer, message) => {
  const kube = { list: async (_, { fieldSelector }) => [fieldSelector.includes('resizer') ? resizer : lease()] };
  const { advice } = await adviseAdoption(
    { kube, site: {}, fixes: new FixCommands(['--context=here']) },
    ['driver'],
    [],
  );
  expect(advice[0].message).toMatch(message);
});

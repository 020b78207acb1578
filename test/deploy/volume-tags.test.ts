import { afterAll, beforeAll, beforeEach, expect, it, vi } from 'vitest';
import { describeResult } from '../../cli/commands/deploy/checks/result.ts';
import { runChecks } from '../../cli/commands/deploy/checks/run.ts';
import { describeStack } from '../../deploy/stack/stack.ts';
import { tagCommands } from '../../lib/backends/ebs/reach.ts';
import { startEc2 } from '../ebs/scripted-ec2.ts';
import { serveJson } from './support/aws.ts';
import { OWN_ACCOUNT, planFor } from './support/plan.ts';

const CLUSTER_NAME = 'ebs.csi.aws.com/cluster-name';
const EBS = 'ebs.csi.aws.com';
const RELEASED = { StackStatus: 'UPDATE_COMPLETE', holdsLedger: true };

let ec2 = null;
let aws = null;
/** What the cluster lists. Without a kind, that list is forbidden. */
let lists = {};

beforeAll(async () => {
  ec2 = await startEc2();
  aws = await serveJson(({ url, headers }, _body, reply) => {
    const kubeconfig = {
      'current-context': 'a',
      contexts: [{ name: 'a', context: { cluster: 'a', user: 'a' } }],
      clusters: [{ name: 'a', cluster: { server: aws.endpoint } }],
      users: [{ name: 'a', user: { token: 'a' } }],
    };
    if (headers['x-amz-target']?.endsWith('GetSecretValue')) return { SecretString: JSON.stringify(kubeconfig) };
    const items = lists[/(\w+)\?/.exec(url)?.[1]];
    if (!items) reply.statusCode = 403;
    return items ? { items, metadata: {} } : { message: 'forbidden' };
  });
  vi.stubEnv('AWS_ENDPOINT_URL', aws.endpoint);
  vi.stubEnv('AWS_ENDPOINT_URL_EC2', ec2.endpoint);
  ec2.script('GetEbsDefaultKmsKeyId', () => ({}));
  ec2.script('DescribeSnapshots', (query) => ({ snapshotSet: [{ snapshotId: query['Filter.1.Value.1'] }] }));
});
afterAll(() => {
  vi.unstubAllEnvs();
  ec2?.stop();
  aws?.stop();
});

const volume = (volumeId, tags = {}) => ec2.add({ volumeId, tags });
const csi = (volumeHandle, driver = EBS) => ({ metadata: {}, spec: { csi: { driver, volumeHandle } } });

beforeEach(() => {
  ec2.volumes.clear();
  volume('vol-tagged', { [CLUSTER_NAME]: 'prod', 'ebs.csi.aws.com/cluster': 'true' });
  volume('vol-older', { CSIVolumeName: 'pvc-1', 'kubernetes.io/cluster/prod': 'owned' });
  volume('vol-intree');
  volume('vol-moved', { [CLUSTER_NAME]: 'blue' });
  volume('vol-node', { 'kubernetes.io/cluster/prod': 'owned' });
  volume('vol-auto');
  const inTree = { metadata: {}, spec: { awsElasticBlockStore: { volumeID: 'aws://us-east-1a/vol-intree' } } };
  lists = {
    persistentvolumes: [
      ...['vol-tagged', 'vol-older', 'vol-moved', 'vol-gone'].map((id) => csi(id)),
      csi('vol-auto', 'ebs.csi.eks.amazonaws.com'),
      inTree,
    ],
    volumesnapshotcontents: [{ metadata: {}, spec: { driver: EBS }, status: { snapshotHandle: 'snap-1' } }],
  };
});

function planWith(own = {}, concerns = {}) {
  const drivers = { [EBS]: { native: true, clusterId: 'prod', sidecars: {}, ...own } };
  return planFor({ settings: { clusters: { main: { kubeconfigSecret: 'main' } }, drivers, concerns } });
}

const said = async (plan, stack) =>
  (await runChecks(plan, OWN_ACCOUNT, stack)).map(describeResult).filter((text) => text.includes('"main"'));

function deployed({ config, options }) {
  const outputs = Object.entries(describeStack(config, options).resources.Outputs);
  return { ...RELEASED, Outputs: outputs.map(([OutputKey, { Value }]) => ({ OutputKey, OutputValue: String(Value) })) };
}

const command = (ids) =>
  `aws ec2 create-tags --region us-east-1 --tags Key=${CLUSTER_NAME},Value=prod --resources ${ids}\n`;

it("refuses an upgrade that would take the PVs' volumes out of the roles' reach, and says how to tag them", async () => {
  const [untagged, moved, snapshots, ...others] = await said(planWith(), RELEASED);
  expect(untagged).toMatch(/^Refused: the roles could not delete, expand, modify or clone 2 volumes of "main"/);
  expect(untagged).toContain(command('vol-intree vol-older'));
  expect(moved).toMatch(/^Warning: .* names another cluster: vol-moved \(blue\)/);
  expect(snapshots).toMatch(/^Warning: the roles could not restore 1 snapshot /);
  expect(snapshots).toContain(command('snap-1'));
  expect(others).toEqual([]);
});

it('refuses a new clusterId likewise, and only warns once the roles are as narrow', async () => {
  expect((await said(planWith(), deployed(planWith({ clusterId: '' }))))[0]).toMatch(/^Refused: .* 2 volumes/);
  expect((await said(planWith(), deployed(planWith())))[0]).toMatch(/^Warning: .* 2 volumes/);
});

it('asks for no tag while no function has rights to volumes, and refuses once one is to get them', async () => {
  const off = planWith({}, { 'pv-save': false, modify: false });
  expect(await said(off, RELEASED)).toEqual([]);
  expect((await said(planWith({}, { 'pv-save': false }), deployed(off)))[0]).toMatch(/^Refused: .* 2 volumes/);
});

it('goes by older tags, and says so, where it may not list PVs', async () => {
  lists = {};
  expect(await said(planWith(), RELEASED)).toEqual([
    expect.stringContaining(command('vol-older')),
    expect.stringMatching(/^Warning: the PVs of "main" could not be listed.*forbidden/),
  ]);
});

it('leaves a first install to stowage adopt, unless there are no sidecars to adopt from', async () => {
  expect(await said(planWith(), undefined)).toEqual([]);
  expect((await said(planWith({ sidecars: undefined }), undefined))[0]).toMatch(/^Warning: .* 2 volumes/);
});

it('says how far the roles reach under an empty clusterId', async () => {
  expect(await said(planWith({ clusterId: '' }), undefined)).toEqual([
    expect.stringMatching(/^Warning: .* every cluster's EBS volumes in us-east-1/),
  ]);
});

it('tags many volumes in several commands, each of them once', () => {
  const ids = Array.from({ length: 1001 }, (_, index) => `vol-${index}`);
  const named = tagCommands(ids, 'prod', 'us-east-1').map((line) => line.split('--resources ')[1].split(' '));
  expect(named.flat()).toEqual(ids);
  expect(named.length).toBeGreaterThan(1);
});

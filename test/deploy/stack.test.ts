import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { reviewOf } from '../../bench/bundled.ts';
import { writeService } from '../../cli/commands/deploy/build.ts';
import { readInputs } from '../../cli/commands/deploy/plan.ts';
import { restoreAccess } from '../../cli/commands/deploy/restore-access.ts';
import { FUNCTIONS } from '../../deploy/stack/functions.ts';
import { loadStackOptions } from '../../deploy/stack/options.ts';
import { readService } from '../../deploy/stack/service.ts';
import { describeStack } from '../../deploy/stack/stack.ts';
import { CONTROLLER_NAMES, controllerNamed, SETTINGS_SCHEMA } from '../../functions/index.ts';
import { admit } from '../../functions/quota/admission/admit.ts';
import { systemClock } from '../../lib/clock.ts';
import { resolveConfig } from '../../lib/config/resolve.ts';
import { encodeMessage } from '../../lib/hosts/lambda/message.ts';
import { queueHandler } from '../../lib/hosts/lambda/queue-handler.ts';
import { claims } from '../../lib/kube/resources.ts';
import { packageFile } from '../../lib/package-file.ts';
import { keyOf } from '../../lib/runtime/request.ts';
import { runtimeOver } from '../support/in-process.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { writeFiles } from './support/files.ts';
import { COMPANY_OPTIONS } from './support/plan.ts';

const EKS = 'clusters: { main: { eks: { name: main } } }\n';

function sources(config: string, stack = '') {
  const scratch = scratchDirectory();
  onTestFinished(scratch.remove);
  writeFiles(scratch.path, { config, stack });
  return { directory: scratch.path, config: join(scratch.path, 'config'), stack: join(scratch.path, 'stack') };
}

const configOf = (document) => resolveConfig(document, 'test', SETTINGS_SCHEMA);
const stackFor = (document, stack = '') =>
  describeStack(configOf(document), loadStackOptions(sources('', stack).stack));
const resourcesFor = (document, stack = '') => stackFor(document, stack).resources.Resources;

const holdersOf = (resources, text: string) =>
  Object.keys(resources).filter((id) => id.endsWith('Role') && JSON.stringify(resources[id]).includes(text));

// CloudFormation replaces a resource whose logical id, name or key changes, and its data goes with it.
it('keeps the logical ids, names and keys of the table and the queues', () => {
  const { table, queues } = readService('prod');
  expect(table).toMatchObject({
    TableName: 'stowage-prod-ledger',
    KeySchema: [
      { AttributeName: 'pk', KeyType: 'HASH' },
      { AttributeName: 'sk', KeyType: 'RANGE' },
    ],
  });
  const released = {
    PvSave: 'pv-save',
    Protection: 'protection',
    Modify: 'modify',
    Quota: 'quota',
    StorageClient: 'storage-client',
    Trash: 'trash',
  };
  for (const [id, name] of Object.entries(released)) {
    expect(queues[`${id}Queue`].QueueName).toBe(`stowage-prod-${name}`);
    expect(queues[`${id}DeadLetters`].QueueName).toBe(`stowage-prod-${name}-dead`);
  }
});

it('has a role for each function of serverless.yml', () => {
  expect(FUNCTIONS.toSorted()).toEqual(Object.keys(readService().functions).toSorted());
});

it.each([
  ['', '', /clusters: needs at least one cluster/],
  [`${EKS}biultins: off`, '', /biultins: unknown setting/],
  ['clusters: { a: { kubeconfig: /x } }', '', /clusters\.a\.kubeconfig: use eks or kubeconfigSecret/],
  [`${EKS}drivers: { d: { endpoint: "unix:///x" } }`, '', /drivers\.d\.endpoint: use the gateway/],
  [EKS, 'logRetentionDays: 2', /logRetentionDays/],
  [EKS, 'vpc: { subnetIds: [subnet-1] }', /vpc\.securityGroupIds/],
])('builds nothing from settings that cannot work on Lambda (%#)', async (config, stack, message) => {
  const files = sources(config, stack);
  const build = async () => writeService(readInputs(files), files.directory);
  await expect(build()).rejects.toThrow(message);
  expect(existsSync(join(files.directory, 'dist'))).toBe(false);
});

it('grants EC2 and secrets only where the settings call for them', () => {
  const clusters = { main: { eks: { name: 'main' } } };
  expect(holdersOf(resourcesFor({ clusters }), 'ec2:')).toEqual([]);
  expect(holdersOf(resourcesFor({ clusters }), 'secretsmanager:')).toEqual([]);

  const drivers = {
    'ebs.csi.aws.com': { native: true },
    other: { endpoint: 'gateway.test:9443', tls: { secret: 'client-tls' } },
  };
  expect(holdersOf(resourcesFor({ clusters, drivers }), 'ec2:DeleteVolume')).toEqual(['PvSaveRole']);
  expect(holdersOf(resourcesFor({ clusters, drivers }), 'client-tls')).toEqual(['PvSaveRole', 'ModifyRole']);

  const vpc = '\uFEFF# private\r\nvpc:\r\n  subnetIds: [subnet-1]\r\n  securityGroupIds: [sg-1]\r\n';
  expect(holdersOf(resourcesFor({ clusters }, vpc), 'ec2:CreateNetworkInterface')).toHaveLength(
    Object.keys(stackFor({ clusters }).functions).length,
  );
});

describe('a controller that is off', () => {
  const eks = { name: 'main' };
  const options = JSON.stringify({
    ...COMPANY_OPTIONS,
    concurrency: Object.fromEntries(CONTROLLER_NAMES.map((name) => [name, 5])),
  });
  const stackWith = (concerns) =>
    stackFor(
      { clusters: { main: { eks } }, builtins: false, concerns: { 'storage-client': true, ...concerns } },
      options,
    );
  const queuesOf = ({ resources }) =>
    Object.entries(resources.Resources).filter(([, { Type }]) => Type === 'AWS::SQS::Queue');

  it.each(CONTROLLER_NAMES)('leaves nothing of %s but its queues, which only operators may use', (name) => {
    const [on, off] = [stackWith({}), stackWith({ [name]: false })];
    expect(queuesOf(off)).toEqual(queuesOf(on));
    const mentions = (stack) => {
      const { OperatorPolicy: _, ...resources } = stack.resources.Resources;
      for (const [id] of queuesOf(stack)) delete resources[id];
      const text = JSON.stringify([stack.functions, resources, stack.resources.extensions]);
      return new RegExp(name.replace('-', '(-|dash)?'), 'i').test(text);
    };
    expect([mentions(on), mentions(off)]).toEqual([true, false]);
  });

  it('keeps its functions for another cluster, and they get no way into this one', () => {
    const clusters = {
      on: { eks: { name: 'with-quota' } },
      off: { eks: { name: 'without' }, concerns: { quota: false } },
    };
    const resources = resourcesFor({ clusters });
    const entries = Object.values(resources).filter(({ Properties }) =>
      Properties.KubernetesGroups?.[0].includes('quota'),
    );
    expect(entries.map(({ Properties }) => Properties.ClusterName)).toEqual(['with-quota', 'with-quota']);
    expect(holdersOf(resources, 'cluster/with-quota')).toEqual(
      expect.arrayContaining(['QuotaRole', 'QuotaAdmissionRole']),
    );
    expect(holdersOf(resources, 'cluster/without').join()).not.toContain('Quota');
  });

  it('answers for such a cluster without logging in, while its chart still sends', async () => {
    const connect = () => Promise.reject(new Error('Unauthorized'));
    const { runtime } = runtimeOver(undefined, { settings: { concerns: { quota: false } }, connect });
    const claim = { metadata: { name: 'data', namespace: 'shop', uid: '1' }, spec: {} };
    const { responses } = await admit(runtime, { ...reviewOf(claim), cluster: 'dev' });
    expect(responses).toMatchObject([{ allowed: true }]);
    const body = encodeMessage({ ...keyOf(claims, claim), cluster: 'dev' });
    const Records = [{ messageId: '1', body, attributes: { ApproximateReceiveCount: '1' } }];
    const handler = queueHandler(controllerNamed('quota'), connect, runtime);
    expect(await handler({ Records }, { getRemainingTimeInMillis: () => 60_000 })).toEqual({ batchItemFailures: [] });
  });

  it('leaves no empty graph, and no alarm of its work', () => {
    const concerns = Object.fromEntries(CONTROLLER_NAMES.map((name) => [name, name === 'trash']));
    const drivers = { 'ebs.csi.aws.com': { native: true, sidecars: {} } };
    const resources = resourcesFor({ clusters: { main: { eks } }, concerns, drivers });
    const { widgets } = JSON.parse(resources.Dashboard.Properties.DashboardBody['Fn::Sub']);
    expect(widgets.filter(({ properties }) => properties.metrics.length === 0)).toEqual([]);
    expect(Object.keys(resources).join()).not.toMatch(/FailBack|StuckEntry|FailedReviews/);
    expect(holdersOf(resources, 'ec2:')).toEqual([]);
  });
});

it('tells apart clusters whose names differ only in punctuation', () => {
  const resources = resourcesFor({ clusters: { 'a-b': { eks: { name: 'x' } }, 'a.b': { eks: { name: 'y' } } } });
  const ids = Object.keys(resources).filter((id) => id.endsWith('SilentBridgeAlarm'));
  expect(ids).toEqual([expect.stringMatching(/^[a-z\d]+$/i), expect.stringMatching(/^[a-z\d]+$/i)]);
});

it('keeps a message for as long as it can take to become a dead letter', () => {
  const queues = Object.values(readService().queues).filter(({ RedrivePolicy }) => RedrivePolicy);
  expect(queues).not.toEqual([]);
  for (const { VisibilityTimeout, RedrivePolicy, MessageRetentionPeriod } of queues) {
    expect(MessageRetentionPeriod).toBeGreaterThan(VisibilityTimeout * RedrivePolicy.maxReceiveCount);
  }
});

it('keeps admission active in a VPC, with an event that it answers without any cluster', async () => {
  const document = { clusters: { main: { eks: { name: 'main' } } } };
  expect(resourcesFor(document)).not.toHaveProperty('KeepActiveRule');
  const { KeepActiveRule } = resourcesFor(document, 'vpc: { subnetIds: [subnet-1], securityGroupIds: [sg-1] }');
  const [{ Input }] = KeepActiveRule.Properties.Targets;
  const runtime = { config: configOf(document), clock: systemClock, metrics: vi.fn(), cluster: vi.fn() };
  expect(await admit(runtime, JSON.parse(Input))).toEqual({ responses: [] });
  expect(runtime.cluster).not.toHaveBeenCalled();
});

it("gives the commands for a rebuilt cluster's lost access, one for each entry that the stack had made", () => {
  const eks = { name: 'main' };
  const deployment = {
    settings: configOf({ clusters: { main: { eks } } }).clusters.get('main'),
    table: 'stowage-prod-ledger',
    region: 'eu-west-1',
  };
  const script = restoreAccess(deployment).filter((line) => line.startsWith(' '));
  const printing = 'aws() { echo "$@"; }; kubectl() { :; }';
  const calls = execFileSync('bash', ['-euc', [printing, ...script].join('\n')], { encoding: 'utf8' });
  const groups = Object.values(resourcesFor({ clusters: { main: { eks } } })).flatMap(
    ({ Properties }) => Properties.KubernetesGroups ?? [],
  );
  expect(calls.match(/(?<=--kubernetes-groups )\S+/g)).toEqual(groups);
  expect(calls).toMatch(/create-pod-identity-association .* stowage-prod-eu-west-1-bridge /);
  expect(restoreAccess({ ...deployment, settings: {} })).toEqual([]);
});

it("keeps a cluster's name as text in those commands", () => {
  const deployment = {
    settings: configOf({ clusters: { main: { eks: { name: "it's $(exit 1)" } } } }).clusters.get('main'),
    table: 'a b-ledger',
    region: 'eu-west-1',
  };
  const script = restoreAccess(deployment).filter((line) => line.startsWith(' '));
  const printing = 'aws() { printf "<%s>" "$@"; }; kubectl() { :; }';
  const calls = execFileSync('bash', ['-euc', [printing, ...script].join('\n')], { encoding: 'utf8' });
  expect(calls).toContain("<--cluster-name><it's $(exit 1)>");
  expect(calls).toContain('<--role-name><a b-eu-west-1-bridge>');
});

it("keeps a function's young generation small, whatever size Lambda's bootstrap gives it", () => {
  const listing = `
    import v8 from 'node:v8';
    const { withRuntime } = await import(process.argv[1]);
    const youngBytes = () => v8.getHeapSpaceStatistics().find((space) => space.space_name === 'new_space').space_size;
    await withRuntime('sweep', [], () => () => {
      const before = youngBytes();
      const kept = Array.from({ length: 1e6 }, (_, index) => ({ name: 'claim-' + index }));
      console.log(JSON.stringify([before, youngBytes(), kept.length]));
    })({}, {});
  `;
  const STOWAGE_CONFIG = sources('{ "clusters": {} }').config;
  const env = {
    ...process.env,
    AWS_LAMBDA_FUNCTION_NAME: 'sweep',
    STOWAGE_CONFIG,
    STOWAGE_TABLE: 'ledger',
    STOWAGE_QUEUE_PREFIX: 'unused',
  };
  const args = ['--max-semi-space-size=51', '--eval', listing, packageFile('lib/hosts/lambda/environment.ts')];
  const [before, after] = JSON.parse(execFileSync(process.execPath, args, { env, encoding: 'utf8' }));
  // Both of its halves may come into use.
  expect(after).toBeLessThanOrEqual(2 * before);
});

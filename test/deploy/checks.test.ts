import { describe, expect, it, onTestFinished, vi } from 'vitest';
import {
  judgeArns,
  judgeConcurrency,
  judgeDefaultEbsKey,
  judgeStack,
} from '../../cli/commands/deploy/checks/account.ts';
import { judgeAddOns, judgeCluster, needsAgent } from '../../cli/commands/deploy/checks/cluster.ts';
import { describeResult } from '../../cli/commands/deploy/checks/result.ts';
import { runChecks } from '../../cli/commands/deploy/checks/run.ts';
import { functionsFor, readService } from '../../deploy/stack/service.ts';
import { packageFile } from '../../lib/package-file.ts';
import { serveJson } from './support/aws.ts';
import { CLUSTER_ROLE, COMPANY_OPTIONS, KEY, OTHER_ACCOUNT, OWN_ACCOUNT, planFor } from './support/plan.ts';

const said = (findings) => findings.map(describeResult).join('\n');
const NOTHING = /^$/;

it.each([
  [{ options: { rolePath: 'platform' } }, /rolePath: expected a path that starts and ends with a slash/],
  [{ options: { permissionsBoundary: 'boundary' } }, /permissionsBoundary: expected a managed policy's ARN/],
  [{ options: { encryptionKey: KEY.replace('key/', 'alias/') } }, /encryptionKey: .* not an alias/],
  [
    { options: { encryptionKey: KEY }, flags: { region: 'eu-west-1' } },
    /encryptionKey is in us-east-1, and the stack in eu/,
  ],
  [{ options: { tags: { team: 'a', Team: 'b' } } }, /tags: two keys differ only in case/],
  [{ options: { tags: { Stage: 'a' } } }, /has the tag STAGE/],
  [{ options: { tags: { cost: 42 } } }, /tags\.cost: expected text: put it in quotes/],
  [{ options: { tags: { 'aws:team': 'a' } } }, /the prefix aws: is reserved/],
  [{ options: { tags: { team: '${env:HOME}' } } }, /tags\.team: expected letters/],
  [{ options: { concurrency: { 'pv-save': 1 } } }, /concurrency\.pv-save: .*2/],
  [{ options: { concurrency: { pvsave: 5 } } }, /concurrency\.pvsave/],
  [{ options: { logRetentionDays: '90' } }, /logRetentionDays: expected one of .* 90, .*without quotes/],
  [{ eks: { name: 'café' } }, /eks\.name: expected letters, digits/],
  [{ options: { clusters: { a: {} } } }, /clusters: belongs in the settings file/],
  [{ eks: { name: `arn:aws:eks:us-east-1:${OWN_ACCOUNT}:cluster/prod` } }, /eks\.name: .* not its ARN/],
  [{ eks: { region: 'Ireland' } }, /eks\.region: expected a region/],
  [{ eks: { roleArn: 'stowage' } }, /eks\.roleArn: expected a role's ARN/],
  [{ eks: { externalId: 'abc' } }, /eks\.externalId: needs roleArn/],
  [{ settings: { clusters: { a: { kubeconfigSecret: '*' } } } }, /kubeconfigSecret: expected a secret's name/],
  [{ flags: { stage: 'a_b' } }, /--stage a_b: expected/],
  [{ flags: { region: 'eu-west' } }, /--region eu-west: expected/],
  [{ flags: { out: packageFile('docs') } }, /holds other files/],
  [{ flags: { out: packageFile('LICENSE') } }, /is a file/],
])('refuses %j, and names the cause', (given, message) => {
  expect(() => planFor(given)).toThrow(message);
});

describe('an EKS cluster', () => {
  const provider = `arn:aws:iam::${OWN_ACCOUNT}:oidc-provider/issuer.test/id/1`;
  const fit = {
    status: 'ACTIVE',
    version: '1.30',
    accessConfig: { authenticationMode: 'API' },
    resourcesVpcConfig: { endpointPublicAccess: true, publicAccessCidrs: ['0.0.0.0/0'] },
    identity: { oidc: { issuer: 'https://issuer.test/id/1' } },
  };
  const narrowed = { resourcesVpcConfig: { endpointPublicAccess: true, publicAccessCidrs: ['192.0.2.0/24'] } };
  const awsAuth = { accessConfig: { authenticationMode: 'CONFIG_MAP' } };
  const subjectOf = (given) => {
    const plan = planFor(given);
    return { plan, name: 'main', eks: { region: plan.region, ...plan.config.clusters.get('main').eks } };
  };

  it.each([
    [{}, {}, NOTHING],
    [{ version: '1.29' }, {}, /^Refused: .*Kubernetes 1\.29.*Upgrade it to 1\.30/s],
    [{ status: 'CREATING' }, {}, /^Refused: .* is CREATING/],
    [awsAuth, {}, /^Refused: .*authenticationMode=API_AND_CONFIG_MAP/s],
    [awsAuth, { options: { eksAccessEntries: false } }, /^Warning: .*aws-auth/s],
    [narrowed, {}, /^Refused: .*admits only 192\.0\.2\.0\/24.*Set vpc/s],
    [narrowed, { options: { vpc: COMPANY_OPTIONS.vpc } }, NOTHING],
    [{ resourcesVpcConfig: { endpointPublicAccess: false } }, {}, /^Refused: .*no public endpoint/],
    [{ storageConfig: { blockStorage: { enabled: true } } }, {}, /^Warning: .*ebs\.csi\.eks\.amazonaws\.com/],
    [{}, { options: { oidcProviders: [provider] } }, /^Warning: .*podIdentity: false/s],
    [{}, { options: { oidcProviders: [provider], podIdentity: false } }, NOTHING],
    [{}, { eks: { region: 'eu-west-1' } }, /^Warning: the stack cannot make access entries/],
    [{}, { eks: { roleArn: CLUSTER_ROLE } }, /^Warning: the bridge .* has no way to its role/],
    [{}, { eks: { roleArn: CLUSTER_ROLE }, options: { oidcProviders: [provider] } }, NOTHING],
  ])('that has %j, under %j', (change, given, expected) => {
    expect(said(judgeCluster(subjectOf(given), { ...fit, ...change }))).toMatch(expected);
  });

  it('needs the Pod Identity agent, unless Auto Mode or IRSA stands in', () => {
    const subject = subjectOf({});
    expect(said(judgeAddOns(subject, ['vpc-cni']))).toMatch(/create-addon .* eks-pod-identity-agent/);
    expect(judgeAddOns(subject, ['eks-pod-identity-agent'])).toEqual([]);
    expect(needsAgent(subject, fit)).toBe(true);
    expect(needsAgent(subject, { ...fit, computeConfig: { enabled: true } })).toBe(false);
    expect(needsAgent(subjectOf({ options: { podIdentity: false } }), fit)).toBe(false);
  });
});

describe('an account', () => {
  const { functions } = readService();
  const deployed = {
    StackStatus: 'UPDATE_COMPLETE',
    holdsLedger: true,
    Outputs: [
      { OutputKey: 'BridgeRole', OutputValue: `arn:aws:iam::${OWN_ACCOUNT}:role/stowage-prod-us-east-1-bridge` },
    ],
  };

  it.each([
    [1000, {}, undefined, NOTHING],
    [10, {}, undefined, /^Refused: the account has 10 .*Service Quotas/s],
    [10, {}, { StackStatus: 'UPDATE_ROLLBACK_COMPLETE' }, /^Refused/],
    [10, {}, deployed, /^Warning: the account has 10/],
    [200, {}, undefined, /^Refused/],
    [200, { concurrency: { 'pv-save': 5 } }, undefined, NOTHING],
    [1000, { reservedAdmissionConcurrency: 901 }, deployed, /^Refused: .*less than the 100/],
  ])('with %i executions to spare, under %j (%#)', (available, options, stack, expected) => {
    expect(said(judgeConcurrency(planFor({ options }), functions, available, stack))).toMatch(expected);
  });

  it('needs no executions for functions that the stack lacks', () => {
    const concerns = { 'pv-save': false, modify: false, protection: false, quota: false };
    const plan = planFor({ settings: { concerns }, options: { reservedAdmissionConcurrency: 20 } });
    expect(judgeConcurrency(plan, functionsFor(plan.config), 32, undefined)).toEqual([]);
    expect(said(judgeConcurrency(plan, functionsFor(plan.config), 31, undefined))).toMatch(/^Refused: .*may use 32/);
  });

  it.each([
    [{}, {}, NOTHING],
    [{ StackStatus: 'ROLLBACK_COMPLETE' }, {}, NOTHING],
    [{ StackStatus: 'UPDATE_ROLLBACK_COMPLETE' }, {}, NOTHING],
    [{ StackStatus: 'UPDATE_IN_PROGRESS' }, {}, /^Refused: .*Wait/s],
    [{ StackStatus: 'UPDATE_ROLLBACK_FAILED' }, {}, /^Refused: .*continue-update-rollback/s],
    [{ StackStatus: 'ROLLBACK_FAILED' }, {}, /^Refused: .*stowage remove --stage prod/s],
    [{ Parameters: [{ ParameterKey: 'ArtifactBucket' }] }, {}, /^Refused: .*Terraform/],
    [{}, { rolePath: '/platform/' }, /^Refused: .*Set rolePath: \/,/s],
  ])('whose stack has %j, under %j', (change, options, expected) => {
    expect(said(judgeStack(planFor({ options }), { ...deployed, ...change }))).toMatch(expected);
  });

  it('must hold the boundary', () => {
    const options = COMPANY_OPTIONS;
    expect(judgeArns(planFor({ options }), OWN_ACCOUNT)).toEqual([]);
    expect(said(judgeArns(planFor({ options }), OTHER_ACCOUNT))).toMatch(/^Refused: .*boundary is not in the account/);
  });

  it('is warned of a default EBS key that the roles may not use', () => {
    expect(said(judgeDefaultEbsKey(planFor(), 'us-east-1', KEY))).toMatch(/^Warning: .*add it to kmsKeys/s);
    expect(judgeDefaultEbsKey(planFor(), 'us-east-1', 'alias/aws/ebs')).toEqual([]);
    expect(judgeDefaultEbsKey(planFor({ options: { kmsKeys: [KEY] } }), 'us-east-1', KEY)).toEqual([]);
  });
});

it('reads what it judges from AWS, and only warns of what it may not read', async () => {
  const aws = await serveJson(({ url, headers }, _body, reply) => {
    if (url.endsWith('/addons')) return { addons: ['vpc-cni'] };
    if (url.startsWith('/clusters/')) return { cluster: { status: 'ACTIVE', version: '1.34' } };
    if (url.includes('/account-settings')) return { AccountLimit: { UnreservedConcurrentExecutions: 10 } };
    if (url.endsWith('/concurrency')) return { ReservedConcurrentExecutions: 5 };
    if (headers['x-amz-target']) {
      reply.statusCode = 400;
      return { __type: 'AccessDeniedException', message: 'not for you' };
    }
    reply.end(`<GetEbsDefaultKmsKeyIdResponse><kmsKeyId>${KEY}</kmsKeyId></GetEbsDefaultKmsKeyIdResponse>`);
    return undefined;
  });
  onTestFinished(aws.stop);
  vi.stubEnv('AWS_ENDPOINT_URL', aws.endpoint);
  onTestFinished(() => vi.unstubAllEnvs());
  const plan = planFor({ settings: { drivers: { 'ebs.csi.aws.com': { native: true } } } });
  expect((await runChecks(plan, OWN_ACCOUNT, undefined)).map(describeResult)).toEqual([
    expect.stringMatching(/^Warning: .* lacks the add-on eks-pod-identity-agent/),
    expect.stringMatching(/^Refused: the account has 15 /),
    expect.stringMatching(/^Warning: a leftover ledger could not be checked: not for you/),
    expect.stringContaining(`Warning: EBS in us-east-1 encrypts with ${KEY}`),
  ]);
});

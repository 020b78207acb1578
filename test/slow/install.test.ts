import { execFile } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { promisify } from 'node:util';
import { CreateTableCommand, DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { LambdaClient, ListFunctionsCommand } from '@aws-sdk/client-lambda';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { parse, stringify } from 'yaml';
import { installOsls } from '../../cli/commands/deploy/osls.ts';
import { readService } from '../../deploy/stack/service.ts';
import { packageFile } from '../../lib/package-file.ts';
import { writeFiles } from '../deploy/support/files.ts';
import { manifestsIn } from '../deploy/support/helm.ts';
import { CLUSTER_ROLE, COMPANY_OPTIONS, KEY, OWN_ACCOUNT } from '../deploy/support/plan.ts';
import { actionlintPrograms, installTofu } from '../deploy/support/release-tools.ts';
import { clientFor, createEksCluster, liveStack, runIn } from '../deploy/support/workplace.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { haveTools, startMoto, toolPrograms } from '../support/tools.ts';

const FUNCTIONS = ['pv-save', 'protection', 'modify', 'quota', 'trash', 'quota-admission', 'sweep'];
const OPTIONS = {
  ...COMPANY_OPTIONS,
  podIdentity: false,
  oidcProviders: [`arn:aws:iam::${OWN_ACCOUNT}:oidc-provider/issuer.test/id/1`],
};
const settingsFor = (name: string, others = {}) =>
  stringify({ clusters: { main: { eks: { name } }, ...others }, drivers: { 'ebs.csi.aws.com': { native: true } } });

const bridgeRoleOf = (stage: string) => `arn:aws:iam::${OWN_ACCOUNT}:role/platform/stowage-${stage}-us-east-1-bridge`;

describe.runIf(haveTools).concurrent('the command as the package ships it', () => {
  const scratch = scratchDirectory();
  const plugins = join(scratch.path, 'plugins');
  let moto = null;
  let tofuProgram = '';

  beforeAll(async () => {
    const building = promisify(execFile)(process.execPath, [packageFile('scripts/command.ts')]);
    [moto, tofuProgram] = await Promise.all([
      startMoto(),
      installTofu(plugins),
      actionlintPrograms(),
      installOsls(),
      building,
    ]);
    await Promise.all([createEksCluster(moto.endpoint, 'new', '1.33'), createEksCluster(moto.endpoint, 'old', '1.29')]);
  });
  afterAll(async () => {
    await moto?.stop();
    scratch.remove();
  });

  /** A folder with these files, and the programs that a user runs there. The stage is named after it. */
  function workplace(stage: string, files) {
    const home = writeFiles(join(scratch.path, `Jo's ${stage}`), files);
    const run = (program, ...args) => runIn(home, moto.endpoint, program, args);
    const succeed = async (program, ...args) => {
      const { code, stdout, stderr } = await run(program, ...args);
      expect(code, stdout + stderr).toBe(0);
      return stdout;
    };
    const command = (args) => [process.execPath, packageFile('bin/stowage.js'), ...args, '--stage', stage];
    return {
      home,
      succeed,
      stowage: (...args) => succeed(...command(args)),
      refusal: async (...args) => {
        const { code, stderr } = await run(...command(args));
        expect(code).toBe(1);
        return stderr;
      },
      stack: () => liveStack(moto.endpoint, `stowage-${stage}`),
      async functions() {
        const { Functions } = await new LambdaClient(clientFor(moto.endpoint)).send(new ListFunctionsCommand());
        return Functions.filter(({ FunctionName }) => FunctionName.startsWith(`stowage-${stage}-`));
      },
    };
  }

  it('names everything that is in the way of a deploy, and creates nothing', async () => {
    const settings = settingsFor('old', { typo: { eks: { name: 'nwe' } } });
    const { home, refusal, stack } = workplace('refused', { 'stowage.yaml': settings });
    await new DynamoDBClient(clientFor(moto.endpoint)).send(new CreateTableCommand(readService('refused').table));
    const said = await refusal('deploy');
    expect(said).toMatch(/Refused: the EKS cluster old .* runs Kubernetes 1\.29\.\n +Upgrade it/);
    expect(said).toMatch(/Refused: the EKS cluster nwe .* does not exist\.\n +Correct clusters\.typo\.eks/);
    expect(said).toMatch(/Refused: the table stowage-refused-ledger is left from an earlier stack/);
    expect([await stack(), existsSync(join(home, 'stowage-stack'))]).toEqual([undefined, false]);
  });

  it('says with --dry-run what it would deploy, and creates nothing', async () => {
    const files = { 'stowage.yaml': settingsFor('new'), 'stack.yaml': stringify(OPTIONS) };
    const { home, stowage, stack } = workplace('dry', files);
    expect(await stowage('deploy', '--dry-run')).toMatch(/would create the stack stowage-dry, .* for: main/);
    expect([await stack(), existsSync(join(home, 'stowage-stack'))]).toEqual([undefined, false]);
  });

  it('does not pass over options in stack.yml', async () => {
    const { refusal } = workplace('misnamed', { 'stowage.yaml': settingsFor('new'), 'stack.yml': stringify(OPTIONS) });
    expect(await refusal('package')).toContain('rename it to stack.yaml');
  });

  it('packages for a region that the SDK knows and osls does not', async () => {
    const { stowage } = workplace('sovereign', { 'stowage.yaml': settingsFor('new') });
    expect(await stowage('package', '--region', 'eusc-de-east-1')).toContain('for eusc-de-east-1');
  });

  it('deploys after a first deploy has failed, prints a Helm command that works, upgrades, and removes the stack', async () => {
    const unacceptable = { ...OPTIONS, vpc: { ...OPTIONS.vpc, securityGroupIds: ['sg-1'] } };
    const files = { 'stowage.yaml': settingsFor('new'), 'stack.yaml': stringify(unacceptable) };
    const { home, succeed, stowage, refusal, stack, functions } = workplace('direct', files);
    expect(await refusal('deploy')).toMatch(/sg-1.*run this again/s);
    expect([await stack(), await functions()]).toEqual([expect.anything(), []]);

    writeFiles(home, { 'stack.yaml': stringify(OPTIONS) });
    const printed = await stowage('deploy');
    expect((await functions()).map(({ MemorySize }) => MemorySize)).toEqual(FUNCTIONS.map(() => 512));

    // The printed command names a file of values, which a later packaging leaves in place.
    await stowage('package');
    writeFiles(home, { 'reused.yaml': stringify({ image: { tag: 'old', digest: `sha256:${'a'.repeat(64)}` } }) });
    const install = /^ +helm upgrade --install (.*\\\n)+.*/m.exec(printed)[0];
    const template = install
      .replace('upgrade --install', 'template')
      .replace('--reset-then-reuse-values', `--values reused.yaml`);
    const chart = manifestsIn(
      await succeed('bash', '-euc', `IMAGE=stowage DIGEST= PATH="$1"; ${template}`, 'bash', await toolPrograms()),
    );
    const [{ image }] = chart.find('Deployment', 'stowage-bridge').spec.template.spec.containers;
    expect(image).toMatch(/^stowage:[\d.]+$/);
    const { annotations } = chart.find('ServiceAccount', 'stowage-bridge').metadata;
    expect(annotations['eks.amazonaws.com/role-arn']).toBe(bridgeRoleOf('direct'));

    expect(printed).not.toContain('kubectl apply');
    expect(await stowage('deploy')).toMatch(/kubectl apply .*deploy\/chart\/crds/);

    expect(await stowage('remove')).toContain('Add --yes');
    expect(await functions()).toHaveLength(FUNCTIONS.length);
    await stowage('remove', '--yes');
    expect([await stack(), await functions()]).toEqual([undefined, []]);
  });

  it('packages a template that has the options, and that OpenTofu applies and destroys', async () => {
    const home = join(scratch.path, "Jo's tofu");
    // The provider puts the account before S3 Control's host. As its proxy, moto gets those calls too.
    const main = `
      provider "aws" {
        s3_use_path_style = true
        http_proxy        = "${moto.endpoint}"
        https_proxy       = "${moto.endpoint}"
      }
      module "stowage" {
        source      = "${relative(home, packageFile('deploy/terraform'))}"
        package_dir = "stowage-stack"
      }
      output "values" { value = module.stowage.chart_values["main"] }
    `;
    const settings = settingsFor('new', { theirs: { eks: { name: 'theirs', roleArn: CLUSTER_ROLE } } });
    const files = { 'stowage.yaml': settings, 'stack.yaml': stringify(OPTIONS), 'main.tf': main };
    const { succeed, stowage, refusal, stack, functions } = workplace('tofu', files);
    const tofu = (...args) => succeed(tofuProgram, ...args, '-no-color');
    await Promise.all([stowage('package'), tofu('init', `-plugin-dir=${plugins}`)]);

    const { Resources } = JSON.parse(readFileSync(join(home, 'stowage-stack/dist/template.json'), 'utf8'));
    const valuesOf = (type, property) => [
      ...new Set(Object.values(Resources).flatMap((each) => (each.Type === type ? [each.Properties[property]] : []))),
    ];
    expect(valuesOf('AWS::IAM::Role', 'PermissionsBoundary')).toEqual([OPTIONS.permissionsBoundary]);
    expect(valuesOf('AWS::IAM::Role', 'Path')).toEqual(['/platform/']);
    expect(valuesOf('AWS::Logs::LogGroup', 'RetentionInDays')).toEqual([90]);
    expect(valuesOf('AWS::Logs::LogGroup', 'KmsKeyId')).toEqual([KEY]);
    expect(valuesOf('AWS::SQS::Queue', 'KmsMasterKeyId')).toEqual([KEY]);
    expect(valuesOf('AWS::Lambda::Function', 'KmsKeyArn')).toEqual([KEY]);
    expect(Resources).toMatchObject({
      Ledger: { DeletionPolicy: 'RetainExceptOnCreate', Properties: { SSESpecification: { KMSMasterKeyId: KEY } } },
      PvDashsaveEventSourceMappingSQSPvSaveQueue: { Properties: { ScalingConfig: { MaximumConcurrency: 7 } } },
      QuotaDashadmissionLambdaFunction: { Properties: { ReservedConcurrentExecutions: 20 } },
    });
    const lint = ['-c', 'import sys, cfnlint.runner; sys.exit(cfnlint.runner.main())'];
    const templates = ['template.json', 'accounts/theirs.json'].map((name) => `stowage-stack/dist/${name}`);
    const python = join(await toolPrograms(), 'python');
    await Promise.all([succeed(python, ...lint, ...templates), tofu('apply', '-auto-approve')]);

    expect(await functions()).toHaveLength(FUNCTIONS.length);
    const { Tags, Outputs } = await stack();
    expect(Tags).toContainEqual({ Key: 'cost center', Value: '42' });
    expect(Outputs.find(({ OutputKey }) => OutputKey === 'BridgeRole').OutputValue).toBe(bridgeRoleOf('tofu'));
    expect(parse(JSON.parse(await tofu('output', '-json')).values.value)).toEqual({
      cluster: 'main',
      aws: { accountId: OWN_ACCOUNT, region: 'us-east-1', stage: 'tofu', rolePath: '/platform/' },
      bridge: { identity: 'irsa' },
    });
    expect(await refusal('remove', '--yes')).toContain('deployed by Terraform');

    await tofu('destroy', '-auto-approve');
    expect([await stack(), await functions()]).toEqual([undefined, []]);
  });

  it('deploys only the trash, with options for functions that are off', async () => {
    const settings = `${settingsFor('new')}concerns: { pv-save: off, modify: off, protection: off, quota: off }\n`;
    const { home, stowage, functions } = workplace('trash', {
      'stowage.yaml': settings,
      'stack.yaml': stringify(OPTIONS),
    });
    await stowage('deploy');
    const names = (await functions()).map(({ FunctionName }) => FunctionName);
    expect(names.sort()).toEqual(['stowage-trash-sweep', 'stowage-trash-trash']);
    expect(readdirSync(join(home, 'stowage-stack/dist/lambda'))).toEqual(['sweep.zip', 'trash.zip']);
  });

  it('has a release workflow that actionlint passes', async () => {
    const actionlint = join(await actionlintPrograms(), 'actionlint');
    expect(await workplace('lint', {}).succeed(actionlint, packageFile('.github/workflows/release.yml'))).toBe('');
  });
});

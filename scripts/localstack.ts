// Deploys the stack to LocalStack, or to the stand-in at AWS_ENDPOINT_URL, and runs tests on its queues and tables.
import { spawnSync } from 'node:child_process';
import { writeService } from '../cli/commands/deploy/build.ts';
import { installOsls } from '../cli/commands/deploy/osls.ts';
import { readInputs } from '../cli/commands/deploy/plan.ts';
import { packageFile } from '../lib/package-file.ts';

const DEFAULT_TESTS = ['test/pv-save/provision.test.ts', 'test/protection'];

const { AWS_ENDPOINT_URL: given, AWS_PROFILE: _profile, AWS_SESSION_TOKEN: _token, ...inherited } = process.env;
const endpoint = given || 'http://127.0.0.1:4566';
const dummy = { AWS_ACCESS_KEY_ID: 'local', AWS_SECRET_ACCESS_KEY: 'local', AWS_EC2_METADATA_DISABLED: 'true' };

function run(program: string, args: string[], env: Record<string, string> = {}, cwd = packageFile()): void {
  const { status, error } = spawnSync(program, args, {
    cwd,
    env: { ...inherited, ...dummy, ...env },
    stdio: 'inherit',
  });
  if (error) console.error(`stowage: could not run ${program}: ${error.message}`);
  if (status !== 0) process.exit(status ?? 1);
}

if (!given) run('docker', ['compose', '--file', 'deploy/localstack/compose.yaml', 'up', '--detach', '--wait']);

const directory = packageFile('dist/localstack');
await writeService(readInputs({ config: packageFile('deploy/localstack/stowage.yaml') }), directory);
run(
  process.execPath,
  [await installOsls(), 'deploy', '--stage', 'localstack'],
  { AWS_ENDPOINT_URL: endpoint },
  directory,
);

const tests = process.argv.length > 2 ? process.argv.slice(2) : DEFAULT_TESTS;
run(process.execPath, ['node_modules/vitest/vitest.mjs', 'run', ...tests], {
  AWS_ENDPOINT_URL_SQS: endpoint,
  AWS_ENDPOINT_URL_DYNAMODB: endpoint,
  STOWAGE_DEV_ISOLATE: '1',
});

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { accessSync, readFileSync } from 'node:fs';
import { cp } from 'node:fs/promises';
import { join } from 'node:path';
import { partition } from '@aws-sdk/core/client';
import { cachedInstall } from '../../../lib/cached-install.ts';
import { digest } from '../../../lib/digest.ts';
import { errorMessage } from '../../../lib/errors.ts';
import { packageFile } from '../../../lib/package-file.ts';
import type { StackAddress } from './plan.ts';

/** Its lockfile pins osls and all that osls needs, each with an integrity hash and no registry. */
const PINNED = packageFile('deploy/osls');
const PROGRAM = 'node_modules/osls/bin/serverless.js';

/** The user's npm configuration applies, except for these. The first two undo what an `npm run` may pass down. */
const NPM_FLAGS = ['--global=false', '--dry-run=false', '--ignore-scripts', '--no-audit', '--no-fund'];

async function fetchInto(prefix: string): Promise<void> {
  await cp(PINNED, prefix, { recursive: true });
  const [code] = await once(
    spawn('npm', ['ci', '--prefix', prefix, ...NPM_FLAGS], { stdio: ['ignore', 2, 2] }),
    'exit',
  );
  if (code !== 0) throw new Error('npm failed, and says why above');
  accessSync(join(prefix, PROGRAM));
}

/** Returns osls' program, to be run with Node. It is several times Stowage's size, so its first use fetches it. */
export async function installOsls(): Promise<string> {
  const lockfile = JSON.parse(readFileSync(join(PINNED, 'package-lock.json'), 'utf8'));
  const { version } = lockfile.packages['node_modules/osls'];
  try {
    return join(await cachedInstall(`osls-${version}-${digest(lockfile).slice(0, 8)}`, fetchInto), PROGRAM);
  } catch (cause) {
    throw new Error(
      `could not fetch osls ${version}, which this command runs: ${errorMessage(cause)}.\n` +
        'It needs npm and a registry, once: check the network and "npm config get registry", and run this again.\n' +
        'For a machine without either, run "stowage package" on another, and copy its ~/.cache/stowage here',
      { cause },
    );
  }
}

/** The SDK describes each region that it lists, and gives any other name only a partition. */
const isKnownRegion = (region: string): boolean => 'description' in partition(region);

/** What osls prints goes to stderr, so that stdout holds only the command's own answer. */
export async function runOsls(command: string[], { stage, region }: StackAddress, directory: string): Promise<void> {
  const child = spawn(process.execPath, [await installOsls(), ...command, '--stage', stage, '--region', region], {
    cwd: directory,
    env: { ...process.env, STOWAGE_SCHEMA_MODE: isKnownRegion(region) ? 'warn' : 'error' },
    stdio: ['inherit', 2, 2],
  });
  const [code] = await once(child, 'exit');
  if (code !== 0) throw new Error(`osls ${command[0]} failed, and says why above. Fix that, and run this again`);
}

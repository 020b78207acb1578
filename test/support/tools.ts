import { join } from 'node:path';
import { startChild } from '../../dev/cluster/process.ts';
import { findConda, installFromConda } from '../../dev/cluster/programs.ts';
import { freePort } from '../../dev/ports.ts';
import { cachedInstall } from '../../lib/cached-install.ts';
import { scratchDirectory } from './scratch.ts';
import { eventually } from './wait.ts';

const PACKAGES = ['moto=5.1.22', 'flask', 'flask-cors', 'cfn-lint=1.47.1', 'kubernetes-helm=4.2.0'];

/** moto, cfn-lint and Helm come from conda-forge. Without it their tests are left out, except in CI, where they fail. */
export const haveTools = Boolean(findConda() || process.env.CI);

/** Returns the folder of these conda-forge packages' programs, which are cached under `name`. */
export async function condaPrograms(name: string, packages: string[]) {
  const install = (prefix: string) => installFromConda(findConda() ?? 'micromamba', prefix, packages);
  return join(await cachedInstall(name, install), 'bin');
}

/** The folder that holds `moto_server`, `python` with cfn-lint, and `helm`. */
export const toolPrograms = () => condaPrograms('test-tools-1', PACKAGES);

/** An AWS stand-in on loopback. */
export async function startMoto(env = {}) {
  const scratch = scratchDirectory();
  const port = await freePort();
  const endpoint = `http://127.0.0.1:${port}`;
  const flags = ['--host', '127.0.0.1', '--port', String(port)];
  const program = join(await toolPrograms(), 'moto_server');
  const child = startChild(program, flags, join(scratch.path, 'moto.log'), { ...process.env, ...env });
  await eventually(() => fetch(`${endpoint}/moto-api/`), 120_000);
  return { endpoint, stop: () => child.stop().then(scratch.remove) };
}

/** The folder of zsh and fish. */
export const shellPrograms = () => condaPrograms('shells-1', ['zsh', 'fish']);

import { execFile, spawnSync } from 'node:child_process';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { findConda, installFromConda } from '../../../dev/cluster/programs.ts';
import { cachedInstall } from '../../../lib/cached-install.ts';
import { packageFile } from '../../../lib/package-file.ts';

const VERSION = '4.0.2';

/** The programs that its build runs, each with the conda-forge package that has it. */
const BUILD_TOOLS = { cmake: 'cmake', make: 'make', 'g++': 'gxx', ar: 'binutils', python3: 'python', xz: 'xz' };

/** The project's own Node carries its headers, so node-gyp downloads none. */
const NODE_DIRECTORY = packageFile(`node_modules/node/node_modules/node-linux-${process.arch}`);

/** Returns a PATH on which every build tool is found. Those that the machine lacks are installed in `prefix`. */
async function withBuildTools(prefix: string) {
  const missing = Object.entries(BUILD_TOOLS).filter(([program]) => spawnSync(program, ['--version']).status !== 0);
  const packages = missing.map(([, name]) => name);
  if (packages.length > 0) await installFromConda(findConda() ?? 'micromamba', prefix, packages);
  // This comes with conda-forge's compiler. The build would find it, and cannot compile against so new a version.
  for (const library of ['libbfd.a', 'libbfd.so']) await rm(join(prefix, 'lib', library), { force: true });
  return [join(prefix, 'bin'), process.env.PATH].join(delimiter);
}

async function build(prefix: string) {
  if (process.platform !== 'linux') throw new Error("AWS's runtime client builds on Linux only");
  await mkdir(prefix, { recursive: true });
  const manifest = { dependencies: { 'aws-lambda-ric': VERSION }, allowScripts: { 'aws-lambda-ric': true } };
  await writeFile(join(prefix, 'package.json'), JSON.stringify(manifest));
  const env = {
    ...process.env,
    PATH: await withBuildTools(join(prefix, 'tools')),
    npm_config_nodedir: NODE_DIRECTORY,
    // Most of the build is its own copy of curl, which need not be fast here.
    CFLAGS: '-O0',
  };
  const install = ['install', '--prefix', prefix, '--no-audit', '--no-fund'];
  await promisify(execFile)('npm', install, { cwd: prefix, env, maxBuffer: 2 ** 26 });
}

/** The entry point of AWS's runtime interface client for Node, which its first use builds from source. */
export async function runtimeClient() {
  const prefix = await cachedInstall(`aws-lambda-ric-${VERSION}`, build);
  return join(prefix, 'node_modules/aws-lambda-ric/index.mjs');
}

/** Vitest calls this before the test files start, so that they do not each build it. */
export async function setup() {
  await runtimeClient();
}

// `npm run test:install`. It needs the npm registry and takes minutes, so `npm test` leaves it out.
// The install from git sees only what is committed.
import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, existsSync, lstatSync, readdirSync, readFileSync, realpathSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { createInterface } from 'node:readline';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { kubernetesPrograms } from '../../dev/cluster/programs.ts';
import { packageFile } from '../../lib/package-file.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { startMoto } from '../support/tools.ts';
import { eventually } from '../support/wait.ts';
import { DUMMY_AWS } from './support/package.ts';
import { createEksCluster, liveStack } from './support/workplace.ts';

/** A user's shell: the machine's own Node, and nothing of this checkout or of the npm that runs this. */
const env = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(npm_|NODE_TEST|INIT_CWD)/.test(name))),
  PATH: process.env.PATH.split(delimiter)
    .filter((folder) => !folder.includes('node_modules'))
    .join(delimiter),
};

const MAX_INSTALLED_BYTES = 40e6;

const bytesIn = (folder: string) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .reduce((sum, { parentPath, name }) => sum + lstatSync(join(parentPath, name)).size, 0);

const SOURCES = {
  'npm pack': async (run) => `./${(await run('npm', 'pack', '--silent', packageFile())).trim()}`,
  'a git URL': () => `git+${pathToFileURL(packageFile())}`,
};

/** As docs/install.md says, against moto. The cache is empty, so the first command fetches osls. */
async function deployAndRemove(folder: string, prefix: string) {
  const moto = await startMoto();
  const own = { ...DUMMY_AWS, AWS_ENDPOINT_URL: moto.endpoint, XDG_CACHE_HOME: join(folder, 'user-cache') };
  const options = { cwd: folder, env: { ...env, AWS_PROFILE: undefined, AWS_SESSION_TOKEN: undefined, ...own } };
  const stowage = async (...args) =>
    (await promisify(execFile)(join(prefix, 'bin/stowage'), [...args, '--stage', 'prod'], options)).stdout;
  try {
    copyFileSync(join(prefix, 'lib/node_modules/stowage/deploy/stowage.example.yaml'), join(folder, 'stowage.yaml'));
    await createEksCluster(moto.endpoint, 'my-cluster', '1.33');
    const [, module] = /Terraform module in (.*)/.exec(await stowage('package'));
    const printed = await stowage('deploy');
    assert.ok(await liveStack(moto.endpoint, 'stowage-prod'));
    const [, chart] = /helm upgrade --install stowage (\S+)/.exec(printed);
    const [, context] = /docker buildx build .* (\S+)\n/.exec(printed);
    for (const file of [`${module}/main.tf`, `${chart}/Chart.yaml`, `${context}/Dockerfile`, `${context}/app/main.mjs`])
      assert.ok(file.startsWith(realpathSync(prefix)) && existsSync(file), file);
    await stowage('remove', '--yes');
    assert.equal(await liveStack(moto.endpoint, 'stowage-prod'), undefined);
  } finally {
    await moto.stop();
  }
}

for (const [origin, sourceIn] of Object.entries(SOURCES)) {
  test(`installed from ${origin}, stowage deploys a stack, and dev binds a claim and deletes its volume`, async (t) => {
    const scratch = scratchDirectory();
    const path = (...names) => join(scratch.path, ...names);
    const run = async (program, ...args) =>
      (await promisify(execFile)(program, args, { cwd: scratch.path, env })).stdout;
    t.diagnostic(`the machine's Node is ${(await run('node', '--version')).trim()}`);
    await run('npm', 'install', '--global', '--prefix', path('prefix'), await sourceIn(run));
    const bytes = bytesIn(path('prefix'));
    t.diagnostic(`${(bytes / 1e6).toFixed(1)} MB are installed`);
    assert.ok(bytes <= MAX_INSTALLED_BYTES, `${bytes} bytes are installed`);
    await deployAndRemove(scratch.path, path('prefix'));

    const stowage = spawn(path('prefix/bin/stowage'), ['dev'], {
      cwd: scratch.path,
      env,
      stdio: ['ignore', 'pipe', 2],
    });
    const closed = once(stowage, 'close');
    t.after(async () => {
      stowage.kill();
      await closed;
      scratch.remove();
    });
    const lines = createInterface({ input: stowage.stdout });
    const ready = await new Promise((resolve) =>
      lines.on('line', (line) => line.startsWith('stowage ready') && resolve(true)).on('close', () => resolve(false)),
    );
    assert.ok(ready, 'stowage dev ended');

    const program = join(await kubernetesPrograms(), 'kubectl');
    const kubectl = (...args) => run(program, '--kubeconfig', '.stowage/kubeconfig', '--cache-dir', 'cache', ...args);
    const claim = path('prefix/lib/node_modules/stowage/examples/claim.yaml');
    await kubectl('apply', '-f', claim);
    await kubectl('wait', '-f', claim, '--for=jsonpath={.status.phase}=Bound', '--timeout=120s');
    const volumes = () => readdirSync(path('.stowage/volumes'));
    assert.notDeepEqual(volumes(), []);
    const command = (...args) => run(path('prefix/bin/stowage'), ...args, '--kubeconfig', '.stowage/kubeconfig');
    assert.match(await command('status'), /Unsaved PVs/);
    const { findings } = JSON.parse(await command('audit', '-o', 'json'));
    assert.deepEqual(
      findings.map(({ check }) => check),
      ['unused-claim'],
    );
    assert.match(await command('audit', '-o', 'html'), /unused-claim/);
    await assert.rejects(command('explain', 'nonsense'), ({ code }) => code > 0);
    await kubectl('delete', '-f', claim);
    await eventually(() => assert.deepEqual(volumes(), []));

    const { pid } = JSON.parse(readFileSync(path('.stowage/session.json'), 'utf8'));
    stowage.kill('SIGKILL');
    await eventually(() => assert.throws(() => process.kill(pid, 0)));
  });
}

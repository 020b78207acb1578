import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, it, vi } from 'vitest';
import { installOsls } from '../../cli/commands/deploy/osls.ts';
import { cachedInstall } from '../../lib/cached-install.ts';
import { packageFile } from '../../lib/package-file.ts';
import { scratchDirectory } from '../support/scratch.ts';

let scratch = null;
beforeEach(() => {
  scratch = scratchDirectory();
  vi.stubEnv('XDG_CACHE_HOME', scratch.path);
});
afterEach(() => {
  vi.unstubAllEnvs();
  scratch.remove();
});

const cached = () => readdirSync(join(scratch.path, 'stowage'));
const contentOf = (folder) => readFileSync(join(folder, 'file'), 'utf8');
const writing =
  (content, until = undefined) =>
  async (prefix) => {
    mkdirSync(prefix);
    writeFileSync(join(prefix, 'file'), content);
    await until;
  };

it('gives two first uses at once the install that finished first, and drops the other', async () => {
  const slow = Promise.withResolvers();
  const later = cachedInstall('tool', writing('slow', slow.promise));
  expect(contentOf(await cachedInstall('tool', writing('quick')))).toBe('quick');
  slow.resolve();
  expect(contentOf(await later)).toBe('quick');
  expect(cached()).toHaveLength(2);
  expect(contentOf(await cachedInstall('tool', writing('again')))).toBe('quick');
});

it('does not use an install that was killed half way', async () => {
  const script = `
    import { mkdirSync, writeFileSync } from 'node:fs';
    import { cachedInstall } from ${JSON.stringify(packageFile('lib/cached-install.ts'))};
    await cachedInstall('tool', async (prefix) => {
      mkdirSync(prefix);
      writeFileSync(prefix + '/file', 'half');
      process.kill(process.pid, 'SIGKILL');
    });`;
  const [, signal] = await once(spawn(process.execPath, ['--input-type=module', '--eval', script]), 'exit');
  expect([signal, cached().length]).toEqual(['SIGKILL', 1]);
  expect(contentOf(await cachedInstall('tool', writing('whole')))).toBe('whole');
});

it('says what to do when osls cannot be fetched, and keeps nothing', async () => {
  vi.stubEnv('npm_config_offline', 'true');
  vi.stubEnv('npm_config_cache', join(scratch.path, 'npm'));
  vi.stubEnv('npm_config_loglevel', 'silent');
  await expect(installOsls()).rejects.toThrow(/could not fetch osls \d.*check the network.*copy its ~\/\.cache/s);
  expect(cached()).toEqual([]);
});

it('pins each package of osls by its hash, and names no registry', () => {
  const read = (name) => JSON.parse(readFileSync(packageFile('deploy/osls', name), 'utf8'));
  const { '': root, ...packages } = read('package-lock.json').packages;
  expect(root.dependencies).toEqual(read('package.json').dependencies);
  expect(packages['node_modules/osls'].version).toBe(root.dependencies.osls);
  expect(Object.values(packages).filter(({ integrity, resolved }) => !integrity || resolved)).toEqual([]);
});

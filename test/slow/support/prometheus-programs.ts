import { symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { cachedInstall } from '../../../lib/cached-install.ts';
import { findOnPath, unpackFromDebian } from '../../support/debian.ts';
import { condaPrograms } from '../../support/tools.ts';

export async function prometheusProgram() {
  return join(await condaPrograms('prometheus-2.34.0', ['prometheus=2.34.0']), 'prometheus');
}

/** conda-forge's Prometheus has no promtool, so this is the user's own or Debian's. */
export async function promtoolProgram() {
  const install = async (prefix) =>
    symlink(join(await unpackFromDebian(prefix, ['prometheus']), 'usr/bin'), join(prefix, 'bin'));
  return findOnPath('promtool') ?? join(await cachedInstall('promtool-1', install), 'bin/promtool');
}

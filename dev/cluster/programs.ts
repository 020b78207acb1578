import { execFile, spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { cachedInstall } from '../../lib/cached-install.ts';
import { errorMessage, InputError } from '../../lib/errors.ts';
import { installFromReleases, KUBERNETES_VERSION } from './releases.ts';

const SERVERS = ['etcd', 'kube-apiserver', 'kube-controller-manager'];

export const condaPackages = (version: string): string[] => [
  `kubernetes-server=${version}`,
  `kubernetes-client=${version}`,
  'etcd=3.4.16',
];

export function findConda(): string | undefined {
  return ['micromamba', 'mamba', 'conda'].find((program) => spawnSync(program, ['--version']).status === 0);
}

export async function installFromConda(conda: string, prefix: string, packages: string[]): Promise<void> {
  const channel = ['--override-channels', '--channel', 'conda-forge'];
  await promisify(execFile)(conda, ['create', '--yes', '--quiet', '--prefix', prefix, ...channel, ...packages]);
}

async function installKubernetes(prefix: string): Promise<void> {
  const conda = findConda();
  if (conda) return installFromConda(conda, prefix, condaPackages(KUBERNETES_VERSION));
  if (process.platform !== 'linux') throw new Error('Kubernetes releases its servers for Linux only');
  await mkdir(join(prefix, 'bin'), { recursive: true });
  await installFromReleases(join(prefix, 'bin'));
}

/** The folder that holds etcd and Kubernetes' programs: the user's own, or a pinned install. */
export async function kubernetesPrograms(): Promise<string> {
  const named = process.env.STOWAGE_KUBE_BIN;
  if (named) {
    const missing = SERVERS.filter((program) => !existsSync(join(named, program)));
    if (missing.length > 0) throw new InputError(`STOWAGE_KUBE_BIN: ${named} lacks ${missing.join(', ')}`);
    return resolve(named);
  }
  const prefix = await cachedInstall(`kubernetes-${KUBERNETES_VERSION}`, installKubernetes).catch((cause: unknown) => {
    const advice = 'Name a folder that holds its programs in STOWAGE_KUBE_BIN, or give a cluster with --kubeconfig';
    throw new Error(`could not install Kubernetes: ${errorMessage(cause)}\n${advice}`, { cause });
  });
  return join(prefix, 'bin');
}

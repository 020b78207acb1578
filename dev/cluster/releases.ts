import { execFile } from 'node:child_process';
import { hash } from 'node:crypto';
import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { errorMessage } from '../../lib/errors.ts';

export const KUBERNETES_VERSION = '1.34.3';
const ETCD_VERSION = '3.6.5';
const KUBERNETES_PROGRAMS = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler', 'kubectl'];

interface ReleaseSites {
  kubernetes: string;
  etcd: string;
}

const OFFICIAL_SITES: ReleaseSites = {
  kubernetes: 'https://dl.k8s.io/release',
  etcd: 'https://github.com/etcd-io/etcd/releases/download',
};

async function download(url: string): Promise<Buffer> {
  try {
    const response = await fetch(url);
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    return Buffer.from(await response.arrayBuffer());
  } catch (cause) {
    throw new Error(`could not download ${url}: ${errorMessage(cause)}`, { cause });
  }
}

async function downloadChecked(url: string, expected: string | undefined, file: string): Promise<void> {
  const bytes = await download(url);
  if (hash('sha256', bytes) !== expected) throw new Error(`${url} does not match its published checksum`);
  await writeFile(file, bytes, { mode: 0o755 });
}

/** Fills `directory` from Kubernetes' and etcd's own releases, which have servers for Linux only. */
export async function installFromReleases(directory: string, sites: ReleaseSites = OFFICIAL_SITES): Promise<void> {
  const arch = process.arch === 'x64' ? 'amd64' : process.arch;
  for (const program of KUBERNETES_PROGRAMS) {
    const url = `${sites.kubernetes}/v${KUBERNETES_VERSION}/bin/linux/${arch}/${program}`;
    await downloadChecked(url, String(await download(`${url}.sha256`)).trim(), join(directory, program));
  }

  const release = `${sites.etcd}/v${ETCD_VERSION}`;
  const folder = `etcd-v${ETCD_VERSION}-linux-${arch}`;
  const archive = `${folder}.tar.gz`;
  const sums = String(await download(`${release}/SHA256SUMS`)).split('\n');
  const expected = sums.find((line) => line.trim().endsWith(archive))?.split(' ')[0];
  await downloadChecked(`${release}/${archive}`, expected, join(directory, archive));
  await promisify(execFile)('tar', ['-xzf', archive, '--strip-components=1', `${folder}/etcd`], { cwd: directory });
  await rm(join(directory, archive));
}

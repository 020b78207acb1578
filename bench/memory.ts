import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { bundle } from '../deploy/bundle.ts';
import { selfSignedCertificate } from '../dev/certificate.ts';
import { freePort } from '../dev/ports.ts';
import { sharedQuotas } from '../functions/quota/quota.ts';
import { MINUTE, SECOND } from '../lib/clock.ts';
import { DIRECTORY_DRIVER } from '../lib/config/driver.ts';
import type { Draft, PersistentVolume, Pod } from '../lib/kube/objects.ts';
import { attributesClasses, claims, persistentVolumes, pods, volumeAttachments } from '../lib/kube/resources.ts';
import { packageFile } from '../lib/package-file.ts';
import { until } from '../lib/until.ts';
import { VOLUME_FINALIZER } from '../lib/volumes/identity.ts';
import { annotationAtCreation } from '../lib/volumes/parameters.ts';
import type { Arena } from './arena.ts';
import { openArena } from './arena.ts';
import type { Bundled } from './bundled.ts';
import { batchOf, CLUSTER, deployBundled, reviewOf, writeFiles } from './bundled.ts';
import { claimDraft, inParallel, newNamespace, podDraft } from './load.ts';

/** A process's peak resident size. */
export interface Peak {
  name: string;
  work: string;
  megabytes: number;
}

export const OBJECTS = 50_000;
export const FUNCTION_PODS = 20_000;
const NAMESPACES = 50;
const CLASS = 'fast';

const volumeName = (index: number): string => `pvc-${String(index).padStart(36, '0')}`;

function volumeDraft(index: number): Draft<PersistentVolume> {
  const csi = { driver: DIRECTORY_DRIVER, volumeHandle: `vol-${String(index).padStart(17, '0')}` };
  const spec = { csi, capacity: { storage: '1Gi' }, accessModes: ['ReadWriteOnce'], volumeAttributesClassName: CLASS };
  const annotations = annotationAtCreation(
    DIRECTORY_DRIVER,
    { parameters: {}, mutableParameters: { iops: '1' } },
    2n ** 30n,
    CLASS,
  );
  return { metadata: { name: volumeName(index), annotations }, spec };
}

/** Every claim and PV names a class, and every PV is attached, so the bridge has to remember each of them. */
async function addVolume({ kube }: Arena, namespace: string, index: number): Promise<void> {
  const persistentVolumeName = volumeName(index);
  const { metadata, spec } = volumeDraft(index);
  await kube.create(persistentVolumes, {
    metadata,
    spec: { ...spec, claimRef: { namespace, name: `claim-${index}` } },
  });
  await kube.create(
    claims,
    claimDraft(namespace, index, {
      storageClassName: '',
      volumeName: persistentVolumeName,
      volumeAttributesClassName: CLASS,
    }),
  );
  await kube.create(volumeAttachments, {
    metadata: { name: `csi-${String(index).padStart(64, '0')}` },
    spec: { attacher: DIRECTORY_DRIVER, nodeName: 'node', source: { persistentVolumeName } },
  });
}

async function releasedVolume({ kube }: Arena): Promise<PersistentVolume> {
  const { metadata, spec } = volumeDraft(OBJECTS);
  const pv = await kube.create(persistentVolumes, {
    metadata: { ...metadata, finalizers: [VOLUME_FINALIZER] },
    spec: { ...spec, persistentVolumeReclaimPolicy: 'Delete' },
  });
  return kube.patch(persistentVolumes, pv, { status: { phase: 'Released' } }, { subresource: 'status' });
}

/** Each function gets the work that makes it read the most: with no view, as when the bridge is down. */
async function functionPeaks(arena: Arena, { invoke }: Bundled, namespace: string): Promise<Peak[]> {
  const { kube } = arena;
  const hard = { 'requests.storage': '1Ti', 'requests.cpu': '1', pods: '1', 'parameters.stowage.dev/iops': '1' };
  const quota = await kube.create(sharedQuotas, { metadata: { name: 'all' }, spec: { namespaceSelector: {}, hard } });
  const held = await kube.create(attributesClasses, {
    metadata: { name: CLASS },
    driverName: DIRECTORY_DRIVER,
    parameters: { iops: '1' },
  });
  await kube.delete(attributesClasses, held);
  const runs: [name: string, work: string, event: object][] = [
    ['sweep', 'Lists the cluster', { full: true }],
    ['quota', 'Recounts a budget over every pod, claim and PV', batchOf(sharedQuotas, [quota])],
    [
      'quota-admission',
      'The same, to refuse a claim',
      reviewOf(claimDraft(namespace, OBJECTS, { storageClassName: '' })),
    ],
    ['protection', 'Finds all users of a class', batchOf(attributesClasses, [held])],
    ['pv-save', 'Looks through every PV before a deletion', batchOf(persistentVolumes, [await releasedVolume(arena)])],
  ];
  const peaks: Peak[] = [];
  for (const [name, work, event] of runs) {
    const { megabytes } = await invoke(name, event);
    peaks.push({ name, work, megabytes });
  }
  return peaks;
}

function imageEnvironment(): Record<string, string> {
  const lines = readFileSync(packageFile('deploy/Dockerfile'), 'utf8').matchAll(/^ENV (\w+)=(.*)$/gm);
  return Object.fromEntries(lines.map(([, name, value]) => [name, value]));
}

async function bridgePeak({ directory, kubeconfig, cleanup }: Arena, { env }: Bundled): Promise<Peak> {
  const { cert, key } = await selfSignedCertificate('127.0.0.1');
  await writeFiles(directory, { ...(await bundle(['bridge/main.ts'])), 'tls.crt': cert, 'tls.key': key });
  const statusPort = await freePort();
  const flags = [
    `--cluster=${CLUSTER}`,
    '--config=stowage.json',
    '--tls-dir=.',
    '--port=0',
    `--status-port=${statusPort}`,
  ];
  const command = ['main.mjs', 'bridge', ...flags, `--kubeconfig=${kubeconfig}`];
  const bridge = spawn(process.execPath, command, {
    cwd: directory,
    env: { ...env, ...imageEnvironment() },
    stdio: ['ignore', 'ignore', 'inherit'],
  });
  cleanup.defer(() => void bridge.kill('SIGKILL'));
  await until('the bridge', async () => (await fetch(`http://127.0.0.1:${statusPort}/readyz`)).ok, 5 * MINUTE);
  await sleep(10 * SECOND);
  const kibibytes = /VmHWM:\s*(\d+)/.exec(await readFile(`/proc/${bridge.pid}/status`, 'utf8'))?.[1];
  return { name: 'The bridge', work: 'Lists, and then watches', megabytes: (Number(kibibytes) * 1024) / 1e6 };
}

/** The bundled functions and the bundled bridge, on a large, real cluster. */
export async function measureMemory(): Promise<Peak[]> {
  await using cleanup = new AsyncDisposableStack();
  const arena = await openArena(cleanup, true, 0);
  const bundled = await deployBundled(arena);
  const spaces = await inParallel(NAMESPACES, () => newNamespace(arena));
  const spaceOf = (index: number): string => spaces[index % NAMESPACES] ?? '';
  const addPod = (index: number): Promise<Pod> => arena.kube.create(pods, podDraft(spaceOf(index), index));
  await inParallel(OBJECTS, (index) => addVolume(arena, spaceOf(index), index));
  await inParallel(FUNCTION_PODS, addPod);
  const functions = await functionPeaks(arena, bundled, spaceOf(0));
  await inParallel(OBJECTS - FUNCTION_PODS, (index) => addPod(FUNCTION_PODS + index));
  return [...functions, await bridgePeak(arena, bundled)];
}

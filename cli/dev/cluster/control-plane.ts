import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { credentialsOf, loadKubeconfig } from '../../../lib/kube/kubeconfig.ts';
import { Connection } from '../../../lib/kube/transport.ts';
import { freePort } from '../ports.ts';
import { until } from '../until.ts';
import { writeIdentity } from './identity.ts';
import { type Child, startChild } from './process.ts';
import { kubernetesPrograms } from './programs.ts';

export interface ControlPlaneOptions {
  directory: string;
  /** Whether Kubernetes' own protection and quota run. */
  builtins: boolean;
  /** Later flags win. */
  apiServerFlags?: string[];
  etcdFlags?: string[];
  /** `false` starts no controller manager. */
  controllerManagerFlags?: string[] | false;
}

export interface ControlPlane extends Child {
  kubeconfig: string;
  programs: string;
}

const CONTROLLERS = [
  'persistentvolume-binder-controller',
  'ephemeral-volume-controller',
  'garbage-collector-controller',
  'namespace-controller',
];

/** What Stowage replaces with `builtins: off`. */
export const BUILTIN_CONTROLLERS = [
  'persistentvolume-protection-controller',
  'persistentvolumeclaim-protection-controller',
  'volumeattributesclass-protection-controller',
  'resourcequota-controller',
];
const BUILTIN_PLUGINS = ['StorageObjectInUseProtection', 'ResourceQuota'];

async function apiServerIsReady(kubeconfig: string): Promise<void> {
  const connection = new Connection(credentialsOf(loadKubeconfig({ file: kubeconfig })));
  const ready = async (): Promise<boolean> =>
    (await connection.transport({ method: 'GET', path: '/readyz' })).status === 200;
  await until('the API server', ready).finally(() => connection.close());
}

/** etcd, kube-apiserver and kube-controller-manager on loopback. There is no kubelet and no scheduler. */
export async function startControlPlane(options: ControlPlaneOptions): Promise<ControlPlane> {
  const { builtins, apiServerFlags = [], etcdFlags = [], controllerManagerFlags = [] } = options;
  const directory = join(options.directory, 'cluster');
  const kubeconfig = join(options.directory, 'kubeconfig');
  const file = (name: string): string => join(directory, name);
  await mkdir(directory, { recursive: true, mode: 0o700 });
  const programs = await kubernetesPrograms();
  const { port } = await writeIdentity(directory, kubeconfig);
  const etcdUrl = `http://127.0.0.1:${await freePort()}`;

  const children: Child[] = [];
  const start = (program: string, flags: string[]): void => {
    children.push(startChild(join(programs, program), flags, file(`${program}.log`)));
  };
  const failed = (): Promise<Error> => Promise.race(children.map((child) => child.failed));
  const stop = async (): Promise<void> => {
    for (const child of children.toReversed()) await child.stop();
  };

  start('etcd', [
    `--data-dir=${file('etcd')}`,
    `--listen-client-urls=${etcdUrl}`,
    `--advertise-client-urls=${etcdUrl}`,
    '--listen-peer-urls=http://127.0.0.1:0',
    ...etcdFlags,
  ]);
  start('kube-apiserver', [
    `--etcd-servers=${etcdUrl}`,
    '--bind-address=127.0.0.1',
    '--advertise-address=127.0.0.1',
    '--endpoint-reconciler-type=none',
    `--secure-port=${port}`,
    `--tls-cert-file=${file('server.crt')}`,
    `--tls-private-key-file=${file('server.key')}`,
    `--token-auth-file=${file('tokens.csv')}`,
    '--authorization-mode=RBAC',
    '--service-account-issuer=https://kubernetes.default.svc',
    `--service-account-key-file=${file('signing.key')}`,
    `--service-account-signing-key-file=${file('signing.key')}`,
    '--service-cluster-ip-range=10.96.0.0/16',
    `--disable-admission-plugins=${['ServiceAccount', ...(builtins ? [] : BUILTIN_PLUGINS)]}`,
    ...apiServerFlags,
  ]);
  const failure = await Promise.race([apiServerIsReady(kubeconfig).catch((error: Error) => error), failed()]);
  if (failure) {
    await stop();
    throw failure;
  }
  if (controllerManagerFlags) {
    start('kube-controller-manager', [
      `--kubeconfig=${kubeconfig}`,
      '--leader-elect=false',
      '--secure-port=0',
      `--controllers=${[...CONTROLLERS, ...(builtins ? BUILTIN_CONTROLLERS : [])]}`,
      '--kube-api-qps=1000',
      '--kube-api-burst=1000',
      ...controllerManagerFlags,
    ]);
  }
  return { kubeconfig, programs, failed: failed(), stop };
}

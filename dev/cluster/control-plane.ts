import { execFile } from 'node:child_process';
import { cp, mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { minorOf } from '../../lib/kube/discovery.ts';
import { credentialsOf, loadKubeconfig } from '../../lib/kube/kubeconfig.ts';
import { Connection } from '../../lib/kube/transport.ts';
import { until } from '../../lib/until.ts';
import { freePort } from '../ports.ts';
import { writeIdentity } from './identity.ts';
import { type Child, startChild } from './process.ts';
import { kubernetesPrograms } from './programs.ts';

export interface ControlPlaneOptions {
  directory: string;
  /** Whether Kubernetes' own protection and quota run. */
  builtins: boolean;
  /** The folder of Kubernetes' programs, in place of the usual one. */
  programs?: string;
  /** Later flags win. */
  apiServerFlags?: string[];
  etcdFlags?: string[];
  /** `false` starts no controller manager. */
  controllerManagerFlags?: string[] | false;
  /** Whether kube-scheduler runs. It places pods on whatever Nodes exist. */
  scheduler?: boolean;
}

export interface ControlPlane extends Child {
  kubeconfig: string;
  programs: string;
  etcdUrl: string;
  /** Kills the API server, waits for `whileDown`, and starts it again on the same port. */
  restartApiServer(whileDown?: () => Promise<unknown>): Promise<void>;
  /** Copies etcd's data into `folder`. etcd is down meanwhile, and the API server waits for it. */
  saveEtcd(folder: string): Promise<void>;
  /** Restarts every program on data from `saveEtcd`, so objects and resource versions go back to that moment. */
  restoreEtcd(folder: string): Promise<void>;
}

const CONTROLLERS = [
  'persistentvolume-binder-controller',
  'ephemeral-volume-controller',
  'garbage-collector-controller',
  'namespace-controller',
  'clusterrole-aggregation-controller',
];

/** What Stowage replaces with `builtins: off`. */
export const BUILTIN_CONTROLLERS = [
  'persistentvolume-protection-controller',
  'persistentvolumeclaim-protection-controller',
  'volumeattributesclass-protection-controller',
  'resourcequota-controller',
];
/** Before 1.32 there is no controller for VolumeAttributesClasses, and the controller manager refuses unknown names. */
const builtinControllers = (minor: number): string[] =>
  BUILTIN_CONTROLLERS.filter((name) => minor >= 32 || !name.startsWith('volumeattributesclass'));
const BUILTIN_PLUGINS = ['StorageObjectInUseProtection', 'ResourceQuota'];

async function apiServerIsReady(kubeconfig: string): Promise<void> {
  const connection = new Connection(credentialsOf(loadKubeconfig({ file: kubeconfig })));
  const ready = async (): Promise<boolean> =>
    (await connection.transport({ method: 'GET', path: '/readyz' })).status === 200;
  await until('the API server', ready).finally(() => connection.close());
}

interface Installation {
  directory: string;
  kubeconfig: string;
  port: number;
  etcdUrl: string;
  /** Kubernetes' minor version. */
  minor: number;
  /** What `etcd --version` prints. */
  etcdVersion: string;
}

/**
 * The API server asks only etcd 3.4.31, 3.5.13 and later for its progress. Unasked, etcd reports it every ten minutes, and
 * the watch cache of a quiet kind stays behind for that long.
 */
const progressFlags = (etcdVersion: string): string[] =>
  /^etcd Version: 3\.[45]\./.test(etcdVersion) ? ['--experimental-watch-progress-notify-interval=500ms'] : [];

/** The programs to run with their flags, in the order in which they start. */
function commandLines(
  options: ControlPlaneOptions,
  { directory, kubeconfig, port, etcdUrl, minor, etcdVersion }: Installation,
): Map<string, string[]> {
  const { builtins, apiServerFlags = [], etcdFlags = [], controllerManagerFlags = [] } = options;
  const file = (name: string): string => join(directory, name);
  const clientFlags = [
    `--kubeconfig=${kubeconfig}`,
    '--leader-elect=false',
    '--secure-port=0',
    '--kube-api-qps=1000',
    '--kube-api-burst=1000',
  ];
  const commands = new Map<string, string[]>();
  commands.set('etcd', [
    `--data-dir=${file('etcd')}`,
    `--listen-client-urls=${etcdUrl}`,
    `--advertise-client-urls=${etcdUrl}`,
    '--listen-peer-urls=http://127.0.0.1:0',
    ...progressFlags(etcdVersion),
    ...etcdFlags,
  ]);
  commands.set('kube-apiserver', [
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
  if (controllerManagerFlags) {
    commands.set('kube-controller-manager', [
      ...clientFlags,
      `--controllers=${[...CONTROLLERS, ...(builtins ? builtinControllers(minor) : [])]}`,
      ...controllerManagerFlags,
    ]);
  }
  if (options.scheduler) commands.set('kube-scheduler', clientFlags);
  return commands;
}

/** etcd, kube-apiserver, kube-controller-manager and, if asked for, kube-scheduler on loopback. There is no kubelet. */
export async function startControlPlane(options: ControlPlaneOptions): Promise<ControlPlane> {
  const directory = join(options.directory, 'cluster');
  const kubeconfig = join(options.directory, 'kubeconfig');
  const etcdData = join(directory, 'etcd');
  await mkdir(directory, { recursive: true, mode: 0o700 });
  const programs = options.programs ?? (await kubernetesPrograms());
  const { port } = await writeIdentity(directory, kubeconfig);
  const etcdUrl = `http://127.0.0.1:${await freePort()}`;
  const versionOf = async (program: string): Promise<string> =>
    (await promisify(execFile)(join(programs, program), ['--version'])).stdout;
  const [minor, etcdVersion] = [minorOf(await versionOf('kube-apiserver')), await versionOf('etcd')];
  const commands = commandLines(options, { directory, kubeconfig, port, etcdUrl, minor, etcdVersion });

  const running = new Map<string, Child>();
  const failure = Promise.withResolvers<Error>();
  const kill = async (program: string): Promise<void> => {
    await running.get(program)?.stop();
    running.delete(program);
  };
  const stop = async (): Promise<void> => {
    for (const program of [...commands.keys()].toReversed()) await kill(program);
  };
  /** Starts what is not running. The API server's clients start once it is ready. */
  const start = async (): Promise<void> => {
    for (const [program, flags] of commands) {
      if (!running.has(program)) {
        const child = startChild(join(programs, program), flags, join(directory, `${program}.log`));
        running.set(program, child);
        void child.failed.then(failure.resolve);
      }
      if (program !== 'kube-apiserver') continue;
      const error = await Promise.race([apiServerIsReady(kubeconfig).catch((cause: Error) => cause), failure.promise]);
      if (error) {
        await stop();
        throw error;
      }
    }
  };

  await start();
  return {
    kubeconfig,
    programs,
    etcdUrl,
    failed: failure.promise,
    stop,
    async restartApiServer(whileDown) {
      await kill('kube-apiserver');
      await whileDown?.();
      await start();
    },
    async saveEtcd(folder) {
      await kill('etcd');
      await cp(etcdData, folder, { recursive: true });
      await start();
    },
    async restoreEtcd(folder) {
      await stop();
      await rm(etcdData, { recursive: true });
      await cp(folder, etcdData, { recursive: true });
      await start();
    },
  };
}

import { existsSync } from 'node:fs';
import { delimiter, resolve } from 'node:path';
import type { ClusterOptions } from '../../lib/commands/format.ts';
import { InputError } from '../../lib/errors.ts';
import { type Kubeconfig, readDefaultKubeconfig, readKubeconfig } from '../../lib/kube/kubeconfig/file.ts';
import { inCluster, type Selection, select, unknownName } from '../../lib/kube/kubeconfig/select.ts';
import { shell } from '../shell.ts';
import { runningSession } from './dev-session.ts';

const absolute = (path: string | undefined): string | undefined => (path ? resolve(path) : undefined);

/**
 * The file that KUBECONFIG names, if it names only one. Printed commands repeat it, since contexts in different files
 * often share a name. `--kubeconfig` cannot take several.
 */
export function soleFileInEnvironment(): string | undefined {
  const [file, another] = new Set(process.env.KUBECONFIG?.split(delimiter).filter((each) => existsSync(each)));
  return another ? undefined : file;
}

function find(options: ClusterOptions): Kubeconfig {
  if (options.kubeconfig) return readKubeconfig(options.kubeconfig);
  const files = process.env.KUBECONFIG || options.server ? [] : (runningSession()?.kubeconfigs ?? []);
  const [dev, another] = files.map(readKubeconfig).filter((candidate) => !unknownName(candidate, options));
  if (another)
    throw new InputError(`stowage dev serves several clusters: give --kubeconfig one of ${files.join(', ')}`);
  if (dev) console.error('Using the stowage dev that runs in this folder.');
  return dev ?? readDefaultKubeconfig();
}

/** kubectl's last resort is http://localhost:8080, where no supported Kubernetes listens. */
function withFallbackServer(selection: Selection, pod: Selection | undefined, options: ClusterOptions): Selection {
  const { context, clusterName, cluster } = selection;
  if (pod) return options.token ? { ...pod, user: {} } : pod;
  const server = process.env.KUBERNETES_MASTER;
  if (server) return { ...selection, clusterName: undefined, cluster: { ...cluster, server } };
  if (clusterName) throw new InputError(`kubeconfig: no server is given for cluster "${clusterName}"`);
  if (context) throw new InputError(`kubeconfig: context "${context}" names no cluster`);
  throw new InputError(
    'no cluster: give --kubeconfig or --context, set KUBECONFIG or a current context, or run stowage dev in this folder',
  );
}

/** As for kubectl, an empty flag is no flag, and a flag also sets aside the fields that it would contradict. */
function withOverrides({ cluster, user, ...rest }: Selection, options: ClusterOptions): Selection {
  const { server, tlsServerName, insecureSkipTlsVerify, token, as, asUid, asGroup } = options;
  const [authority, certificate, key] = [options.certificateAuthority, options.clientCertificate, options.clientKey];
  return {
    ...rest,
    ...(server && { clusterName: undefined }),
    cluster: {
      ...cluster,
      ...(server && { server, 'tls-server-name': undefined }),
      ...(tlsServerName && { 'tls-server-name': tlsServerName }),
      ...((insecureSkipTlsVerify || authority) && {
        'insecure-skip-tls-verify': insecureSkipTlsVerify,
        'certificate-authority': absolute(authority),
        'certificate-authority-data': undefined,
      }),
    },
    user: {
      ...user,
      ...(token && { token }),
      ...(certificate && { 'client-certificate': absolute(certificate), 'client-certificate-data': undefined }),
      ...(key && { 'client-key': absolute(key), 'client-key-data': undefined }),
      ...(as && { as }),
      ...(asUid && { 'as-uid': asUid }),
      ...(asGroup && { 'as-groups': asGroup }),
    },
  };
}

/** What kubectl would use, except that a running `stowage dev` comes before ~/.kube/config. */
export function operatorKubeconfig(options: ClusterOptions, pod = inCluster()): Selection & { namespace: string } {
  const named = select(find(options), options);
  const located = named.cluster.server || options.server ? named : withFallbackServer(named, pod, options);
  const namespace = options.namespace || named.namespace || pod?.namespace || 'default';
  return { ...withOverrides(located, options), namespace };
}

/**
 * Returns the flags with which a printed `kubectl` or `stowage` command reaches the same cluster as the same user, from
 * any folder and whatever the current context is by then. They hold no token and no password.
 */
export function clusterFlags(options: ClusterOptions, { context }: Pick<Selection, 'context'>): string[] {
  const values = {
    kubeconfig: absolute(options.kubeconfig),
    context,
    cluster: options.cluster,
    user: options.user,
    server: options.server?.replace(/^([^/]*\/\/)?[^/]*@/, '$1'),
    'tls-server-name': options.tlsServerName,
    'certificate-authority': absolute(options.certificateAuthority),
    'insecure-skip-tls-verify': options.insecureSkipTlsVerify ? 'true' : undefined,
    'client-certificate': absolute(options.clientCertificate),
    'client-key': absolute(options.clientKey),
    as: options.as,
    'as-uid': options.asUid,
    'as-group': options.asGroup,
  };
  return Object.entries(values).flatMap(([flag, given]) =>
    [given].flat().flatMap((value) => (value ? [`--${flag}=${value}`] : [])),
  );
}

/** The start of a command that reaches a cluster, in a sentence that suggests it. */
const COMMAND =
  /(?<![\w./-])(stowage(?= (?:adopt|audit|doctor|explain|fix|rebind|redrive|release|resync|settle|status|trash|uninstall|vanished)\b)|kubectl(?= (?:-n|annotate|apply|create|delete|describe|edit|get|label|logs|patch|rollout|scale)\b))/g;

/**
 * Gives the commands in a message the flags that chose this run's cluster and user. Pasted without them, a command would
 * act on the current context. Both programs take the flags before the command's name.
 */
export function addClusterFlags(options: ClusterOptions, text: string): string {
  const flags = clusterFlags(options, { context: options.context }).map((flag) => shell(flag));
  if (flags.every((flag) => text.includes(flag))) return text;
  return text.replace(COMMAND, (program) => [program, ...flags].join(' '));
}

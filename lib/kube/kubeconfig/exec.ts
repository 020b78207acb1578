import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { statSync } from 'node:fs';
import { delimiter, isAbsolute, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { isatty } from 'node:tty';
import * as z from 'zod';
import { errorMessage, InputError } from '../../errors.ts';
import { type Cluster, type Exec, parseYaml } from './file.ts';
import type { Credential } from './login.ts';

const V1 = 'client.authentication.k8s.io/v1';
const V1BETA1 = 'client.authentication.k8s.io/v1beta1';
const CLUSTER_EXTENSION = 'client.authentication.k8s.io/exec';

const field = z.string().nullable().optional();
const execCredential = z.object({
  apiVersion: z.string(),
  status: z.object({ token: field, clientCertificateData: field, clientKeyData: field, expirationTimestamp: field }),
});

function isInteractive({ apiVersion, interactiveMode }: Exec, hasTerminal: boolean): boolean {
  if (apiVersion !== V1 && apiVersion !== V1BETA1) throw new Error(`its apiVersion must be ${V1} or ${V1BETA1}`);
  const mode = interactiveMode ?? (apiVersion === V1BETA1 ? 'IfAvailable' : undefined);
  if (mode === 'Never') return false;
  if (mode === 'IfAvailable') return hasTerminal;
  if (mode !== 'Always') throw new Error('its interactiveMode must be Never, IfAvailable or Always');
  if (!hasTerminal) throw new Error('its interactiveMode is Always, and standard input is not a terminal');
  return true;
}

function clusterInfo(cluster: Cluster, ca: Buffer | undefined): object {
  return {
    server: cluster.server,
    'tls-server-name': cluster['tls-server-name'],
    'insecure-skip-tls-verify': cluster['insecure-skip-tls-verify'] || undefined,
    'certificate-authority-data': ca?.toString('base64'),
    'proxy-url': cluster['proxy-url'],
    'disable-compression': cluster['disable-compression'] || undefined,
    config: cluster.extensions?.find((entry) => entry?.name === CLUSTER_EXTENSION)?.extension ?? null,
  };
}

function isProgram(file: string): boolean {
  try {
    const stats = statSync(file);
    return stats.isFile() && (stats.mode & 0o111) !== 0;
  } catch {
    return false;
  }
}

/** client-go searches its own PATH. Node would search the one that `exec.env` gives the plugin. */
function findProgram({ command = '', installHint }: Exec): string {
  if (process.platform === 'win32') return command;
  const folders = (process.env.PATH ?? '').split(delimiter).filter(isAbsolute);
  const found = (isAbsolute(command) ? [command] : folders.map((folder) => join(folder, command))).find(isProgram);
  if (found) return found;
  const hint = installHint?.replace(/[^\P{C}\n\t]/gu, '').trim();
  throw new Error(`it is not installed, or not executable${hint ? `\n${hint}` : ''}`);
}

/** No error quotes the output, which holds the credential. */
function credentialIn(output: string, apiVersion: string | undefined): Credential {
  const { data } = execCredential.safeParse(parseYaml(output).value);
  if (!data) throw new Error('it printed no ExecCredential with a status');
  if (data.apiVersion !== apiVersion) throw new Error(`it did not answer in ${apiVersion}, as the kubeconfig says`);
  const { token, clientCertificateData: cert, clientKeyData: key, expirationTimestamp } = data.status;
  if (!cert !== !key) throw new Error('it gave only one of a client certificate and its key');
  if (!token && !cert) throw new Error('it gave neither a token nor a client certificate');
  const expires = expirationTimestamp ? Date.parse(expirationTimestamp) : Number.POSITIVE_INFINITY;
  if (Number.isNaN(expires)) throw new Error('its expirationTimestamp is not a time');
  return { authorization: token ? `Bearer ${token}` : undefined, ...(cert && key && { cert, key }), expires };
}

async function run(exec: Exec, spec: { interactive: boolean; cluster?: object }): Promise<string> {
  const plugin = spawn(findProgram(exec), exec.args ?? [], {
    stdio: [spec.interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
    env: {
      ...process.env,
      ...Object.fromEntries((exec.env ?? []).map((variable) => [variable?.name, variable?.value ?? ''])),
      KUBERNETES_EXEC_INFO: JSON.stringify({ kind: 'ExecCredential', apiVersion: exec.apiVersion, spec }),
    },
  });
  const [output, [code, signal]] = await Promise.all([text(plugin.stdout), once(plugin, 'close')]);
  if (code !== 0) throw new Error(`it ended with ${signal ?? `exit code ${code}`}`);
  return output;
}

/** Runs a credential plugin, for as long as it takes. Its prompts and errors go to this process's stderr. */
export async function runPlugin(
  exec: Exec,
  { cluster, ca, mayPrompt }: { cluster: Cluster; ca: Buffer | undefined; mayPrompt: boolean },
): Promise<Credential> {
  try {
    const interactive = isInteractive(exec, mayPrompt && isatty(0));
    const output = await run(exec, {
      interactive,
      ...(exec.provideClusterInfo && { cluster: clusterInfo(cluster, ca) }),
    });
    return credentialIn(output, exec.apiVersion);
  } catch (error) {
    throw new InputError(`credential plugin ${exec.command}: ${errorMessage(error)}`);
  }
}

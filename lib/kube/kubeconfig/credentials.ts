import { readFile } from 'node:fs/promises';
import type { OutgoingHttpHeaders } from 'node:http';
import type { RequestOptions } from 'node:https';
import { isIP } from 'node:net';
import { unescape as decode } from 'node:querystring';
import { checkServerIdentity } from 'node:tls';
import { SECOND } from '../../clock.ts';
import { errorMessage, InputError } from '../../errors.ts';
import type { Credentials } from '../transport.ts';
import { runPlugin } from './exec.ts';
import type { Cluster, User } from './file.ts';
import { type Credential, Login } from './login.ts';
import { oidcCredential } from './oidc.ts';
import { faultOf, type Selection } from './select.ts';

/** The machine of a person who runs a command. Only there may a plugin prompt. */
export interface Workstation {
  proxyFor(url: URL): URL | undefined;
  /** The authorities to trust if the kubeconfig names none. */
  authorities(): string[];
}

/** Tokens, certificates and authorities are rotated in their files. */
const REREAD_INTERVAL = 30 * SECOND;

const basic = (name = '', password = ''): string => `Basic ${Buffer.from(`${name}:${password}`).toString('base64')}`;

/** An address may hold a password, so no error quotes it. One without a scheme is plain HTTP, as for kubectl. */
function serverUrl(server: string): URL {
  const hasScheme = /^[a-z][a-z0-9+.-]*:\/\//i.test(server);
  const url = URL.parse(hasScheme ? server : `http://${server}`);
  if (url && /^https?:$/.test(url.protocol) && (hasScheme || url.pathname === '/')) return url;
  throw new InputError('kubeconfig: the server must be an http:// or https:// URL, or HOST:PORT');
}

function proxyUrl(proxy: string): URL {
  const url = URL.parse(proxy);
  if (url?.host && /^(https?|socks5):$/.test(url.protocol)) return url;
  throw new InputError('kubeconfig: proxy-url must be an http://, https:// or socks5:// URL');
}

async function readPem(field: string, file: string | undefined, data: string | undefined): Promise<Buffer | undefined> {
  if (!file) return data ? Buffer.from(data, 'base64') : undefined;
  return readFile(file).catch((error: NodeJS.ErrnoException) => {
    // A key that was pasted in place of its file's name must not be shown.
    const name = /-----|[\w+]{60}/.test(file) ? `its file (did you mean ${field}-data?)` : file;
    throw new InputError(`kubeconfig: ${field}: cannot read ${name}: ${error.code}`);
  });
}

const authorityOf = (cluster: Cluster): Promise<Buffer | undefined> =>
  readPem('certificate-authority', cluster['certificate-authority'], cluster['certificate-authority-data']);

/** As in client-go, the file wins over `token`, and the last token stays in use while the file cannot be read. */
async function readToken(file: string, last: string | undefined): Promise<string> {
  try {
    const token = (await readFile(file, 'utf8')).trim();
    if (!token) throw new Error(`${file} is empty`);
    return token;
  } catch (cause) {
    if (last) return last;
    throw new InputError(`kubeconfig: tokenFile: ${errorMessage(cause)}`, { cause });
  }
}

const hasCertificate = (user: User): boolean => Boolean(user['client-certificate'] ?? user['client-certificate-data']);
const hasHeader = (user: User): boolean => Boolean(user.token ?? user.tokenFile ?? user.username);

export const canLogIn = (user: User): boolean =>
  hasHeader(user) || hasCertificate(user) || Boolean(user.exec ?? user['auth-provider']);

async function certificateOf(user: User): Promise<Pick<Credential, 'cert' | 'key'>> {
  if (!hasCertificate(user)) return {};
  return {
    cert: await readPem('client-certificate', user['client-certificate'], user['client-certificate-data']),
    key: await readPem('client-key', user['client-key'], user['client-key-data']),
  };
}

/** The API server reads a header as UTF-8, and Node writes one as Latin-1. */
const utf8 = (value: string): string => Buffer.from(value).toString('latin1');

function impersonation(user: User): OutgoingHttpHeaders {
  const extra = Object.entries(user['as-user-extra'] ?? {}).map(([key, values]): [string, string[] | undefined] => [
    `Impersonate-Extra-${encodeURIComponent(key).replaceAll('(', '%28').replaceAll(')', '%29')}`,
    values,
  ]);
  const headers: [string, string | string[] | undefined][] = [
    ['Impersonate-User', user.as],
    ['Impersonate-Uid', user['as-uid']],
    ['Impersonate-Group', user['as-groups']],
    ...extra,
  ];
  return Object.fromEntries(headers.flatMap(([name, value]) => (value ? [[name, [value].flat().map(utf8)]] : [])));
}

/** TLS cannot send an address as the server's name, but a certificate can be checked against one. */
function serverName(name: string | undefined): RequestOptions {
  if (!name) return {};
  if (!isIP(name)) return { servername: name };
  return { servername: '', checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate) };
}

/** Go trusts whichever certificate it is given, be it a root or an intermediate. */
function trusting(ca: Buffer | undefined, workstation: Workstation | undefined): RequestOptions {
  return ca ? { ca, allowPartialTrustChain: true } : { ca: workstation?.authorities() };
}

async function verification(cluster: Cluster, workstation: Workstation | undefined): Promise<RequestOptions> {
  const ca = await authorityOf(cluster);
  const isInsecure = cluster['insecure-skip-tls-verify'];
  if (ca && isInsecure) {
    throw new InputError('kubeconfig: give a certificate authority or insecure-skip-tls-verify, not both');
  }
  return {
    ...(isInsecure ? { rejectUnauthorized: false } : trusting(ca, workstation)),
    ...serverName(cluster['tls-server-name']),
  };
}

/** A frozen function would find its tunnels dead, so only a command keeps them open. */
async function through(proxy: URL | undefined, url: URL, workstation?: Workstation): Promise<RequestOptions> {
  if (!proxy) return {};
  const { proxyAgent } = await import('./proxy.ts');
  return { agent: proxyAgent(proxy, url, workstation !== undefined) };
}

/** Returns the login by a plugin or an auth-provider. Credentials that are given outright take its place. */
function loginOf({ cluster, user }: Selection, workstation: Workstation | undefined): Login | undefined {
  const { exec, 'auth-provider': provider } = user;
  if (provider && provider.name !== 'oidc') {
    throw new InputError(`kubeconfig: kubectl has no auth-provider "${provider.name}" either: use a credential plugin`);
  }
  if (hasHeader(user)) return undefined;
  if (provider) {
    return new Login(() =>
      oidcCredential(user, async (url, ca) => ({
        ...trusting(ca, workstation),
        ...(await through(workstation?.proxyFor(url), url)),
      })),
    );
  }
  if (!exec || hasCertificate(user)) return undefined;
  const mayPrompt = workstation !== undefined;
  return new Login(async () => runPlugin(exec, { cluster, ca: await authorityOf(cluster), mayPrompt }));
}

export function credentialsOf(selection: Selection, workstation?: Workstation): Credentials {
  const { cluster, context } = selection;
  const fault = cluster.server ? faultOf(selection) : 'no server is named';
  if (fault) throw new InputError(`kubeconfig: ${context ? `context "${context}": ` : ''}${fault}`);
  const url = serverUrl(cluster.server ?? '');
  const proxy = cluster['proxy-url'] ? proxyUrl(cluster['proxy-url']) : workstation?.proxyFor(url);
  const isTls = url.protocol === 'https:';
  // client-go sends none of a user's credentials in the clear. `kubectl proxy` adds its own.
  const user = isTls ? selection.user : {};
  const login = loginOf({ cluster, user }, workstation);
  const inUrl = url.username ? basic(decode(url.username), decode(url.password)) : undefined;

  let { token } = user;
  let agent: Promise<RequestOptions> | undefined;
  async function read(): Promise<RequestOptions> {
    if (user.tokenFile) token = await readToken(user.tokenFile, token);
    const authorization = inUrl ?? (token ? `Bearer ${token}` : user.username && basic(user.username, user.password));
    agent ??= through(proxy, url, workstation);
    return {
      ...(isTls && (await verification(cluster, workstation))),
      ...(await certificateOf(user)),
      ...(await agent),
      headers: { ...impersonation(selection.user), ...(authorization && { Authorization: authorization }) },
    };
  }

  let cached: { options: RequestOptions; until: number } | undefined;
  return {
    server: url.origin + url.pathname.replace(/\/+$/, ''),
    async options() {
      if (!cached || Date.now() >= cached.until)
        cached = { options: await read(), until: Date.now() + REREAD_INTERVAL };
      const { options } = cached;
      if (!login) return options;
      const { authorization, expires: _, ...certificate } = await login.credential();
      const headers = { ...(authorization && { Authorization: authorization }), ...options.headers };
      return { ...options, ...certificate, headers };
    },
    logIn:
      login &&
      (async () => {
        const credential = await login.credential();
        return () => login.forget(credential);
      }),
  };
}

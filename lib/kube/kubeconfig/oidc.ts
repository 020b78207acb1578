import { once } from 'node:events';
import { rmSync, writeFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { request as httpsRequest, type RequestOptions } from 'node:https';
import { text } from 'node:stream/consumers';
import { isMap, isSeq } from 'yaml';
import { SECOND } from '../../clock.ts';
import { errorMessage, InputError } from '../../errors.ts';
import { abortable } from '../../timeouts.ts';
import { parseYaml, readKubeconfig, readText, type User } from './file.ts';
import type { Credential } from './login.ts';

type Settings = Record<string, string | undefined>;
type Origin = NonNullable<User['origin']>;
/** Returns the proxy and the authorities with which to reach `url`. */
export type Route = (url: URL, ca: Buffer | undefined) => Promise<RequestOptions>;

/** A token this close to its end could expire on its way. */
const EXPIRY_MARGIN = 10 * SECOND;
const TIMEOUT = 30 * SECOND;

function parseJson(json: string): Record<string, unknown> {
  try {
    return JSON.parse(json) ?? {};
  } catch {
    return {};
  }
}

function credentialOf(idToken = ''): Credential {
  const { exp } = parseJson(Buffer.from(idToken.split('.')[1] ?? '', 'base64url').toString());
  return { authorization: `Bearer ${idToken}`, expires: Number(exp ?? 0) * SECOND - EXPIRY_MARGIN };
}

async function ask(address: string, settings: Settings, route: Route, post?: { form: Settings; auth?: string }) {
  const { 'idp-certificate-authority': file, 'idp-certificate-authority-data': data } = settings;
  const ca = data ? Buffer.from(data, 'base64') : file ? await readFile(file) : undefined;
  const url = new URL(address);
  const send = url.protocol === 'https:' ? httpsRequest : process.getBuiltinModule('node:http').request;
  const signal = AbortSignal.timeout(TIMEOUT);
  const outgoing = send(url, {
    ...(await route(url, ca)),
    ...(post && { method: 'POST', auth: post.auth, headers: { 'content-type': 'application/x-www-form-urlencoded' } }),
    signal,
  });
  const fields = Object.entries(post?.form ?? {}).filter((field): field is [string, string] => Boolean(field[1]));
  const [response] = await abortable(() => once(outgoing.end(String(new URLSearchParams(fields))), 'response'), signal);
  return { status: response.statusCode, answer: parseJson(await text(response)) };
}

async function refresh(settings: Settings, route: Route): Promise<Settings> {
  const { 'idp-issuer-url': issuer = '', 'client-id': id = '', 'client-secret': secret = '' } = settings;
  if (!settings['refresh-token']) throw new Error('the id-token has expired, and there is no refresh-token');
  const discovery = await ask(`${issuer.replace(/\/$/, '')}/.well-known/openid-configuration`, settings, route);
  const endpoint = discovery.answer.token_endpoint;
  if (typeof endpoint !== 'string') throw new Error(`the issuer answered ${discovery.status}, with no token_endpoint`);

  // Issuers differ in where they want the client's secret. Go's OAuth client tries the header, and then the form.
  const form = { grant_type: 'refresh_token', refresh_token: settings['refresh-token'] };
  const auth = [id, secret].map(encodeURIComponent).join(':');
  let reply = await ask(endpoint, settings, route, { form, auth });
  if (reply.status !== 200) {
    reply = await ask(endpoint, settings, route, { form: { ...form, client_id: id, client_secret: secret } });
  }
  const { id_token: idToken, refresh_token: refreshToken } = reply.answer;
  if (typeof idToken !== 'string')
    throw new Error(`the issuer answered ${reply.status}, with no id_token. Log in again`);
  return { 'id-token': idToken, ...(typeof refreshToken === 'string' && { 'refresh-token': refreshToken }) };
}

function withTokens(source: string, userName: string, tokens: Settings): string {
  const { document } = parseYaml(source);
  const users = document.get('users');
  const index = isSeq(users) ? users.items.findIndex((entry) => isMap(entry) && entry.get('name') === userName) : -1;
  if (index < 0) throw new Error(`user "${userName}" is no longer there`);
  for (const [key, token] of Object.entries(tokens)) {
    document.setIn(['users', index, 'user', 'auth-provider', 'config', key], token);
  }
  return source.trimStart().startsWith('{') ? JSON.stringify(document, null, 2) : document.toString({ lineWidth: 0 });
}

/**
 * An issuer may accept a refresh token only once, so kubectl would be logged out if the new one were not saved. The lock
 * is client-go's. Nothing is waited for under it, since a Ctrl-C would leave it behind.
 */
function save({ file, name }: Origin, tokens: Settings): void {
  const lock = `${file}.lock`;
  writeFileSync(lock, '', { flag: 'wx' });
  try {
    writeFileSync(file, withTokens(readText(file), name, tokens));
  } finally {
    rmSync(lock);
  }
}

/** The `oidc` auth-provider. The file is read again, since another program may have refreshed the tokens. */
export async function oidcCredential(user: User, route: Route): Promise<Credential> {
  const { origin } = user;
  try {
    const latest = (origin && readKubeconfig(origin.file).users.get(origin.name)) ?? user;
    const settings = latest['auth-provider']?.config ?? {};
    const missing = ['idp-issuer-url', 'client-id'].find((key) => !settings[key]);
    if (missing) throw new Error(`it needs ${missing}`);
    const credential = credentialOf(settings['id-token']);
    if (Date.now() < credential.expires) return credential;
    const tokens = await refresh(settings, route);
    if (origin) save(origin, tokens);
    return credentialOf(tokens['id-token']);
  } catch (error) {
    throw new InputError(`kubeconfig: auth-provider oidc: ${errorMessage(error)}`);
  }
}

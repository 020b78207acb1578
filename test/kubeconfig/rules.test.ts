// Each case goes to the real kubectl and to Stowage's client, with the same files, flags and environment.
import { existsSync, readFileSync } from 'node:fs';
import { Command } from 'commander';
import fc from 'fast-check';
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { withClusterFlags } from '../../cli/commands/builder.ts';
import { operatorKubeconfig } from '../../cli/target/kubeconfig.ts';
import { openAccess } from '../../cli/target/target.ts';
import { workstation } from '../../cli/target/workstation.ts';
import { errorFields } from '../../lib/errors.ts';
import { inCluster } from '../../lib/kube/kubeconfig/select.ts';
import { credentialsOf, loadKubeconfig } from '../../lib/kube/kubeconfig.ts';
import { eventually } from '../support/wait.ts';
import { CAROL, execUser, idToken, kubeconfig, PROXIED_HOST, plugin, SERVER, single, startWorld, V1 } from './world.ts';

const CONFIG = '.kube/config';
const folder = process.cwd();
let world: Awaited<ReturnType<typeof startWorld>>;
let failure: Error | undefined;

beforeEach(async () => {
  world = await startWorld();
  process.chdir(world.home);
});

afterEach(() => {
  process.chdir(folder);
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
  vi.useRealTimers();
  world.stop();
});

function useEnvironment(env = {}) {
  for (const name of Object.keys(process.env).filter((each) => /^KUBE|_PROXY$|^POD_/i.test(each)))
    vi.stubEnv(name, undefined);
  for (const [name, value] of Object.entries(world.environment(env))) vi.stubEnv(name, value);
}

function open(flags = [], env = {}) {
  useEnvironment(env);
  const command = withClusterFlags(new Command(), '')
    .exitOverride()
    .configureOutput({ writeErr() {} });
  return openAccess(command.parse(flags, { from: 'user' }).opts());
}

const probe = ({ kube, namespace }) =>
  kube.request({ method: 'POST', path: `/api/v1/namespaces/${namespace}/configmaps`, body: {} });

const stowage = (flags, env) =>
  world.observe(async () => {
    failure = undefined;
    try {
      await probe(open(flags, env));
    } catch (error) {
      failure = error;
    }
  });

/** `expected` is a part of what both programs must do, or the message with which Stowage refuses as kubectl does. */
async function agree({ files = {}, flags = [], env = {} }, expected) {
  world.write(files);
  const theirs = await world.kubectl(flags, env);
  world.write(files);
  expect(await stowage(flags, env), failure?.message).toEqual(theirs);
  if (expected instanceof RegExp) {
    expect(theirs).toBe('refused');
    expect(failure.message).toMatch(expected);
    expect(JSON.stringify(errorFields(failure))).not.toContain('hunter2');
  } else if (expected) expect(theirs).toMatchObject(expected);
  return theirs;
}

const cases = (table) => it.each(table)('%s', (_, given, expected) => agree(given(world), expected));
const at = (name) => ({ server: name, authorization: `Bearer ${name}`, namespace: name });
const both = () => ({ s: single('staging', world.staging), p: single('production', world.production) });
const only = (cluster, user, rest = {}) => ({
  ...rest,
  files: { [CONFIG]: single('staging', cluster, user), ...rest.files },
});
const edited = (edit) => ({ files: { [CONFIG]: edit(single('staging', world.staging)) } });

describe('finding and merging files', () => {
  const listing = (names, files = {}) => ({ files: { ...both(), ...files }, env: { KUBECONFIG: names } });

  cases([
    ['the first current context wins', () => listing('s:p'), at('staging')],
    ['in either order', () => listing('p:s'), at('production')],
    ['a file twice', () => listing('s:p:s:./s'), at('staging')],
    [
      'missing and empty files',
      () => listing('gone::empty:notes:p:', { empty: '', notes: '# none\n' }),
      at('production'),
    ],
    [
      'entries of one name are not combined',
      () =>
        listing('first:s', { first: kubeconfig({ contexts: { staging: { cluster: 'staging', user: 'staging' } } }) }),
      { ...at('staging'), namespace: 'default' },
    ],
    ['KUBECONFIG hides the home folder', () => listing('gone', { [CONFIG]: both().p }), { server: 'fallback' }],
    ['an empty KUBECONFIG does not', () => listing('', { [CONFIG]: both().p }), at('production')],
    ['--kubeconfig hides KUBECONFIG', () => ({ ...listing('s'), flags: ['--kubeconfig', 'p'] }), at('production')],
    [
      '--kubeconfig must exist',
      () => ({ ...listing('s'), flags: ['--kubeconfig', 'gone'] }),
      /kubeconfig gone: ENOENT/,
    ],
    [
      'a broken later file',
      () => listing('s:bad', { bad: 'users:\n- token: "hunter2\\q' }),
      /bad: not valid YAML at line 2/,
    ],
    ['a file that cannot be reached', () => listing('s/config:p'), /s\/config: ENOTDIR/],
    ['a current context that is gone', () => listing('old:s', { old: 'current-context: old' }), /"old" does not exist/],
    [
      'a path is relative to the file that has it',
      (w) =>
        listing('a/config:b/config', {
          'a/config': kubeconfig({
            clusters: { staging: { server: w.production.server, 'certificate-authority': 'ca' } },
          }),
          'a/ca': SERVER.cert,
          'b/config': single('staging', w.staging, { tokenFile: '../c/token' }),
          'c/token': 'filed\n',
        }),
      { server: 'production', authorization: 'Bearer filed' },
    ],
  ]);

  it('agrees on generated files and flags', async () => {
    const name = fc.constantFrom('a', 'b');
    const rarely = (value) => fc.oneof({ weight: 3, arbitrary: fc.constant(undefined) }, value);
    const entries = (entry) => fc.dictionary(name, entry, { minKeys: 1 });
    const word = fc.stringMatching(/^x[a-z]{3}$/);
    const file = fc.record({
      current: fc.option(name, { nil: '', freq: 3 }),
      clusters: entries(
        fc.constantFrom(world.staging, world.production, world.named, { server: `http://${world.plain}` }, {}),
      ),
      users: entries(fc.record({ token: word, as: rarely(word) })),
      contexts: entries(
        fc.record({ cluster: name, user: name, namespace: fc.option(word, { nil: undefined, freq: 2 }) }),
      ),
    });
    const flag = (key, value) => rarely(value.map((given) => `--${key}=${given}`));
    const generated = fc.record({
      contents: fc.tuple(file, file, file),
      listed: fc.array(fc.constantFrom('0', '1', '2', 'gone', ''), { minLength: 3, maxLength: 5 }),
      flags: fc.tuple(
        flag('context', name),
        flag('cluster', name),
        flag('user', name),
        flag('namespace', word),
        flag('as', word),
      ),
    });
    const reached = new Set();
    for (const { contents, listed, flags } of fc.sample(generated, {
      seed: 1,
      numRuns: 25,
    })) {
      const files = { ...contents.map(kubeconfig) };
      reached.add((await agree({ files, flags: flags.filter(Boolean), env: { KUBECONFIG: listed.join(':') } })).server);
    }
    expect([...reached]).toEqual(expect.arrayContaining(['staging', 'production', 'fallback']));
  });
});

describe('reading a file', () => {
  const adding = (list, entry) => edited((text) => text.replace(`\n${list}:\n`, `\n${list}:\n  - ${entry}\n`));

  cases([
    ['an unused cluster without a server', () => adding('clusters', '{ name: bare }'), at('staging')],
    ['an unused context without a cluster', () => adding('contexts', '{ name: bare, context: null }'), at('staging')],
    [
      'an unused user that is unusable',
      () => adding('users', '{ name: x, user: { client-key: gone, exec: {} } }'),
      at('staging'),
    ],
    ['a name twice', () => adding('users', '{ name: staging, user: { token: hunter2 } }'), /"staging" is there twice/],
    [
      'a field of the wrong type',
      () => adding('users', '{ name: x, user: { token: [hunter2] } }'),
      /users.0.user.token/,
    ],
    ['data that is not base64', () => adding('users', '{ name: x, user: { client-key-data: hunter2 } }'), /base64/],
    ['an unknown alias', () => adding('users', '{ name: x, user: { token: *hunter2 } }'), /not valid YAML/],
    ['another kind', () => edited((text) => text.replace('Config', 'Pod')), /kind: expected Config/],
    [
      'no kind, and unknown fields',
      () => edited((text) => text.replace(/^apiVersion.*\nkind/, 'extra')),
      at('staging'),
    ],
    ['a key twice', () => edited((text) => `current-context: other\n${text}`), at('staging')],
    ['a second document', () => edited((text) => `${text}---\ncurrent-context: other\n`), at('staging')],
    [
      'UTF-16 with CRLF',
      () => edited((text) => Buffer.from(`\ufeff${text.replaceAll('\n', '\r\n')}`, 'utf16le')),
      at('staging'),
    ],
    [
      'a name like a date, and a merge key',
      () =>
        edited(
          (text) =>
            `base: &base { token: merged }\n${text.replace('token: staging', '<<: *base').replaceAll('staging', '2024-01-01')}`,
        ),
      { authorization: 'Bearer merged', namespace: '2024-01-01' },
    ],
    [
      'yes is true',
      () => edited((text) => text.replace(/certificate-authority-data: .*/, 'insecure-skip-tls-verify: yes')),
      at('staging'),
    ],
  ]);
});

describe('the server', () => {
  const withCa = (server) => ({ ...world.staging, server });

  cases([
    [
      'plain HTTP gets no token',
      (w) => only({ server: `http://${w.plain}` }),
      { server: 'plain', authorization: undefined },
    ],
    ['no scheme is plain HTTP', (w) => only(withCa(w.plain)), { server: 'plain', authorization: undefined }],
    ['no scheme, and a path', (w) => only({ server: `${w.plain}/k8s` }), /server must be/],
    ['a path', (w) => only(withCa(`${w.staging.server}/k8s/clusters/c-1/?a=b`)), { prefix: '/k8s/clusters/c-1' }],
    [
      'a login in the URL',
      (w) => only(withCa(w.staging.server.replace('//', '//me:p%40ss@'))),
      { authorization: `Basic ${btoa('me:p@ss')}` },
    ],
    ['a bad URL', () => only(withCa('https://me:hunter2@127.0.0.1:port')), /server must be/],
    ['a certificate for another name', (w) => only(w.named), /altnames/],
    ['tls-server-name', (w) => only({ ...w.named, 'tls-server-name': 'api.cluster.test' }), { server: 'named' }],
    ['tls-server-name as an address', (w) => only({ ...w.named, 'tls-server-name': '127.0.0.9' }), { server: 'named' }],
    ['a wrong address for it', (w) => only({ ...w.staging, 'tls-server-name': '127.0.0.9' }), /altnames/],
    ['an unknown authority', (w) => only({ server: w.staging.server }), /self-signed/],
    ['an authority, and no verifying', (w) => only({ ...w.staging, 'insecure-skip-tls-verify': true }), /not both/],
    ['an authority twice', (w) => only({ ...w.staging, 'certificate-authority': 'config' }), /not both/],
  ]);

  it("is never kubectl's last resort", () => {
    expect(() => open([], { KUBERNETES_MASTER: '' })).toThrow(/no cluster: give --kubeconfig/);
    world.write({ [CONFIG]: single('staging', {}) });
    expect(() => open([], { KUBERNETES_MASTER: '' })).toThrow(/no server is given for cluster "staging"/);
  });

  // kubectl cannot judge this one: it reads the token at a fixed path outside the test's folder.
  it("is a pod's own if nothing names one, and the pod's namespace serves if nothing names one", async () => {
    world.write({ 'pod/token': 'pod', 'pod/namespace': 'jobs\n', 'pod/ca.crt': SERVER.cert });
    const { port } = new URL(world.production.server);
    useEnvironment({ KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: port });
    const chosen = async (options) => {
      const selection = operatorKubeconfig(options, inCluster(world.path('pod')));
      const credentials = credentialsOf(selection);
      return [credentials.server, (await credentials.options()).headers.Authorization, selection.namespace];
    };
    expect(await chosen({})).toEqual([world.production.server, 'Bearer pod', 'jobs']);
    expect(await chosen({ token: 'own', namespace: 'n' })).toEqual([world.production.server, 'Bearer own', 'n']);
    world.write({ [CONFIG]: both().s.replace(/ *namespace.*/, '') });
    expect(await chosen({})).toEqual([world.staging.server, 'Bearer staging', 'jobs']);
  });

  it("is the first file's for the bridge too", () => {
    world.write(both());
    useEnvironment({ KUBECONFIG: 's:p' });
    expect(credentialsOf(loadKubeconfig()).server).toBe(world.staging.server);
  });
});

const CAROLS = { 'client-certificate-data': btoa(CAROL.cert), 'client-key-data': btoa(CAROL.key) };
const as = (user, rest) => only(world.staging, user, rest);

describe('the user', () => {
  cases([
    ['a client certificate', () => as(CAROLS), { certificate: 'carol', authorization: undefined }],
    ['and a token', () => as({ ...CAROLS, token: 't' }), { certificate: 'carol', authorization: 'Bearer t' }],
    ['a certificate without its key', () => as({ ...CAROLS, 'client-key-data': '' }), /needs its key/],
    [
      'a key in place of its file',
      () => as({ 'client-certificate': 'config', 'client-key': '-----BEGIN hunter2' }),
      /client-key-data\?/,
    ],
    ['a password', () => as({ username: 'me', password: 'pw' }), { authorization: `Basic ${btoa('me:pw')}` }],
    ['a password and a token', () => as({ username: 'me', password: 'hunter2', token: 'hunter2' }), /not both/],
    [
      'tokenFile wins',
      () => as({ token: 't', tokenFile: 'f' }, { files: { '.kube/f': 'filed' } }),
      { authorization: 'Bearer filed' },
    ],
    ['unless it is gone', () => as({ token: 't', tokenFile: 'gone' }), { authorization: 'Bearer t' }],
    ['a token with a line break', () => as({ token: 'hunter2\n' }), /Invalid character/],
    ['no credentials', () => as({}), /no credentials for/],
    [
      'impersonation',
      () =>
        as({
          token: 't',
          as: 'zoë',
          'as-uid': '7',
          'as-groups': ['a, b', 'c'],
          'as-user-extra': { 'acme.io/(x)%': ['1', '2'] },
        }),
      { as: { 'impersonate-group': ['a, b', 'c'], 'impersonate-uid': ['7'] } },
    ],
    ['groups without a user', () => as({ token: 't', 'as-groups': ['a'] }), /also name a user/],
    [
      'a retired auth-provider',
      () => as({ 'auth-provider': { name: 'gcp', config: { 'access-token': 'hunter2' } } }),
      /credential plugin/,
    ],
  ]);

  const oidc = (config) => ({
    'auth-provider': {
      name: 'oidc',
      config: {
        'idp-issuer-url': world.issuer,
        'idp-certificate-authority-data': btoa(SERVER.cert),
        'client-id': 'kubectl',
        'client-secret': 'client-hunter2',
        ...config,
      },
    },
  });

  cases([
    ['an OIDC token', () => as(oidc({ 'id-token': idToken(5e9) })), { authorization: `Bearer ${idToken(5e9)}` }],
    ['one that has expired', () => as(oidc({ 'id-token': idToken(1) })), /no refresh-token/],
    [
      'a refresh that is refused',
      () => as(oidc({ 'refresh-token': 'hunter2', 'client-secret': 'hunter2' })),
      /answered 401/,
    ],
  ]);

  it('saves refreshed OIDC tokens where kubectl finds them', async () => {
    const refreshed = await agree(as(oidc({ 'id-token': idToken(1), 'refresh-token': 'first' })), {
      authorization: `Bearer ${idToken(4e9)}`,
    });
    expect(readFileSync(CONFIG, 'utf8')).toContain('refresh-token: second');
    expect(existsSync(`${CONFIG}.lock`)).toBe(false);
    expect(await world.kubectl()).toEqual(refreshed);
    expect(world.grants).toEqual(['first', 'first']);
  });
});

describe('a credential plugin', () => {
  const running = (script, exec, rest = {}) =>
    as({ ...execUser(exec), ...rest.user }, { ...rest, files: { '.kube/plugin': script } });
  const GOOD = plugin({ token: 'plugged' });
  const PLUGGED = { authorization: 'Bearer plugged' };
  const BETA = `${V1}beta1`;
  const runs = () => readFileSync('runs', 'utf8').length;

  cases([
    ['beside the kubeconfig', () => running(GOOD), PLUGGED],
    [
      'gets arguments and variables',
      () =>
        running(
          plugin({ token: '$1-$A-$B' }),
          { args: ['x y'], env: [{ name: 'A', value: 'set' }] },
          { env: { A: 'old', B: 'kept' } },
        ),
      { authorization: 'Bearer x y-set-kept' },
    ],
    [
      "is found on the command's PATH, not on its own",
      (w) =>
        running(
          GOOD,
          { command: 'plugin', env: [{ name: 'PATH', value: process.env.PATH }] },
          { env: { PATH: w.path('.kube') } },
        ),
      PLUGGED,
    ],
    [
      'gives a client certificate',
      () => running(plugin({ clientCertificateData: CAROL.cert, clientKeyData: CAROL.key })),
      { certificate: 'carol', authorization: undefined },
    ],
    ['gives only a key', () => running(plugin({ clientKeyData: 'hunter2' })), /only one of/],
    ['gives nothing', () => running(plugin({})), /neither a token/],
    ['prints a bare token', () => running('#!/bin/sh\necho hunter2'), /no ExecCredential/],
    ['prints half of its answer', () => running(`#!/bin/sh\necho '{"status":{"token":"hunter2'`), /not valid/],
    ['answers in another version', () => running(plugin({ token: 'hunter2' }, '', BETA)), /did not answer in/],
    ['fails', () => running(`${GOOD}exit 3`, { args: ['hunter2'] }), /exit code 3/],
    [
      'is not installed',
      () => running('', { command: 'no-such-plugin', installHint: 'Ask IT' }),
      /not installed.*\nAsk IT/,
    ],
    ['needs a terminal', () => running(GOOD, { interactiveMode: 'Always' }), /not a terminal/],
    ['needs an interactiveMode in v1', () => running(GOOD, { interactiveMode: undefined }), /interactiveMode/],
    [
      'but not in v1beta1',
      () => running(plugin({ token: 'plugged' }, '', BETA), { apiVersion: BETA, interactiveMode: undefined }),
      PLUGGED,
    ],
    ['is of a retired version', () => running(GOOD, { apiVersion: `${V1}alpha1` }), /apiVersion/],
    ['yields to --token', () => running('', {}, { flags: ['--token=given'] }), { authorization: 'Bearer given' }],
    [
      'yields to a certificate',
      () => running(GOOD, {}, { user: CAROLS }),
      { certificate: 'carol', authorization: undefined },
    ],
  ]);

  it.each([true, false])('is told what kubectl tells it, with provideClusterInfo: %s', async (provideClusterInfo) => {
    const cluster = {
      server: world.named.server,
      'certificate-authority': 'ca',
      'tls-server-name': 'api.cluster.test',
      'proxy-url': `http://${world.proxy}`,
      extensions: [{ name: 'client.authentication.k8s.io/exec', extension: { audience: 'a' } }],
    };
    const files = {
      '.kube/ca': atob(world.named['certificate-authority-data']),
      '.kube/plugin': plugin({ token: 'plugged' }, 'printf "%s\\n" "$KUBERNETES_EXEC_INFO" >> told'),
    };
    await agree(only(cluster, execUser({ provideClusterInfo }), { files }), PLUGGED);
    const [theirs, ours] = readFileSync('told', 'utf8').trim().split(/\n+/).map(JSON.parse);
    expect(ours).toEqual(theirs);
    expect(ours.spec.cluster?.config).toEqual(provideClusterInfo ? { audience: 'a' } : undefined);
  });

  it('runs once for many requests, and again when its token expires', async () => {
    const expires = Date.now() + 3_600_000;
    world.write(running(plugin({ token: 't', expirationTimestamp: new Date(expires) }, 'printf x >> runs')).files);
    const access = open();
    await Promise.all([probe(access), probe(access), probe(access)]);
    await probe(access);
    expect(runs()).toBe(1);
    vi.setSystemTime(expires);
    await probe(access);
    expect(runs()).toBe(2);
  });

  it('runs again after a 401, once', async () => {
    world.write(running(plugin({ token: '$t' }, 't=new; [ -e runs ] || t=revoked; printf x >> runs')).files);
    const access = open();
    await Promise.all([probe(access), probe(access)]);
    expect([runs(), world.calls.at(-1).authorization]).toEqual([2, 'Bearer new']);
    world.write(running(plugin({ token: 'revoked' }, 'printf x >> runs')).files);
    await expect(probe(open())).rejects.toMatchObject({ code: 401 });
    expect(runs()).toBe(4);
  });

  it('is waited for longer than a request may take', async () => {
    const timers = new Set();
    vi.spyOn(AbortSignal, 'timeout').mockImplementation(() => {
      const timer = new AbortController();
      timers.add(timer);
      return timer.signal;
    });
    world.write(running(plugin({ token: 't' }, 'touch asked; while [ -e asked ]; do sleep 0.05; done')).files);
    const answer = probe(open());
    await eventually(() => expect(existsSync('asked')).toBe(true));
    for (const timer of timers) timer.abort();
    await world.run('rm', ['asked']);
    expect(await answer).toMatchObject({ kind: 'ConfigMap' });
  });
});

describe('a proxy', () => {
  const via = (url, cluster = world.staging, env = {}) => only({ ...cluster, 'proxy-url': url }, undefined, { env });
  const under = (env, cluster = world.remote(world.staging)) => only(cluster, undefined, { env });
  const except = (list) => under({ HTTPS_PROXY: world.proxy, NO_PROXY: list });
  const through = (scheme, rest) => ({ ...at('staging'), tunnel: { scheme, ...rest } });
  const DIRECT = { ...at('staging'), tunnel: undefined };
  const byName = () => ({
    server: world.staging.server.replace('127.0.0.1', 'localhost'),
    'insecure-skip-tls-verify': true,
  });

  cases([
    ['HTTP, with a login', (w) => via(`http://me:p%40ss@${w.proxy}`), through('http', { login: 'me:p@ss' })],
    ['HTTPS', (w) => via(`https://${w.tlsProxy}`), through('https')],
    [
      'SOCKS5 to an address',
      (w) => via(`socks5://me:pw@${w.socks}`),
      through('socks5', { host: '127.0.0.1', login: 'me:pw' }),
    ],
    ['SOCKS5 to a name', (w) => via(`socks5://${w.socks}`, byName()), through('socks5', { host: 'localhost' })],
    [
      'SOCKS5 to plain HTTP',
      (w) => via(`socks5://${w.socks}`, { server: w.plain }),
      { server: 'plain', tunnel: { scheme: 'socks5' } },
    ],
    ['HTTP to plain HTTP', (w) => via(`http://me:pw@${w.proxy}`, { server: w.plain }), { server: 'proxy' }],
    ['the server is still verified', (w) => via(`socks5://${w.socks}`, w.named), /altnames/],
    [
      'by tls-server-name',
      (w) => via(`http://${w.proxy}`, { ...w.named, 'tls-server-name': 'api.cluster.test' }),
      { server: 'named' },
    ],
    ['a refused login', (w) => via(`http://stranger:hunter2@${w.proxy}`), /proxy 127.*407/],
    ['a refused SOCKS5 login', (w) => via(`socks5://stranger:hunter2@${w.socks}`), /proxy 127.*Authentication/],
    ['an unknown scheme', (w) => via(`socks4://me:hunter2@${w.socks}`), /proxy-url must be/],
    [
      'proxy-url hides the variables',
      (w) => via(`socks5://${w.socks}`, w.remote(w.staging), { HTTPS_PROXY: w.proxy, NO_PROXY: '*' }),
      through('socks5'),
    ],
    [
      'HTTPS_PROXY comes first',
      (w) => under({ HTTPS_PROXY: w.proxy, https_proxy: `socks5://${w.socks}` }),
      through('http'),
    ],
    ['https_proxy', (w) => under({ https_proxy: `socks5h://${w.socks}` }), through('socks5', { host: PROXIED_HOST })],
    ['not HTTP_PROXY or ALL_PROXY', (w) => under({ HTTP_PROXY: w.proxy, ALL_PROXY: w.proxy }), DIRECT],
    [
      'HTTP_PROXY for plain HTTP',
      (w) => under({ HTTP_PROXY: w.proxy }, w.remote({ server: w.plain })),
      { server: 'proxy' },
    ],
    ['never for loopback', (w) => under({ HTTPS_PROXY: w.proxy }, w.staging), DIRECT],
    ['or localhost', (w) => under({ HTTPS_PROXY: w.proxy }, byName()), DIRECT],
    ['NO_PROXY=*', () => except('*'), DIRECT],
    ['NO_PROXY with a CIDR', () => except('other.test, 0.0.0.0/8'), DIRECT],
    ['NO_PROXY with the port', (w) => except(new URL(w.remote(w.staging).server).host), DIRECT],
    ['NO_PROXY for others', () => except('0.0.0.0:1,10.0.0.0/8,.0.0,0.0.0.0/x,::/0,'), through('http')],
  ]);

  // kubectl would have to resolve these names, so the cases are those of Go's httpproxy documentation.
  it.each([
    ['cluster.test', 'cluster.test', true],
    ['Cluster.test', 'api.cluster.test', true],
    ['cluster.test', 'mycluster.test', false],
    ['.cluster.test', 'cluster.test', false],
    ['*.cluster.test', 'api.cluster.test', true],
    ['cluster.test:443', 'cluster.test', true],
    ['cluster.test:443', 'cluster.test:6443', false],
    ['fd00::/8', '[fd00::1]', true],
    ['[fd00::1]:443', '[fd00:0::1]', true],
  ])('no_proxy=%s covers %s: %s', (list, host, isDirect) => {
    useEnvironment({ HTTPS_PROXY: world.proxy, no_proxy: list });
    expect(workstation.proxyFor(new URL(`https://${host}`))?.host).toBe(isDirect ? undefined : world.proxy);
  });
});

describe("kubectl's flags", () => {
  const flagged = (...flags) => ({
    files: {
      ...both(),
      ca: SERVER.cert,
      crt: CAROL.cert,
      key: CAROL.key,
      'named-ca': atob(world.named['certificate-authority-data']),
    },
    env: { KUBECONFIG: world.path('s', 'p') },
    flags,
  });
  const toNamed = () => [
    '-s',
    world.named.server,
    '--certificate-authority=named-ca',
    '--tls-server-name=api.cluster.test',
  ];

  cases([
    ['--context', () => flagged('--context', 'production'), at('production')],
    ['--cluster', () => flagged('--cluster', 'production'), { ...at('staging'), server: 'production' }],
    ['--user', () => flagged('--user', 'production'), { ...at('staging'), authorization: 'Bearer production' }],
    ['-n', () => flagged('-n', 'shop'), { ...at('staging'), namespace: 'shop' }],
    ['empty ones', () => flagged('--context=', '--kubeconfig=', '--server=', '--token=', '--as='), at('staging')],
    ...['context', 'cluster', 'user'].map((flag) => [
      `an unknown --${flag}`,
      () => flagged(`--${flag}=x`),
      new RegExp(`has no ${flag} "x"`),
    ]),
    ['-s, with its authority and name', () => flagged(...toNamed()), { ...at('staging'), server: 'named' }],
    [
      '--server drops tls-server-name',
      (w) =>
        only({ ...w.staging, 'tls-server-name': 'other.test' }, undefined, {
          flags: ['--server', w.production.server],
        }),
      { server: 'production' },
    ],
    [
      'no kubeconfig at all',
      (w) => ({ flags: ['-s', w.named.server, '--token', 't', '--insecure-skip-tls-verify'] }),
      { server: 'named', authorization: 'Bearer t', namespace: 'default' },
    ],
    [
      '--insecure-skip-tls-verify drops the authority',
      (w) => flagged('-s', w.named.server, '--insecure-skip-tls-verify'),
      { server: 'named' },
    ],
    ['--token', () => flagged('--token', 't'), { authorization: 'Bearer t' }],
    [
      '--token beside a tokenFile',
      () => as({ tokenFile: 'f' }, { files: { '.kube/f': 'filed' }, flags: ['--token=t'] }),
      { authorization: 'Bearer filed' },
    ],
    ['a client certificate', () => flagged('--client-certificate=crt', '--client-key=key'), { certificate: 'carol' }],
    [
      "--as-group replaces the file's",
      () =>
        as(
          { token: 't', as: 'old', 'as-groups': ['old'] },
          { flags: ['--as=jo', '--as-uid=7', '--as-group=a,b', '--as-group=c'] },
        ),
      { as: { 'impersonate-user': ['jo'], 'impersonate-group': ['a,b', 'c'] } },
    ],
    ['--as-group alone', () => flagged('--as-group=a'), /also name a user/],
    ['no --request-timeout', () => flagged('--request-timeout=0'), at('staging')],
    ['a bad one', () => flagged('--request-timeout=soon'), /expected a duration/],
    ['a silent server', (w) => flagged('-s', `http://${w.silent}`, '--request-timeout=50ms'), /no answer/],
    [
      'a silent proxy',
      (w) =>
        only({ ...w.staging, 'proxy-url': `http://${w.silent}` }, undefined, { flags: ['--request-timeout=50ms'] }),
      /due to timeout|deadline has passed/,
    ],
  ]);

  it('are printed so that kubectl does the same, with absolute paths, after the context has changed', async () => {
    const given = flagged(
      '--kubeconfig=s',
      ...toNamed(),
      '--client-certificate=crt',
      '--client-key=key',
      '--as=jo',
      '--as-group=a',
      '--as-group=b',
    );
    const first = await agree(given, { server: 'named', certificate: 'carol' });
    const { clusterFlags } = open(given.flags);
    world.write({ s: both().s.replace('current-context: staging', 'current-context: other') });
    expect(clusterFlags).toEqual(
      expect.arrayContaining([`--kubeconfig=${world.path('s')}`, `--client-key=${world.path('key')}`]),
    );
    expect(await world.kubectl(clusterFlags)).toEqual(first);
  });

  it('are printed without a token or a password, and with the server in place of a context that they overrule', () => {
    world.write({ [CONFIG]: both().s });
    const { server } = world.production;
    expect(open()).toMatchObject({ context: 'staging', clusterFlags: ['--context=staging'] });
    expect(open(['--token=hunter2', `--server=${server.replace('//', '//me:hunter2@')}`])).toMatchObject({
      context: server,
      kubeconfigCluster: '',
      clusterFlags: ['--context=staging', `--server=${server}`],
    });
  });

  it('pass over a running stowage dev that lacks what they name', () => {
    vi.spyOn(console, 'error').mockImplementation(() => {});
    world.write({
      dev: both().s,
      [CONFIG]: both().p,
      '.stowage/session.json': JSON.stringify({ pid: process.pid, kubeconfigs: ['dev'] }),
    });
    expect(open().context).toBe('staging');
    expect(open(['--user=production']).context).toBe('production');
  });
});

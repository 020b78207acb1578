import { readFileSync } from 'node:fs';
import { pino } from 'pino';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { checkCallers } from '../../bridge/webhook/callers.ts';
import { startRelay } from '../../bridge/webhook/relay.ts';
import { selfSignedCertificate } from '../../dev/certificate.ts';
import { resourceQuotas, sharedQuotas } from '../../functions/quota/quota.ts';
import { webhook } from '../../functions/quota/webhook.ts';
import { confirmWebhook, syncWebhook } from '../../functions/quota/webhook-config/enforce.ts';
import { configurations } from '../../functions/quota/webhook-config/rules.ts';
import { MINUTE } from '../../lib/clock.ts';
import { Kube } from '../../lib/kube/client.ts';
import { credentialsOf, loadKubeconfig } from '../../lib/kube/kubeconfig.ts';
import { claims, resource, resourcePath, secrets } from '../../lib/kube/resources.ts';
import { Connection } from '../../lib/kube/transport.ts';
import { packageFile } from '../../lib/package-file.ts';
import { render } from '../deploy/support/helm.ts';
import { startCluster } from '../support/cluster.ts';
import { skippingClock } from '../support/in-process.ts';
import { startProxy } from '../support/proxy.ts';
import { unique } from '../support/scratch.ts';
import { claimManifest } from '../support/storage.ts';
import { haveTools } from '../support/tools.ts';
import { eventually, sleep } from '../support/wait.ts';
import { burst, createQuota, newClaim, storeQuota } from './support.ts';

const name = 'stowage-quota';
const settings = { builtins: true };
const EXAMPLE = readFileSync(packageFile('deploy/stowage.example.yaml'), 'utf8');
let cluster = null;
let certificate = null;
let context = null;
const clock = skippingClock();

beforeAll(async () => {
  [cluster, certificate] = await Promise.all([startCluster({ builtins: true }), selfSignedCertificate('127.0.0.1')]);
  await cluster.kubectl('create', 'namespace', 'stowage-system');
  await cluster.kubectl('create', '-f', packageFile('deploy/chart/crds'));
  await eventually(() => cluster.kubectl('wait', 'crd', '--all', '--for=condition=Established'));
  context = { kube: cluster.kube, settings, clock };
});
afterAll(() => cluster?.stop());

const live = () => cluster.kube.get(configurations, { name });
const calledPaths = async () =>
  (await live()).webhooks.filter(({ rules }) => rules).map(({ clientConfig }) => new URL(clientConfig.url).pathname);

/** Its function refuses everything, so a request that is admitted has slipped past the webhook. */
const relayOptions = (port) => ({
  cluster: 'dev',
  host: '127.0.0.1',
  port,
  certificate,
  log: pino({ level: 'silent' }),
  invoke: async (_, { requests }) => ({
    responses: requests.map(({ uid }) => ({ uid, allowed: false, status: { code: 403, message: 'reviewed' } })),
  }),
});
const startBridge = (port) => startRelay({ ...relayOptions(port), checkCaller: checkCallers(cluster.kube, clock) });

/** Applies the chart's part of the configuration, as Helm does. */
function applyChart(port, annotations = undefined, authorities = certificate.cert) {
  const webhooks = webhook.hooks({ url: `https://127.0.0.1:${port}/quota`, caBundle: btoa(authorities) }, settings);
  return cluster.kube.apply(configurations, { metadata: { name, annotations }, webhooks });
}

/** Creates claims without a pause. Returns a function that stops, and returns the distinct answers. */
function streamClaims(namespace) {
  const answers = new Set();
  let streaming = true;
  const stream = async () => {
    while (streaming) {
      const refusal = await newClaim(cluster, namespace).catch((error) => error);
      answers.add(refusal.message?.replace(/.* denied the request: /, '') ?? 'admitted');
    }
  };
  const streams = Promise.all([stream(), stream()]);
  return async () => {
    streaming = false;
    await streams;
    return [...answers];
  };
}

describe("a change of the chart's address", () => {
  it('is followed by every hook, with each claim reviewed, and no path without a secret served', async () => {
    const namespace = await cluster.namespace({ 'stowage.dev/quota': 'on' });
    await storeQuota(cluster.kube, resourceQuotas, {
      metadata: { namespace, name: 'claims' },
      spec: { hard: { persistentvolumeclaims: '1000' } },
    });
    const bridges = await Promise.all([startBridge(0), startBridge(0)]);
    onTestFinished(async () => {
      await cluster.kube.delete(configurations, await live());
      await Promise.all(bridges.map((bridge) => bridge.stop()));
    });
    await applyChart(bridges[0].port);
    await confirmWebhook(context);

    const stop = streamClaims(namespace);
    await applyChart(bridges[1].port);
    await confirmWebhook(context);
    expect(await stop()).toEqual(['reviewed']);
    const ports = (await live()).webhooks.map(({ clientConfig }) => Number(new URL(clientConfig.url).port));
    expect(new Set(ports)).toEqual(new Set([bridges[1].port]));
    for (const path of await calledPaths()) expect(path).toMatch(/^\/quota\/[0-9a-f]{32}$/);
    expect(await checkCallers(cluster.kube, clock)(webhook, '/quota')).toBe(false);
  });
});

describe("the relay's secret", () => {
  it('is replaced without a failed call, and one that an outage has shown stops working', async () => {
    const namespace = await cluster.namespace({ 'stowage.dev/quota': 'on' });
    await createQuota(cluster, namespace, { persistentvolumeclaims: '1000' });
    let bridge = await startBridge(0);
    onTestFinished(async () => {
      await cluster.kube.delete(configurations, await live());
      await bridge.stop();
    });
    await applyChart(bridge.port);
    await confirmWebhook(context);
    await confirmWebhook(context);
    const [shown] = await calledPaths();
    const mayCall = checkCallers(cluster.kube, clock);
    expect(await mayCall(webhook, shown)).toBe(true);

    await bridge.stop();
    await expect(newClaim(cluster, namespace)).rejects.toThrow('/quota/[redacted]');
    const path = resourcePath(claims, { namespace });
    const body = claimManifest('', { metadata: { namespace, name: 'claim' } });
    expect((await cluster.connection.transport({ method: 'POST', path, body })).body).toContain(shown);

    bridge = await startBridge(bridge.port);
    const stop = streamClaims(namespace);
    clock.skip(MINUTE);
    await syncWebhook(context);
    await sleep(200);
    expect(await stop()).toEqual(['reviewed']);
    expect(await mayCall(webhook, shown)).toBe(true);
    clock.skip(MINUTE);
    expect(await mayCall(webhook, shown)).toBe(false);
  });
});

describe('behind a load balancer', () => {
  it('is not called loaded while one of two API servers lets the probe through', async () => {
    const [bridge, proxy] = await Promise.all([startBridge(0), startProxy(cluster)]);
    const connection = new Connection(credentialsOf(loadKubeconfig({ file: proxy.kubeconfig })));
    onTestFinished(async () => {
      await cluster.kube.delete(configurations, await live());
      connection.close();
      await Promise.all([bridge.stop(), proxy.stop()]);
    });
    await applyChart(bridge.port);
    let probesUntilLoaded = 20;
    proxy.balanceWithSecond(({ path }) => path.endsWith('/events') && probesUntilLoaded-- > 0);

    await confirmWebhook({ ...context, kube: new Kube(connection.transport) });
    expect(probesUntilLoaded).toBeLessThan(0);
  });
});

describe.runIf(haveTools)("under the chart's defaults", () => {
  it("leaves a ResourceQuota's Secrets to Kubernetes", async () => {
    const { annotations } = (await render(EXAMPLE)).find(configurations.kind, name).metadata;
    const namespace = await cluster.namespace({ 'stowage.dev/quota': 'on' });
    await createQuota(cluster, namespace, { secrets: '1', persistentvolumeclaims: '10' });
    const bridge = await startBridge(0);
    onTestFinished(async () => {
      await cluster.kube.delete(configurations, await live());
      await bridge.stop();
    });
    await applyChart(bridge.port, annotations);
    await confirmWebhook(context);
    const newSecret = () => cluster.kube.create(secrets, { metadata: { namespace, name: unique('secret') } });
    await expect(newClaim(cluster, namespace)).rejects.toThrow('reviewed');
    await newSecret();
    await expect(newSecret()).rejects.toThrow(/^secrets .* exceeded quota/);
  });

  it("gives admission's reads a priority level that no user's requests share", async () => {
    const chart = await render(EXAMPLE);
    const [level] = await Promise.all(
      ['PriorityLevelConfiguration', 'FlowSchema'].map((kind) => {
        const manifest = chart.find(kind, 'stowage-admission');
        return cluster.kube.create(resource(manifest.apiVersion, kind, `${kind.toLowerCase()}s`), manifest);
      }),
    );
    const usesLevel = async (...identity) => {
      const read = cluster.kubectl('get', '--raw', '/api/v1/namespaces/default/resourcequotas', '-v=8', ...identity);
      const { stderr } = await read.catch((error) => error);
      return /X-Kubernetes-Pf-Prioritylevel-Uid: (\S+)/i.exec(stderr)[1] === level.metadata.uid;
    };
    await eventually(async () => expect(await usesLevel('--as=role', '--as-group=stowage:quota-admission')).toBe(true));
    expect(await usesLevel('--as=system:serviceaccount:stowage-system:stowage-quota-admission')).toBe(true);
    expect(await usesLevel('--as=tenant')).toBe(false);
  });
});

describe('1,100 SharedQuotas', () => {
  it('are all enforced, though no two selectors share a label', async () => {
    const bridge = await startBridge(0);
    onTestFinished(async () => {
      await cluster.kube.delete(configurations, await live());
      await bridge.stop();
    });
    const create = (index) =>
      cluster.kube.create(sharedQuotas, {
        metadata: { name: `team-${index}` },
        spec: { namespaceSelector: { matchLabels: { [`team-${index}`]: 'yes' } }, hard: { 'requests.storage': '1Ti' } },
      });
    expect(await burst(1100, 20, create)).toEqual({ 201: 1100 });
    // Each hook carries the authorities, of which a rotation leaves more than one.
    await applyChart(bridge.port, undefined, `${certificate.cert}\n`.repeat(2));
    await confirmWebhook(context);
    for (const index of [0, 550, 1099]) {
      const namespace = await cluster.namespace({ [`team-${index}`]: 'yes' });
      await expect(newClaim(cluster, namespace)).rejects.toThrow('reviewed');
    }
    await newClaim(cluster, 'kube-system');
  });
});

import type { Server } from 'node:http';
import { type AddressInfo, isIPv6 } from 'node:net';
import { startForwarder } from '../bridge/forwarder/forwarder.ts';
import { scraper, sourcesOf } from '../bridge/health/scraper.ts';
import { BridgeMetrics } from '../bridge/metrics.ts';
import { startStatusServer } from '../bridge/status-server.ts';
import { checkCallers } from '../bridge/webhook/callers.ts';
import { type Relay, type RelayOptions, startRelay } from '../bridge/webhook/relay.ts';
import { WEBHOOKS } from '../functions/index.ts';
import { SECOND, systemClock } from '../lib/clock.ts';
import type { ClusterSettings } from '../lib/config/schema.ts';
import { errorMessage, InputError } from '../lib/errors.ts';
import { clientPorts } from '../lib/hosts/lambda/client-ports.ts';
import { clusterCredentials } from '../lib/kube/access.ts';
import type { Kube } from '../lib/kube/client.ts';
import { createLogger } from '../lib/log.ts';
import { requiredEnv } from '../lib/required-env.ts';
import { type AdmissionResult, configurationName, type Webhook } from '../lib/runtime/webhook.ts';
import { until } from '../lib/until.ts';
import type { LocalCloud } from './aws/cloud.ts';
import { selfSignedCertificate } from './certificate.ts';

interface LocalBridgeOptions {
  cluster: string;
  settings: ClusterSettings;
  /** With an administrator's rights, to register the webhooks. */
  admin: Kube;
  cloud: LocalCloud;
  webhookHost: string;
  /** Zero for a free one. */
  metricsPort: number;
}

interface LocalBridge {
  metricsUrl: string;
  stop(): Promise<unknown>;
}

function serveMetrics(port: number, scrape: () => Promise<string>): Promise<Server> {
  return startStatusServer({ host: '127.0.0.1', port }, scrape, () => undefined).catch((error: unknown) => {
    throw new InputError(`cannot serve the metrics: ${errorMessage(error)}. Give another --metrics-port, or none`);
  });
}

/** A name such as host.docker.internal is no address of this machine, but leads to its loopback. */
function listenOn(host: string, options: Omit<RelayOptions, 'host'>): Promise<Relay> {
  return startRelay({ ...options, host }).catch((error: NodeJS.ErrnoException) => {
    if (error.syscall !== 'getaddrinfo' && error.code !== 'EADDRNOTAVAIL') throw error;
    options.log.warn(`${host} is no address of this machine: the webhooks listen on 127.0.0.1`);
    return startRelay({ ...options, host: '127.0.0.1' });
  });
}

/** Runs the bridge for one cluster. Resolves once the watches run and the webhooks are in effect. */
export async function startLocalBridge(options: LocalBridgeOptions): Promise<LocalBridge> {
  const { cluster, settings, admin, cloud, webhookHost } = options;
  const log = createLogger('bridge').child({ cluster });
  const ports = clientPorts('bridge', {
    table: requiredEnv('STOWAGE_TABLE'),
    queuePrefix: requiredEnv('STOWAGE_QUEUE_PREFIX'),
  });
  const metrics = new BridgeMetrics();
  const sources = sourcesOf(ports, cluster, settings);
  const status = await serveMetrics(
    options.metricsPort,
    scraper(metrics.registry, { sources, clock: systemClock, log }),
  );
  const certificate = await selfSignedCertificate(webhookHost);
  metrics.certificate(certificate.cert);
  const answered = new Set<string>();
  const relay = await listenOn(webhookHost, {
    cluster,
    port: 0,
    certificate,
    log,
    invoke: metrics.invoke((name, event) => cloud.invoke(name, event) as Promise<AdmissionResult>),
    checkCaller: checkCallers(admin, systemClock),
    onAnswer(webhook, request, response) {
      answered.add(webhook.name);
      metrics.answered(webhook, request, response);
    },
  });

  const register = async (webhook: Webhook): Promise<void> => {
    const metadata = { name: configurationName(webhook) };
    if (!webhook.enabled(settings)) {
      const stale = await admin.get(webhook.resource, metadata);
      return stale && admin.delete(webhook.resource, stale);
    }
    const url = `https://${isIPv6(webhookHost) ? `[${webhookHost}]` : webhookHost}:${relay.port}/${webhook.name}`;
    const webhooks = webhook.hooks({ url, caBundle: btoa(certificate.cert) }, settings);
    await admin.apply(webhook.resource, { metadata, webhooks });
    await webhook.complete?.(admin, settings);
    const inEffect = async (): Promise<boolean> => {
      await webhook.probe(admin).catch(() => {});
      return answered.has(webhook.name);
    };
    await until(`the API server to call ${url} (see --webhook-host)`, inEffect, 45 * SECOND);
  };
  await Promise.all(WEBHOOKS.map(register));

  const forwarder = startForwarder({
    cluster,
    settings,
    log,
    connection: metrics.connection(await clusterCredentials(settings, 'bridge')),
    queues: metrics.queues(ports.queues),
  });
  metrics.forwarder(forwarder);
  await forwarder.ready;
  return {
    metricsUrl: `http://127.0.0.1:${(status.address() as AddressInfo).port}/metrics`,
    stop() {
      status.close().closeAllConnections();
      return Promise.all([forwarder.stop(), relay.stop()]);
    },
  };
}

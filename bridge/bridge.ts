import type { AddressInfo } from 'node:net';
import { SETTINGS_SCHEMA } from '../functions/index.ts';
import { MINUTE, SECOND, systemClock } from '../lib/clock.ts';
import { loadConfig } from '../lib/config/load.ts';
import { errorFields, InputError } from '../lib/errors.ts';
import type { BridgePorts } from '../lib/hosts/ports.ts';
import { Kube } from '../lib/kube/client.ts';
import { credentialsOf, loadKubeconfig } from '../lib/kube/kubeconfig.ts';
import { Connection } from '../lib/kube/transport.ts';
import type { Logger } from '../lib/log.ts';
import type { TlsFiles } from '../lib/tls-files.ts';
import { followCertificate } from './certificates.ts';
import { startForwarder } from './forwarder/forwarder.ts';
import { scraper, sourcesOf } from './health/scraper.ts';
import { certificateReader } from './issued-certificate.ts';
import { BridgeMetrics } from './metrics.ts';
import { startStatusServer } from './status-server.ts';
import { checkCallers } from './webhook/callers.ts';
import { startRelay } from './webhook/relay.ts';

export interface BridgeOptions {
  cluster: string;
  config: string;
  /** In place of the pod's service account. */
  kubeconfig?: string;
  /** Without it, the bridge issues its own certificate. */
  tlsDir?: string;
  host: string;
  port: number;
  statusPort: number;
  /** Seconds. */
  shutdownDelay: number;
  log: Logger;
}

export interface Bridge {
  port: number;
  statusPort: number;
  /** `hurry` cuts the shutdown delay short. */
  stop(hurry: AbortSignal): Promise<void>;
}

/** Reports at once and then every minute. A bridge that runs but cannot do its work reports no heartbeat. */
async function sendHeartbeats(
  report: BridgePorts['heartbeat'],
  metrics: BridgeMetrics,
  log: Logger,
  signal: AbortSignal,
): Promise<void> {
  for (let reported = 0; !signal.aborted; await systemClock.sleep(MINUTE, signal)) {
    const errors = metrics.admissionErrors;
    try {
      await report({ BridgeHeartbeats: Number(!metrics.failing), AdmissionErrors: errors - reported });
      reported = errors;
    } catch (error) {
      metrics.failed('cloudwatch');
      log.warn(errorFields(error), 'could not send the heartbeat');
    }
  }
}

/** Runs the bridge in a cluster. Replicas do not coordinate, since a request that is sent twice is harmless. */
export async function startBridge(
  options: BridgeOptions,
  openPorts: (cluster: string) => BridgePorts,
): Promise<Bridge> {
  const { cluster, host, port } = options;
  const log = options.log.child({ cluster });
  const settings = loadConfig(options.config, SETTINGS_SCHEMA).clusters.get(cluster);
  if (!settings) throw new InputError(`${options.config}: no cluster "${cluster}" is configured`);
  const ports = openPorts(cluster);
  const credentials = credentialsOf(loadKubeconfig(options.kubeconfig ? { file: options.kubeconfig } : undefined));
  const readCertificate = certificateReader(options.tlsDir, credentials, settings);
  const certificate = await readCertificate();

  const metrics = new BridgeMetrics();
  const invoke = metrics.invoke(ports.invoke);
  // A connection of its own keeps this read from waiting behind the watches' lists.
  const checkCaller = checkCallers(new Kube(new Connection(credentials).transport), systemClock);
  const relay = await startRelay({
    cluster,
    host,
    port,
    certificate,
    invoke,
    checkCaller,
    onAnswer: metrics.answered,
    log,
  });
  metrics.certificate(certificate.cert);
  const rotate = (files: TlsFiles): void => {
    relay.rotate(files);
    metrics.certificate(files.cert);
  };
  const stopFollowing = followCertificate(certificate, readCertificate, rotate, log);

  const connection = metrics.connection(credentials);
  const forwarder = startForwarder({ cluster, settings, connection, queues: metrics.queues(ports.queues), log });
  metrics.forwarder(forwarder);
  const sources = sourcesOf(ports, cluster, settings);
  const scrape = scraper(metrics.registry, { sources, clock: systemClock, log });

  const stopping = new AbortController();
  let listed = false;
  void forwarder.ready.then(() => {
    listed = true;
    log.info('watching');
    return sendHeartbeats(ports.heartbeat, metrics, log, stopping.signal);
  });
  // A failure of the host's services does not make the pod unready. Every replica would leave the Service, and the API
  // server would get no error message that says why.
  const status = await startStatusServer({ host, port: options.statusPort }, scrape, () => {
    if (stopping.signal.aborted) return 'stopping';
    return listed ? undefined : 'the cluster has not been listed yet';
  });

  return {
    port: relay.port,
    statusPort: (status.address() as AddressInfo).port,
    async stop(hurry) {
      stopping.abort();
      relay.drain();
      // The API server goes on calling until it hears that this pod has left the Service.
      await systemClock.sleep(options.shutdownDelay * SECOND, hurry);
      stopFollowing();
      await Promise.all([relay.stop(), forwarder.stop()]);
      status.close();
    },
  };
}

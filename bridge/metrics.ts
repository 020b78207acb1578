import { X509Certificate } from 'node:crypto';
import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from 'prom-client';
import { CONTROLLERS, WEBHOOKS } from '../functions/index.ts';
import { MINUTE, SECOND } from '../lib/clock.ts';
import { resourcePath } from '../lib/kube/resources.ts';
import { Connection, type Credentials, type KubeRequest } from '../lib/kube/transport.ts';
import type { Queues } from '../lib/runtime/ports.ts';
import {
  type AdmissionRequest,
  type AdmissionResponse,
  admissionFunction,
  type Webhook,
} from '../lib/runtime/webhook.ts';
import type { Forwarder } from './forwarder/forwarder.ts';
import type { RelayOptions } from './webhook/relay.ts';

/** A failed call is retried within this time. If no retry has failed since, the watch has been stopped. */
const RETRIED_WITHIN = MINUTE;

/** Only these watches can stop the heartbeat: a tenant can name a dynamic kind that the bridge may not watch. */
const OWN_WATCHES = new Set(
  CONTROLLERS.flatMap(({ watches }) => watches.map(({ resource }) => resourcePath(resource))),
);

/** A watch that has expired, or a kind that the cluster does not serve, is no fault. */
const isFault = (status = 0): boolean => status >= 400 && status !== 404 && status !== 410;

function resultOf({ allowed, status }: AdmissionResponse): 'allowed' | 'refused' | 'error' {
  if (allowed) return 'allowed';
  return (status?.code ?? 0) >= 500 ? 'error' : 'refused';
}

/** Instruments the bridge's calls to the API server, the queues and admission, for Prometheus and the heartbeat. */
export class BridgeMetrics {
  readonly registry = new Registry();
  /** When each watch or queue whose last call failed did so. */
  readonly #failedAt = new Map<string, number>();
  /** Since the bridge started. */
  admissionErrors = 0;

  readonly #requests = this.#counter('hints_total', 'Requests that SQS accepted', 'concern');
  readonly #failures = this.#counter('failures_total', 'Failed calls to kubernetes, sqs, lambda or cloudwatch', 'peer');
  readonly #reviews = this.#counter('reviews_total', 'Admission reviews that went to a function', 'function', 'result');
  readonly #invocations = new Histogram({
    ...this.#named('invocation_seconds', 'How long an admission function took, as seen from the bridge'),
    labelNames: ['function'],
  });
  readonly #expiry = new Gauge(this.#named('certificate_expiry_timestamp_seconds', 'When the certificate ends'));

  constructor() {
    collectDefaultMetrics({ register: this.registry });
    // Prometheus sees no increase in a series that begins above zero.
    for (const name of WEBHOOKS.map(admissionFunction)) {
      for (const result of ['allowed', 'refused', 'error']) this.#reviews.inc({ function: name, result }, 0);
    }
    for (const peer of ['kubernetes', 'sqs', 'lambda', 'cloudwatch']) this.#failures.inc({ peer }, 0);
    for (const { name } of CONTROLLERS) this.#requests.inc({ concern: name }, 0);
  }

  get failing(): boolean {
    return this.#failedAt.values().some((time) => Date.now() - time < RETRIED_WITHIN);
  }

  forwarder({ backlog }: Pick<Forwarder, 'backlog'>): void {
    this.#gauge('backlog', 'Requests that wait to be sent', backlog);
    this.#gauge('failing', 'Whether a watch or a queue is failing', () => Number(this.failing));
  }

  certificate(cert: string): void {
    this.#expiry.set(new X509Certificate(cert).validToDate.getTime() / SECOND);
  }

  failed(peer: 'kubernetes' | 'sqs' | 'lambda' | 'cloudwatch'): void {
    this.#failures.inc({ peer });
  }

  connection(credentials: Credentials): Connection {
    const inner = new Connection(credentials);
    const resourceOf = ({ path }: KubeRequest): string => path.replace(/\?.*/, '');
    return Object.assign(new Connection(credentials), {
      transport: (request: KubeRequest) =>
        this.#track('kubernetes', resourceOf(request), inner.transport(request), ({ status }) => isFault(status)),
      stream: (request: KubeRequest, signal: AbortSignal) =>
        this.#track('kubernetes', resourceOf(request), inner.stream(request, signal), ({ statusCode }) =>
          isFault(statusCode),
        ),
    });
  }

  queues(queues: Queues): Queues {
    return {
      send: async (controller, messages) => {
        await this.#track('sqs', controller, queues.send(controller, messages));
        this.#requests.inc({ concern: controller }, messages.length);
      },
    };
  }

  readonly answered = (webhook: Webhook, { dryRun }: AdmissionRequest, response: AdmissionResponse): void => {
    const result = resultOf(response);
    // A denied dry run is not counted as a refusal, because Stowage's own probes of its webhook are such dry runs.
    if (result === 'error' || !dryRun) this.#countReviews(admissionFunction(webhook), result);
  };

  invoke(invoke: RelayOptions['invoke']): RelayOptions['invoke'] {
    return async (name, event) => {
      const stopTimer = this.#invocations.startTimer({ function: name });
      try {
        return await invoke(name, event);
      } catch (error) {
        this.failed('lambda');
        this.#countReviews(name, 'error', event.requests.length);
        throw error;
      } finally {
        stopTimer();
      }
    };
  }

  #countReviews(name: string, result: string, reviews = 1): void {
    this.#reviews.inc({ function: name, result }, reviews);
    if (result === 'error') this.admissionErrors += reviews;
  }

  #counter(name: string, help: string, ...labelNames: string[]): Counter {
    return new Counter({ ...this.#named(name, help), labelNames });
  }

  #gauge(name: string, help: string, read: () => number): void {
    const gauge: Gauge = new Gauge({ ...this.#named(name, help), collect: () => gauge.set(read()) });
  }

  #named(name: string, help: string): { name: string; help: string; registers: Registry[] } {
    return { name: `stowage_bridge_${name}`, help, registers: [this.registry] };
  }

  async #track<T>(
    peer: 'kubernetes' | 'sqs',
    what: string,
    call: Promise<T>,
    isBad: (result: T) => boolean = () => false,
  ): Promise<T> {
    if (await call.then(isBad, () => true)) {
      if (peer === 'sqs' || OWN_WATCHES.has(what)) this.#failedAt.set(what, Date.now());
      this.failed(peer);
    } else this.#failedAt.delete(what);
    return call;
  }
}

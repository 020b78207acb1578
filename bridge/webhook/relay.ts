import { once } from 'node:events';
import { createSecureServer, type Http2ServerRequest, type Http2ServerResponse } from 'node:http2';
import type { AddressInfo } from 'node:net';
import * as z from 'zod';
import { WEBHOOKS } from '../../functions/index.ts';
import { SECOND, systemClock } from '../../lib/clock.ts';
import { digest } from '../../lib/digest.ts';
import { errorFields, errorMessage, InputError } from '../../lib/errors.ts';
import type { BridgePorts } from '../../lib/hosts/ports.ts';
import type { Logger } from '../../lib/log.ts';
import {
  ADMISSION_FORMAT,
  type AdmissionEvent,
  type AdmissionRequest,
  type AdmissionResponse,
  admissionFunction,
  unavailable,
  type Webhook,
} from '../../lib/runtime/webhook.ts';
import { within } from '../../lib/timeouts.ts';
import type { TlsFiles } from '../../lib/tls-files.ts';
import { validateJson } from '../../lib/validate.ts';
import { Batcher, type Waiting } from './batcher.ts';
import type { CallerCheck } from './callers.ts';

export interface RelayOptions {
  cluster: string;
  host: string;
  port: number;
  certificate: TlsFiles;
  invoke: BridgePorts['invoke'];
  /** Guards the webhooks whose path holds a secret. Without it, anyone may call `/<name>`. */
  checkCaller?: CallerCheck;
  /** Called with each answer of a webhook or its function. */
  onAnswer?(webhook: Webhook, request: AdmissionRequest, response: AdmissionResponse): void;
  log: Logger;
}

export interface Relay {
  port: number;
  rotate(certificate: TlsFiles): void;
  /** Goes on serving, but closes each connection after its next answer. */
  drain(): void;
  /** Answers the reviews under way, then closes. */
  stop(): Promise<void>;
}

/** The API server takes 3 MiB, a review holds two objects, and Go's JSON spends six bytes on a character like `<`. */
const MAX_REVIEW_MIB = 40;

/** The API server waits ten seconds. A refusal that gives the reason is better than its timeout. */
const ANSWER_WITHIN = 9 * SECOND;
const INVOCATION_ALLOWANCE = SECOND / 2;

const reviewSchema = z.object({
  request: z.looseObject({
    uid: z.string(),
    operation: z.string(),
    kind: z.looseObject({ kind: z.string() }),
    resource: z.looseObject({ resource: z.string() }),
    namespace: z.string().max(63).optional(),
  }),
});

async function readReview(request: Http2ServerRequest): Promise<AdmissionRequest> {
  const chunks: Buffer[] = [];
  let length = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false })) {
    length += chunk.length;
    if (length > MAX_REVIEW_MIB * 2 ** 20) throw new InputError(`AdmissionReview: larger than ${MAX_REVIEW_MIB} MiB`);
    chunks.push(chunk);
  }
  const review = validateJson(reviewSchema, Buffer.concat(chunks).toString(), 'AdmissionReview');
  return review.request as unknown as AdmissionRequest;
}

const byDeadline = <T>(work: Promise<T>, deadline: number): Promise<T> =>
  within(systemClock, deadline - Date.now(), 'no answer in time', work);

type Answerer = (request: AdmissionRequest, deadline: number) => Promise<AdmissionResponse>;

/** Returns what answers one webhook's reviews: the webhook itself if it needs no state, or else its function, in batches. */
function answerer(webhook: Webhook, options: RelayOptions): Answerer {
  const { answer } = webhook;
  if (answer) {
    return async (request) => {
      const response = answer(request);
      options.onAnswer?.(webhook, request, response);
      return response;
    };
  }
  const name = admissionFunction(webhook);
  const send = async (batch: Waiting[]): Promise<AdmissionResponse[]> => {
    const requests = batch.map(({ request }) => request);
    const deadline = Math.min(...batch.map((waiting) => waiting.deadline));
    const timeLeft = Math.max(0, deadline - Date.now());
    const event: AdmissionEvent = { v: ADMISSION_FORMAT, cluster: options.cluster, requests, timeLeft };
    const { responses } = await byDeadline(options.invoke(name, event), deadline + INVOCATION_ALLOWANCE);
    if (!requests.every(({ uid }, index) => responses?.[index]?.uid === uid))
      throw new Error('its answer is incomplete');
    for (const [index, request] of requests.entries())
      options.onAnswer?.(webhook, request, responses[index] as AdmissionResponse);
    return responses;
  };
  const batcher = new Batcher(send);
  const inFlight = new Map<string, Promise<AdmissionResponse>>();

  /**
   * The API server calls every hook that matches a create. Calls with the same content, the object's UID included, are
   * about one write, so they share one answer.
   */
  const ask: Answerer = async (request, deadline) => {
    const { uid, ...content } = request;
    const write = request.operation === 'CREATE' && request.object?.metadata?.uid ? digest(content) : uid;
    let answer = inFlight.get(write);
    if (!answer) {
      const bytes = Buffer.byteLength(JSON.stringify(request));
      const waiting = { request, bytes, deadline: deadline - INVOCATION_ALLOWANCE };
      answer = batcher.ask(request.namespace ?? '', waiting).finally(() => inFlight.delete(write));
      inFlight.set(write, answer);
    }
    return { ...(await answer), uid };
  };

  return (request, deadline) => {
    const { uid } = request;
    return ask(webhook.trim?.(request) ?? request, deadline).catch((cause: unknown) => {
      const message = `the function ${name} failed: ${errorMessage(cause)}`;
      if (!webhook.failsClosed) throw new Error(message, { cause });
      options.log.warn({ webhook: webhook.name, error: message }, 'refused a review');
      return unavailable(uid, message);
    });
  };
}

/** Serves the webhooks to the API server, and has functions answer them. */
export async function startRelay(options: RelayOptions): Promise<Relay> {
  const routes = new Map(WEBHOOKS.map((webhook) => [webhook.name, { webhook, answer: answerer(webhook, options) }]));
  const mayCall: CallerCheck = async (webhook, path) =>
    webhook.servedPaths && options.checkCaller ? options.checkCaller(webhook, path) : path === `/${webhook.name}`;

  // The API server calls a Service over HTTP/1.1, and reuses a connection until an answer tells it not to. Its review
  // fails if the relay closes that connection, or the kubelet kills the pod, at that moment.
  let draining = false;
  const lastIfDraining = (request: Http2ServerRequest): Record<string, string> =>
    draining && request.httpVersionMajor === 1 ? { connection: 'close' } : {};

  // The path may hold a secret, so it is neither logged nor quoted.
  const serve = async (request: Http2ServerRequest, reply: Http2ServerResponse): Promise<void> => {
    const path = request.url.split('?')[0] ?? '';
    const route = routes.get(path.split('/')[1] ?? '');
    if (!route) return void reply.writeHead(404).end('no such webhook\n');
    const { webhook, answer } = route;
    const send = (status: number, body: string, headers = {}): void =>
      void reply.writeHead(status, { ...headers, ...lastIfDraining(request) }).end(body);
    try {
      const deadline = Date.now() + ANSWER_WITHIN;
      if (!(await byDeadline(mayCall(webhook, path), deadline))) {
        options.log.warn({ webhook: webhook.name, peer: request.socket.remoteAddress }, 'turned a caller away');
        return send(403, "the webhook's configuration does not name this path\n");
      }
      const response = await answer(await readReview(request), deadline);
      const review = { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response };
      send(200, JSON.stringify(review), { 'content-type': 'application/json' });
    } catch (error) {
      options.log.warn({ webhook: webhook.name, ...errorFields(error) }, 'could not answer a review');
      send(error instanceof InputError ? 400 : 502, `${errorMessage(error)}\n`);
    } finally {
      request.resume();
    }
  };

  const server = createSecureServer({ ...options.certificate, allowHTTP1: true }, serve);
  const sessions = new Set<{ close(): void }>();
  server.on('session', (session) => {
    sessions.add(session);
    session.once('close', () => sessions.delete(session));
  });
  await once(server.listen(options.port, options.host), 'listening');

  return {
    port: (server.address() as AddressInfo).port,
    rotate: (certificate) => server.setSecureContext(certificate),
    drain() {
      draining = true;
    },
    async stop() {
      draining = true;
      const closed = new Promise((resolve) => server.close(resolve));
      for (const session of sessions) session.close();
      await closed;
    },
  };
}

import { once } from 'node:events';
import { createSecureServer, type Http2ServerRequest, type Http2ServerResponse } from 'node:http2';
import type { AddressInfo } from 'node:net';
import * as z from 'zod';
import {
  ADMISSION_FORMAT,
  type AdmissionEvent,
  type AdmissionRequest,
  type AdmissionResponse,
  type AdmissionResult,
  unavailable,
  type Webhook,
} from '../lib/admission.ts';
import { SECOND } from '../lib/clock.ts';
import { errorMessage, InputError } from '../lib/errors.ts';
import type { Logger } from '../lib/log.ts';
import { validate } from '../lib/validate.ts';
import { Batcher, type Waiting } from './batcher.ts';
import { WEBHOOKS } from './webhooks.ts';

export interface Certificate {
  cert: string;
  key: string;
}

export interface RelayOptions {
  cluster: string;
  host: string;
  port: number;
  certificate: Certificate;
  /** Invokes the function that `serverless.yml` lists under this name. */
  invoke(functionName: string, event: AdmissionEvent): Promise<AdmissionResult>;
  /** Told of every answer that a function gave. */
  onAnswer?(webhook: string, response: AdmissionResponse): void;
  log: Logger;
}

export interface Relay {
  port: number;
  rotate(certificate: Certificate): void;
  /** Answers the reviews under way, then closes. */
  stop(): Promise<void>;
}

/** Lambda takes 6 MB. etcd stores at most 1.5 MiB per object, and a review holds two. */
const MAX_REVIEW_BYTES = 4 * 1024 * 1024;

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

async function readReview(request: Http2ServerRequest): Promise<Omit<Waiting, 'deadline'>> {
  const chunks: Buffer[] = [];
  let length = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false })) {
    length += chunk.length;
    if (length > MAX_REVIEW_BYTES) throw new InputError('AdmissionReview: larger than 4 MiB');
    chunks.push(chunk);
  }
  let json: unknown;
  try {
    json = JSON.parse(Buffer.concat(chunks).toString());
  } catch {
    throw new InputError('AdmissionReview: not JSON');
  }
  return {
    request: validate(reviewSchema, json, 'AdmissionReview').request as unknown as AdmissionRequest,
    bytes: length,
  };
}

function byDeadline<T>(work: Promise<T>, deadline: number): Promise<T> {
  const late = Promise.withResolvers<never>();
  const timer = setTimeout(() => late.reject(new Error('no answer in time')), deadline - Date.now());
  return Promise.race([work, late.promise]).finally(() => clearTimeout(timer));
}

/** How one webhook's reviews get their answers. */
function answerer(webhook: Webhook, options: RelayOptions): (waiting: Waiting) => Promise<AdmissionResponse> {
  const name = `${webhook.name}-admission`;
  const send = async (batch: Waiting[]): Promise<AdmissionResponse[]> => {
    const requests = batch.map(({ request }) => request);
    const deadline = Math.min(...batch.map((waiting) => waiting.deadline));
    const timeLeft = Math.max(0, deadline - Date.now() - INVOCATION_ALLOWANCE);
    const event: AdmissionEvent = { v: ADMISSION_FORMAT, cluster: options.cluster, requests, timeLeft };
    const { responses } = await byDeadline(options.invoke(name, event), deadline);
    if (!requests.every(({ uid }, index) => responses?.[index]?.uid === uid))
      throw new Error('its answer is incomplete');
    for (const response of responses) options.onAnswer?.(webhook.name, response);
    return responses;
  };
  const batcher = new Batcher(send);

  return async (waiting) => {
    const request = webhook.trim?.(waiting.request) ?? waiting.request;
    try {
      return await batcher.ask(webhook.batched ? (request.namespace ?? '') : request.uid, { ...waiting, request });
    } catch (cause) {
      const message = `the function ${name} failed: ${errorMessage(cause)}`;
      if (!webhook.failsClosed) throw new Error(message, { cause });
      options.log.warn({ webhook: webhook.name, error: message }, 'refused a review');
      return unavailable(request.uid, message);
    }
  };
}

/** Serves the webhooks to the API server, and has functions answer them. */
export async function startRelay(options: RelayOptions): Promise<Relay> {
  const routes = new Map(WEBHOOKS.map((webhook) => [`/${webhook.name}`, answerer(webhook, options)]));

  const serve = async (request: Http2ServerRequest, reply: Http2ServerResponse): Promise<void> => {
    const path = request.url.split('?')[0] ?? '';
    const answer = routes.get(path);
    if (!answer) return void reply.writeHead(404).end('no such webhook\n');
    try {
      const deadline = Date.now() + ANSWER_WITHIN;
      const response = await answer({ ...(await readReview(request)), deadline });
      const review = { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response };
      reply.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(review));
    } catch (error) {
      options.log.warn({ path, error: errorMessage(error) }, 'could not answer a review');
      reply.writeHead(error instanceof InputError ? 400 : 502).end(`${errorMessage(error)}\n`);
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
    async stop() {
      const closed = new Promise((resolve) => server.close(resolve));
      for (const session of sessions) session.close();
      await closed;
    },
  };
}

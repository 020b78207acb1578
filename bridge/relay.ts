import { once } from 'node:events';
import { createSecureServer, type Http2ServerRequest, type Http2ServerResponse } from 'node:http2';
import type { AddressInfo } from 'node:net';
import { z } from 'zod';
import {
  ADMISSION_FORMAT,
  type AdmissionEvent,
  type AdmissionRequest,
  type AdmissionResponse,
  type AdmissionResult,
  type Webhook,
} from '../lib/admission.ts';
import { validate } from '../lib/config/load.ts';
import { errorMessage, InputError } from '../lib/errors.ts';
import type { Logger } from '../lib/log.ts';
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

const reviewSchema = z.object({
  request: z.looseObject({ uid: z.string(), operation: z.string(), kind: z.looseObject({ kind: z.string() }) }),
});

async function readReview(request: Http2ServerRequest): Promise<AdmissionRequest> {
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
  return validate(reviewSchema, json, 'AdmissionReview').request as unknown as AdmissionRequest;
}

/** Serves the webhooks to the API server, and has functions answer them. */
export async function startRelay(options: RelayOptions): Promise<Relay> {
  const { cluster, invoke, log } = options;

  const ask = async ({ name }: Webhook, request: AdmissionRequest): Promise<AdmissionResponse> => {
    const { responses } = await invoke(`${name}-admission`, { v: ADMISSION_FORMAT, cluster, requests: [request] });
    if (!responses[0]) throw new Error(`${name}-admission gave no answer`);
    options.onAnswer?.(name, responses[0]);
    return responses[0];
  };

  const serve = async (request: Http2ServerRequest, reply: Http2ServerResponse): Promise<void> => {
    const webhook = WEBHOOKS.find(({ name }) => request.url.split('?')[0] === `/${name}`);
    if (!webhook) return void reply.writeHead(404).end('no such webhook\n');
    try {
      const response = await ask(webhook, await readReview(request));
      const review = { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response };
      reply.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(review));
    } catch (error) {
      log.warn({ webhook: webhook.name, error: errorMessage(error) }, 'could not answer a review');
      reply.writeHead(error instanceof InputError ? 400 : 502).end(`${errorMessage(error)}\n`);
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

import type { IncomingMessage } from 'node:http';
import { Agent, request as httpsRequest, type RequestOptions } from 'node:https';
import { text } from 'node:stream/consumers';
import { SECOND } from '../clock.ts';
import { errorMessage } from '../errors.ts';

export interface KubeRequest {
  method: 'GET' | 'POST' | 'PATCH' | 'DELETE';
  /** With its query. */
  path: string;
  body?: unknown;
  contentType?: string;
  accept?: string;
  /** Epoch milliseconds. Past it the request is not sent, or is given up. */
  deadline?: number;
}

/** One exchange with an API server. It rejects only when there is no answer, in which case a write may have landed. */
export type Transport = (request: KubeRequest) => Promise<{ status: number; body: string }>;

export interface Credentials {
  server: string;
  /** TLS material and headers. Asked for every request, so that a token can be refreshed. */
  options(): Promise<RequestOptions>;
}

// An `import` of node:http would load Node's whole fetch stack, a fifth of a cold start.
const { request: httpRequest } = process.getBuiltinModule('node:http');

const REQUEST_TIMEOUT = 30 * SECOND;

/** A kept-alive pool of connections to one API server. */
export class Connection {
  readonly #credentials: Credentials;
  readonly #agent = new Agent({ keepAlive: true, maxSockets: 32, keepAliveMsecs: 30 * SECOND });

  constructor(credentials: Credentials) {
    this.#credentials = credentials;
  }

  readonly transport: Transport = async (request) => {
    try {
      const timeout = Math.ceil(request.deadline === undefined ? REQUEST_TIMEOUT : request.deadline - Date.now());
      if (timeout <= 0) throw new Error('its deadline has passed');
      const response = await this.#open(request, AbortSignal.timeout(timeout), this.#agent);
      return { status: response.statusCode ?? 0, body: await text(response) };
    } catch (cause) {
      throw new Error(`${request.method} ${request.path} got no answer: ${errorMessage(cause)}`, { cause });
    }
  };

  /** A watch has a socket of its own, so that it never takes a place in the pool. */
  stream(request: KubeRequest, signal: AbortSignal): Promise<IncomingMessage> {
    return this.#open(request, signal, undefined);
  }

  close(): void {
    this.#agent.destroy();
  }

  async #open(request: KubeRequest, signal: AbortSignal, agent: Agent | undefined): Promise<IncomingMessage> {
    const options = await this.#credentials.options();
    const url = this.#credentials.server.replace(/\/$/, '') + request.path;
    const headers = {
      ...options.headers,
      'user-agent': 'stowage',
      accept: request.accept ?? 'application/json',
      'content-type': request.contentType ?? 'application/json',
    };
    const body = Buffer.from(JSON.stringify(request.body) ?? '');
    const settings = {
      ...options,
      method: request.method,
      signal,
      headers: { ...headers, 'content-length': body.length },
    };
    return new Promise((resolve, reject) => {
      const outgoing = url.startsWith('https:')
        ? httpsRequest(url, { agent, ...settings }, resolve)
        : httpRequest(url, settings, resolve);
      outgoing.on('error', (error: NodeJS.ErrnoException) => {
        // The server may have closed an idle connection while Lambda had the process frozen.
        const stale = outgoing.reusedSocket && error.code === 'ECONNRESET' && request.method === 'GET';
        if (stale) resolve(this.#open(request, signal, agent));
        else reject(error);
      });
      outgoing.end(body);
    });
  }
}

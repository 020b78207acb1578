import type { IncomingMessage } from 'node:http';
import { Agent, request as httpsRequest, type RequestOptions } from 'node:https';
import type { Duplex } from 'node:stream';
import { text } from 'node:stream/consumers';
import { MINUTE, SECOND, systemClock } from '../clock.ts';
import { errorMessage, InputError } from '../errors.ts';
import { abortable } from '../timeouts.ts';
import { NoAnswerError } from './errors.ts';
import { ServedVersion } from './served-version.ts';

export interface KubeRequest {
  method: 'GET' | 'POST' | 'PATCH' | 'DELETE';
  /** With its query. */
  path: string;
  body?: unknown;
  contentType?: string;
  accept?: string;
  /** Epoch milliseconds, by default the connection's timeout from now. Past it the request is not sent, or is given up. */
  deadline?: number;
  /** Gives the request up before its deadline. */
  signal?: AbortSignal;
  /** For a watch: the answer is read up to the first line for which this holds, and the watch is then closed. */
  isLastLine?(line: string): boolean;
}

/** One request to an API server. It rejects only when there is no answer, in which case a write may have landed. */
export type Transport = (request: KubeRequest) => Promise<{ status: number; body: string }>;

export interface Credentials {
  server: string;
  /** TLS material and headers. Asked for every request, so that a token can be refreshed. */
  options(): Promise<RequestOptions>;
  /** Logs in unless the last login holds, which may wait for a person. Returns a function that discards that login. */
  logIn?(): Promise<() => void>;
}

interface Answer {
  status: number;
  body: string;
  /** Milliseconds. */
  retryAfter: number | undefined;
}

interface SendOptions {
  signal: AbortSignal;
  /** Takes a new connection instead of one from the pool. */
  fresh?: boolean;
  /** Called when the connection has been silent for `STALL_TIMEOUT`. */
  onStall?(): void;
}

// An `import` of node:http would load Node's whole fetch stack, a fifth of a cold start.
const { request: httpRequest } = process.getBuiltinModule('node:http');

const REQUEST_TIMEOUT = 30 * SECOND;
/** The longest that a timer can wait. */
export const NO_TIMEOUT = 2 ** 31 - 1;
const MAX_RETRIES = 10;
/** Short enough for an admission review to have time for the second try. */
const STALL_TIMEOUT = 2 * SECOND;
/** NAT gateways and load balancers drop an idle connection silently, and a frozen Lambda sends no keep-alives. */
const MAX_IDLE = MINUTE;

const isReset = (error: unknown): boolean =>
  ['ECONNRESET', 'EPIPE'].includes((error as NodeJS.ErrnoException).code ?? '');

/** Returns the Retry-After header in milliseconds. Kubernetes gives it in seconds, never as a date. */
export function retryAfterOf({ headers }: IncomingMessage): number | undefined {
  const seconds = headers['retry-after'] ?? '';
  return /^\d+$/.test(seconds) ? Number(seconds) * SECOND : undefined;
}

/**
 * Returns how long to wait before retrying a request, or undefined if the answer is final. Unlike client-go, it does
 * not retry a write after a 5xx: the write may have been applied, and a 4xx for the retry would wrongly suggest that it
 * was not.
 */
function retryDelay({ method }: KubeRequest, { status, retryAfter }: Answer): number | undefined {
  return status === 429 || (status >= 500 && method === 'GET') ? retryAfter : undefined;
}

/** Returns whole lines only. Leaving the loop early closes the connection. */
async function readLines(response: IncomingMessage, isLastLine: (line: string) => boolean): Promise<string> {
  let [body, unfinished] = ['', ''];
  for await (const chunk of response.setEncoding('utf8')) {
    const lines = `${unfinished}${chunk}`.split('\n');
    unfinished = lines.pop() ?? '';
    for (const line of lines.filter(Boolean)) {
      body += `${line}\n`;
      if (isLastLine(line)) return body;
    }
  }
  return body;
}

/** A kept-alive pool of connections to one API server. */
export class Connection {
  readonly #credentials: Credentials;
  readonly #timeout: number;
  readonly #agent = new Agent({ keepAlive: true, maxSockets: 32, keepAliveMsecs: 30 * SECOND });
  readonly #served = new ServedVersion();
  readonly #idleSince = new WeakMap<Duplex, number>();

  constructor(credentials: Credentials, timeout = REQUEST_TIMEOUT) {
    this.#timeout = Math.min(timeout, NO_TIMEOUT);
    this.#credentials = credentials;
    this.#agent.on('free', (socket: Duplex) => this.#idleSince.set(socket, Date.now()));
  }

  readonly transport: Transport = (request) => this.#served.send(request, this.#send);

  readonly #send: Transport = async (request) => {
    try {
      const { status, body } = await this.#loggedIn(request, true);
      return { status, body };
    } catch (cause) {
      const sent = cause instanceof InputError ? '' : `${request.method} ${request.path} got no answer: `;
      throw new NoAnswerError(sent + errorMessage(cause), { cause });
    }
  };

  /** A watch has a socket of its own, so that it never takes a place in the pool. */
  stream(request: KubeRequest, signal: AbortSignal): Promise<IncomingMessage> {
    return this.#open(this.#served.route(request), { signal, fresh: true });
  }

  close(): void {
    this.#agent.destroy();
  }

  /**
   * The time that a login takes counts against an explicit deadline, but not against the default timeout. A request
   * that got a 401 had no effect, so it is sent once more after a new login.
   */
  async #loggedIn(request: KubeRequest, mayRepeat: boolean): Promise<Answer> {
    const { logIn } = this.#credentials;
    const limited = (deadline: number): AbortSignal => {
      const timeout = Math.ceil(deadline - Date.now());
      if (timeout <= 0) throw new Error('its deadline has passed');
      const timedOut = AbortSignal.timeout(timeout);
      return request.signal ? AbortSignal.any([request.signal, timedOut]) : timedOut;
    };
    const discard = logIn && (await abortable(logIn, request.deadline ? limited(request.deadline) : request.signal));
    const { deadline = Date.now() + this.#timeout } = request;
    const answer = await this.#withRetries(request, deadline, limited(deadline));
    if (answer.status !== 401 || !discard || !mayRepeat) return answer;
    discard();
    return this.#loggedIn(request, false);
  }

  /** Retries a request that got a Retry-After, and a read whose connection was reset. */
  async #withRetries(request: KubeRequest, deadline: number, signal: AbortSignal): Promise<Answer> {
    for (let retries = 0; ; retries++) {
      const mayRetry = (delay: number): boolean => retries < MAX_RETRIES && Date.now() + delay < deadline;
      const delayAfterReset = Math.min(retries, 1) * SECOND;
      const sent = request.method === 'GET' ? this.#hedged(request, signal) : this.#exchange(request, { signal });
      const answer = await sent.catch((error: unknown) => {
        // Whatever reset this connection, such as a restart of the server, has probably reset the idle ones too.
        if (isReset(error)) this.#closeIdle(0);
        if (!isReset(error) || request.method !== 'GET' || !mayRetry(delayAfterReset)) throw error;
      });
      const delay = answer ? retryDelay(request, answer) : delayAfterReset;
      if (answer && (delay === undefined || !mayRetry(delay))) return answer;
      await systemClock.sleep(delay ?? 0, signal);
    }
  }

  /**
   * A read that stalls may be on a dead socket, or may only be slow. So it is sent once more on a new connection,
   * while the first try goes on, and the first answer wins.
   */
  async #hedged(request: KubeRequest, signal: AbortSignal): Promise<Answer> {
    const loser = new AbortController();
    const either = AbortSignal.any([signal, loser.signal]);
    const second = Promise.withResolvers<Answer>();
    let stalled = false;
    const onStall = (): void => {
      stalled = true;
      this.#closeIdle(STALL_TIMEOUT);
      // If the second try fails, the first one decides.
      this.#exchange(request, { signal: either, fresh: true }).then(second.resolve, () => {});
    };
    try {
      return await Promise.race([this.#exchange(request, { signal: either, onStall }), second.promise]);
    } finally {
      if (stalled) loser.abort();
    }
  }

  async #exchange(request: KubeRequest, options: SendOptions): Promise<Answer> {
    const response = await this.#open(request, options);
    const { statusCode: status = 0 } = response;
    const body = request.isLastLine && status === 200 ? readLines(response, request.isLastLine) : text(response);
    return { status, retryAfter: retryAfterOf(response), body: await body };
  }

  #closeIdle(idleFor: number): void {
    for (const socket of Object.values(this.#agent.freeSockets).flatMap((sockets) => sockets ?? [])) {
      if (Date.now() - (this.#idleSince.get(socket) ?? 0) >= idleFor) socket.destroy();
    }
  }

  async #open(request: KubeRequest, { signal, fresh, onStall }: SendOptions): Promise<IncomingMessage> {
    const options = await abortable(() => this.#credentials.options(), signal);
    this.#closeIdle(MAX_IDLE);
    const url = this.#credentials.server.replace(/\/$/, '') + request.path;
    const body = Buffer.from(JSON.stringify(request.body) ?? '');
    const headers = {
      ...options.headers,
      'user-agent': 'stowage',
      accept: request.accept ?? 'application/json',
      'content-type': request.contentType ?? 'application/json',
      'content-length': body.length,
    };
    const settings = { ...options, method: request.method, signal, headers, timeout: onStall && STALL_TIMEOUT };
    const send = (): Promise<IncomingMessage> =>
      new Promise((resolve, reject) => {
        const outgoing = url.startsWith('https:')
          ? httpsRequest(url, { agent: fresh ? false : this.#agent, ...settings }, resolve)
          : httpRequest(url, { agent: fresh ? false : undefined, ...settings }, resolve);
        if (onStall) outgoing.once('timeout', onStall);
        outgoing.on('error', reject).end(body);
      });
    // Node reports an abort only once the request has a socket, which a proxy may be slow to give.
    return options.agent ? abortable(send, signal) : send();
  }
}

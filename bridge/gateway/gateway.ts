import { once } from 'node:events';
import {
  type ClientHttp2Session,
  connect,
  createSecureServer,
  type IncomingHttpHeaders,
  type OutgoingHttpHeaders,
  type ServerHttp2Session,
  type ServerHttp2Stream,
} from 'node:http2';
import { type AddressInfo, createConnection, type Socket } from 'node:net';
import { MINUTE, SECOND, systemClock } from '../../lib/clock.ts';
import { errorMessage } from '../../lib/errors.ts';
import type { Logger } from '../../lib/log.ts';
import { waitAtMost } from '../../lib/timeouts.ts';
import { readTlsFiles } from '../../lib/tls-files.ts';
import { followCertificate } from '../certificates.ts';

export interface GatewayOptions {
  /** The driver: `unix:///path` or `host:port`. */
  csiAddress: string;
  /** Holds `tls.crt`, `tls.key`, and the `ca.crt` that clients' certificates must come from. */
  tlsDir: string;
  host: string;
  port: number;
  log: Logger;
}

interface Gateway {
  port: number;
  /** Lets the calls under way finish. */
  stop(): Promise<void>;
}

/** NodeGetCapabilities changes nothing, and is how a driver says that it expands volumes on the node alone. */
const PASSED_ON = /^\/csi\.v1\.((Identity|Controller)\/\w+|Node\/NodeGetCapabilities)$/;
const UNIMPLEMENTED = 12;
/** Callers take this to mean that the call may have had its effect. */
const UNAVAILABLE = 14;
/** Below the 350 s after which a network load balancer forgets a connection without telling either end. */
const IDLE_TIMEOUT = 5 * MINUTE;

const grpcStatus = (code: number, message: string): OutgoingHttpHeaders => ({
  'grpc-status': String(code),
  'grpc-message': encodeURIComponent(message),
});

function answerWith(call: ServerHttp2Stream, status: OutgoingHttpHeaders): void {
  call.respond({ ':status': 200, 'content-type': 'application/grpc', ...status }, { endStream: true });
  call.resume();
}

/** Opens a connection to the driver when there is none to use. */
function driverConnection(address: string): { session(): ClientHttp2Session; close(): void } {
  const path = /^unix:\/\/(.+)/.exec(address)?.[1];
  let current: ClientHttp2Session | undefined;
  return {
    session() {
      if (current && !current.closed && !current.destroyed) return current;
      current = path
        ? connect('http://localhost', { createConnection: () => createConnection(path) })
        : connect(`http://${address}`);
      // Each call gets the error on its own stream.
      return current.on('error', () => {});
    },
    close: () => current?.close(),
  };
}

/** Copies headers, bytes and trailers. Nothing is decoded, so no secret in a request can reach a log. */
function passOn(
  call: ServerHttp2Stream,
  headers: IncomingHttpHeaders,
  driver: ClientHttp2Session,
  onStatus: (code: unknown) => void,
): void {
  const cancelled = new AbortController();
  const forwarded = { ...headers, ':scheme': 'http', ':authority': 'localhost' };
  const upstream = driver.request(forwarded, { signal: cancelled.signal });
  let status: OutgoingHttpHeaders | undefined;
  let failure = 'the connection ended';
  const finalStatus = (): OutgoingHttpHeaders =>
    status ?? grpcStatus(UNAVAILABLE, `the gateway got no answer from the driver: ${failure}`);

  upstream.on('error', (error) => {
    failure = errorMessage(error.cause ?? error);
  });
  upstream.on('trailers', (trailers) => {
    status = trailers;
  });
  upstream.on('response', (response) => {
    // An error usually comes as headers alone.
    if ('grpc-status' in response) status = response;
    if (status || call.closed) return void upstream.resume();
    call.respond(response, { waitForTrailers: true });
    call.once('wantTrailers', () => call.sendTrailers(finalStatus()));
    upstream.pipe(call, { end: false });
  });
  const finish = (): void => {
    upstream.off('end', finish).off('close', finish);
    onStatus(call.closed ? undefined : finalStatus()['grpc-status']);
    if (call.closed) return;
    if (call.headersSent) call.end();
    else answerWith(call, finalStatus());
  };
  upstream.once('end', finish).once('close', finish);
  call.once('close', () => cancelled.abort());
  call.pipe(upstream);
}

/** Offers a CSI driver's Identity and Controller services over mutual TLS. */
export async function startGateway({ csiAddress, tlsDir, host, port, log }: GatewayOptions): Promise<Gateway> {
  const read = () => readTlsFiles(tlsDir, { mutual: true });
  const files = await read();
  const driver = driverConnection(csiAddress);
  const sessions = new Set<ServerHttp2Session>();
  const closeSessions = (): void => {
    for (const session of sessions) session.close();
  };

  const server = createSecureServer({ ...files, requestCert: true, rejectUnauthorized: true });
  const sockets = new Set<Socket>();
  server.on('connection', (socket: Socket) => {
    sockets.add(socket);
    socket.once('close', () => sockets.delete(socket));
  });
  const calls = new Set<Promise<unknown>>();
  server.on('session', (session) => {
    sessions.add(session);
    session.once('close', () => sessions.delete(session));
    session.setTimeout(IDLE_TIMEOUT, () => session.close());
  });
  server.on('tlsClientError', (error: NodeJS.ErrnoException, socket) => {
    const reason = socket.authorizationError ?? error.code;
    // A probe connects and hangs up.
    if (reason !== 'ECONNRESET') log.warn({ reason }, 'refused a connection');
  });
  server.on('stream', (call: ServerHttp2Stream, headers: IncomingHttpHeaders) => {
    const method = headers[':path'] ?? '';
    const began = Date.now();
    call.on('error', () => {});
    const ended: Promise<unknown> = new Promise((resolve) => call.once('close', resolve)).then(() =>
      calls.delete(ended),
    );
    calls.add(ended);
    if (!PASSED_ON.test(method) || headers[':method'] !== 'POST') {
      const message = 'the gateway passes on only Identity and Controller calls, and NodeGetCapabilities';
      return answerWith(call, grpcStatus(UNIMPLEMENTED, message));
    }
    try {
      passOn(call, headers, driver.session(), (code) =>
        log.info({ method, code: code === undefined ? 'cancelled' : Number(code), ms: Date.now() - began }, 'call'),
      );
    } catch (error) {
      answerWith(call, grpcStatus(UNAVAILABLE, `the gateway could not call the driver: ${errorMessage(error)}`));
    }
  });
  await once(server.listen(port, host), 'listening');

  const rotate = (next: typeof files): void => {
    server.setSecureContext(next);
    // A client whose CA has been removed must not keep access through an open connection.
    closeSessions();
  };
  const stopFollowing = followCertificate(files, read, rotate, log);

  return {
    port: (server.address() as AddressInfo).port,
    async stop() {
      stopFollowing();
      const closed = new Promise((resolve) => server.close(resolve));
      closeSessions();
      await Promise.all(calls);
      // A peer that is mid-handshake, or never hangs up, must not keep the pod from ending.
      await waitAtMost(systemClock, SECOND, closed);
      for (const socket of sockets) socket.destroy();
      driver.close();
    },
  };
}

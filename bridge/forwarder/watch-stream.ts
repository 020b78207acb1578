import type { IncomingMessage } from 'node:http';
import { text } from 'node:stream/consumers';
import { SECOND } from '../../lib/clock.ts';
import { KubeError, type Status } from '../../lib/kube/errors.ts';
import type { KubeObject } from '../../lib/kube/objects.ts';
import { type Connection, type KubeRequest, retryAfterOf } from '../../lib/kube/transport.ts';

export interface WatchEvent {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  object: KubeObject;
}

/** A connection that dies silently is noticed this long after its last packet, plus about 10 s of probes. */
const TCP_KEEP_ALIVE = 30 * SECOND;

async function refusalOf(response: IncomingMessage): Promise<KubeError> {
  const error = KubeError.fromResponse(response.statusCode ?? 0, await text(response));
  const retryAfter = retryAfterOf(response);
  if (retryAfter !== undefined)
    error.status.details = { ...error.status.details, retryAfterSeconds: retryAfter / SECOND };
  return error;
}

/** Yields whole lines, and calls `onData` for every chunk. A broken connection ends them, as a clean close does. */
async function* linesOf(response: IncomingMessage, onData: () => void): AsyncGenerator<string> {
  let partial = '';
  try {
    for await (const chunk of response.setEncoding('utf8')) {
      onData();
      const lines = (chunk as string).split('\n');
      lines[0] = partial + lines[0];
      partial = lines.pop() ?? '';
      yield* lines.filter(Boolean);
    }
  } catch {
    // The next watch begins after the last whole event, so nothing is lost.
  }
}

function parseEvent(line: string): WatchEvent {
  const event: WatchEvent | { type: 'ERROR'; object: Status } = JSON.parse(line);
  if (event.type === 'ERROR') throw new KubeError(event.object.code ?? 500, event.object);
  return event;
}

/**
 * Yields one watch's events until the stream ends, breaks, or has been silent for `maxSilence` milliseconds.
 * Throws a KubeError for a failure that the server reports, whether as the response's status or as an event.
 */
export async function* watchEvents(
  connection: Connection,
  request: KubeRequest,
  maxSilence: number,
  signal: AbortSignal,
): AsyncGenerator<WatchEvent> {
  const ended = new AbortController();
  const end = (): void => ended.abort();
  const silence = setTimeout(end, maxSilence);
  try {
    const response = await connection.stream(request, AbortSignal.any([signal, ended.signal]));
    if (response.statusCode !== 200) throw await refusalOf(response);
    response.socket.setKeepAlive(true, TCP_KEEP_ALIVE);
    for await (const line of linesOf(response, () => silence.refresh())) yield parseEvent(line);
  } finally {
    clearTimeout(silence);
    end();
  }
}

import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';

async function isFree(port: number): Promise<boolean> {
  const server = createServer().listen(port, '127.0.0.1');
  const free = await once(server, 'listening').then(
    () => true,
    () => false,
  );
  if (free) await once(server.close(), 'close');
  return free;
}

/** Returns a free port below the ephemeral range, so that no outgoing connection takes it before its server starts. */
export async function freePort(preferred?: number): Promise<number> {
  let port = preferred ?? randomInt(10_000, 32_000);
  while (!(await isFree(port))) port = randomInt(10_000, 32_000);
  return port;
}

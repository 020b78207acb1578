import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdir, readFile, realpath, writeFile } from 'node:fs/promises';
import { type AddressInfo, connect, createServer } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { ServeDevLedger } from '../cli/target/dev-session.ts';
import { SECOND } from '../lib/clock.ts';
import { errorMessage, InputError } from '../lib/errors.ts';
import { until } from '../lib/until.ts';
import { startEmbeddedStores } from './aws/stores.ts';

/** The settings that the functions read: the user's file with the flags applied. */
export const SETTINGS_FILE = 'stowage.effective.json';

/**
 * Claims the state directory for this process. The claim is a loopback port that answers with the directory's path,
 * so it ends with the process, however that ends.
 */
export async function lockStateDirectory(directory: string): Promise<void> {
  await mkdir(directory, { recursive: true, mode: 0o700 }).catch((error: unknown) => {
    throw new InputError(`--state-dir: ${errorMessage(error)}`);
  });
  const path = await realpath(directory);
  const file = join(directory, 'lock');
  const holder = async (): Promise<string> =>
    text(
      connect({ port: Number(await readFile(file, 'utf8')), host: '127.0.0.1', signal: AbortSignal.timeout(SECOND) }),
    );

  // A predecessor that is on its way out gets a moment to finish.
  await until('the lock', async () => (await holder().catch(() => '')) !== path, 5 * SECOND).catch(() => {
    throw new InputError(`--state-dir: another stowage dev is using ${directory}`);
  });
  const server = createServer((socket) => socket.on('error', () => {}).end(path)).unref();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  await writeFile(file, String((server.address() as AddressInfo).port));
}

export const serveLedger: ServeDevLedger = async (directory) => {
  if (!['ledger', SETTINGS_FILE].every((name) => existsSync(join(directory, name)))) return undefined;
  await lockStateDirectory(directory);
  return (await startEmbeddedStores(join(directory, 'ledger'))).dynamodb;
};

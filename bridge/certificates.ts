import { isDeepStrictEqual } from 'node:util';
import { SECOND } from '../lib/clock.ts';
import { errorFields, errorMessage } from '../lib/errors.ts';
import type { Logger } from '../lib/log.ts';
import type { TlsFiles } from '../lib/tls-files.ts';

const POLL_INTERVAL = 2 * SECOND;

/**
 * Calls `rotate` whenever `read` gives other files than before. Returns the function that ends this.
 * It polls, because the kubelet swaps a mounted Secret by a symbolic link, which a file watch misses.
 */
export function followCertificate(
  first: TlsFiles,
  read: () => Promise<TlsFiles>,
  rotate: (files: TlsFiles) => void,
  log: Logger,
): () => void {
  let current = first;
  let problem = '';
  const timer = setInterval(async () => {
    try {
      const files = await read();
      problem = '';
      if (isDeepStrictEqual(files, current)) return;
      rotate(files);
      current = files;
      log.info('loaded a new certificate');
    } catch (error) {
      if (problem !== errorMessage(error)) log.warn(errorFields(error), 'keeping the old certificate');
      problem = errorMessage(error);
    }
  }, POLL_INTERVAL);
  return () => clearInterval(timer);
}

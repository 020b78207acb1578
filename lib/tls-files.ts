import { createPrivateKey, X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { createSecureContext } from 'node:tls';
import { errorMessage, InputError } from './errors.ts';

/** PEM texts. `ca` verifies the peer's certificate, for mutual TLS. */
export interface TlsFiles {
  cert: string;
  key: string;
  ca?: string;
}

/** Returns `files` if TLS can use them. Its error quotes none of their content. */
export function checkTlsFiles<T extends TlsFiles>(files: T, origin: string): T {
  try {
    createSecureContext(files);
    // createSecureContext accepts a CA that it cannot parse, and a key of another type than the certificate's.
    if (files.ca !== undefined) new X509Certificate(files.ca);
    if (!new X509Certificate(files.cert).checkPrivateKey(createPrivateKey(files.key))) {
      throw new Error('tls.key is not the key of tls.crt');
    }
    return files;
  } catch (error) {
    throw new InputError(`${origin} holds no usable certificate: ${errorMessage(error)}`);
  }
}

/** Reads a folder laid out like a mounted `kubernetes.io/tls` Secret. */
export async function readTlsFiles(directory: string, { mutual }: { mutual: boolean }): Promise<TlsFiles> {
  const read = async (name: string): Promise<string> => new TextDecoder().decode(await readFile(join(directory, name)));
  const [cert, key, ca] = await Promise.all([read('tls.crt'), read('tls.key'), mutual ? read('ca.crt') : undefined]);
  return checkTlsFiles({ cert, key, ca }, directory);
}

import { isIP } from 'node:net';
import { generate } from 'selfsigned';
import { DAY, MINUTE } from './clock.ts';
import type { TlsFiles } from './tls-files.ts';

/** A server certificate that is its own authority. */
export async function selfSigned(commonName: string, hosts: string[], days: number): Promise<TlsFiles> {
  const altNames = hosts.map((host) =>
    isIP(host) ? { type: 7 as const, ip: host } : { type: 2 as const, value: host },
  );
  const { cert, private: key } = await generate([{ name: 'commonName', value: commonName }], {
    keyType: 'ec',
    algorithm: 'sha256',
    // The API server's clock may be a little behind.
    notBeforeDate: new Date(Date.now() - 60 * MINUTE),
    notAfterDate: new Date(Date.now() + days * DAY),
    extensions: [
      { name: 'basicConstraints', cA: true },
      { name: 'subjectAltName', altNames },
    ],
  });
  return { cert, key };
}

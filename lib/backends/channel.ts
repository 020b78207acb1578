import { createSecureContext } from 'node:tls';
import { type ChannelCredentials, type ChannelOptions, credentials } from '@grpc/grpc-js';
import * as z from 'zod';
import type { DriverSettings } from '../config/driver.ts';
import { InputError } from '../errors.ts';
import { checkTlsFiles, readTlsFiles, type TlsFiles } from '../tls-files.ts';
import { validate } from '../validate.ts';

interface ChannelSecurity {
  credentials: ChannelCredentials;
  options: ChannelOptions;
}

const pem = z.string('expected PEM text');
const tlsSecret = z.object({ 'ca.crt': pem, 'tls.crt': pem, 'tls.key': pem });

async function readTlsSecret(id: string, component: string): Promise<TlsFiles> {
  const { readAwsSecret } = await import('../aws/secrets-manager.ts');
  const text = await readAwsSecret(id, component);
  const origin = `the secret ${id}`;
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch {
    // The parser's own message would quote the key.
    throw new InputError(`${origin}: expected JSON with ca.crt, tls.crt and tls.key`);
  }
  const { 'ca.crt': ca, 'tls.crt': cert, 'tls.key': key } = validate(tlsSecret, json, origin);
  return checkTlsFiles({ ca, cert, key }, origin);
}

/** With `tls`, the gateway must show a certificate from `ca.crt`, and is shown the client's. */
export async function channelSecurity({ tls }: DriverSettings, component: string): Promise<ChannelSecurity> {
  if (!tls) return { credentials: credentials.createInsecure(), options: {} };
  const files = await ('secret' in tls
    ? readTlsSecret(tls.secret, component)
    : readTlsFiles(tls.directory, { mutual: true }));
  return {
    credentials: credentials.createFromSecureContext(createSecureContext(files)),
    options: tls.serverName ? { 'grpc.ssl_target_name_override': tls.serverName } : {},
  };
}

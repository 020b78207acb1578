import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { packageFile } from '../../lib/package-file.ts';
import type { TlsFiles } from '../../lib/tls-files.ts';
import { selfSignedCertificate } from '../certificate.ts';
import { freePort } from '../ports.ts';
import { type Consumer, serveProvider, smallProvider } from './provider.ts';

/** StorageClients name the port and the certificate, so both outlive a restart. */
interface State {
  port?: number;
  certificate: TlsFiles;
  consumers: Consumer[];
}

const TICKET_PREFIX = 'dev-ticket';

function readObjects(file: string): unknown[] {
  return parseAllDocuments(readFileSync(file, 'utf8')).flatMap((document) => {
    if (document.errors[0]) throw new Error(`${file}: ${document.errors[0].message.split('\n')[0]}`);
    return document.toJS() ?? [];
  });
}

/** Starts dev's storage provider, which offers `provider/objects.yaml`. `manifest` is a StorageClient's file for it. */
export async function startLocalProvider(stateDirectory: string): Promise<{ manifest: string; stop(): void }> {
  const directory = join(stateDirectory, 'provider');
  const stateFile = join(directory, 'state.json');
  const objectsFile = join(directory, 'objects.yaml');
  mkdirSync(directory, { recursive: true });
  if (!existsSync(objectsFile)) writeFileSync(objectsFile, readFileSync(packageFile('examples/provider/objects.yaml')));

  const state: State = existsSync(stateFile)
    ? JSON.parse(readFileSync(stateFile, 'utf8'))
    : { certificate: await selfSignedCertificate('127.0.0.1', 'localhost'), consumers: [] };
  const save = (): void => {
    writeFileSync(`${stateFile}.new`, JSON.stringify(state), { mode: 0o600 });
    renameSync(`${stateFile}.new`, stateFile);
  };
  const methods = smallProvider({
    consumers: state.consumers,
    accepts: (ticket) => ticket.startsWith(TICKET_PREFIX),
    objectsFor: () => readObjects(objectsFile),
    changed: save,
  });
  state.port = await freePort(state.port);
  const { endpoint, stop } = await serveProvider(methods, state.certificate, state.port);
  save();

  const manifest = join(stateDirectory, 'storage-client.yaml');
  const example = readFileSync(packageFile('examples/storage-client.yaml'), 'utf8')
    .replace(/^#.*\r?\n/gm, '')
    .replace(/(storageProviderEndpoint:).*/, `$1 ${endpoint}`)
    .replace(/# (caBundle:).*/, `$1 ${btoa(state.certificate.cert)}`);
  writeFileSync(manifest, example);
  return { manifest, stop };
}

import { once } from 'node:events';
import { constants, createServer } from 'node:http2';
import { credentials } from '@grpc/grpc-js';
import { afterEach, expect, it, onTestFinished, vi } from 'vitest';
import { freePort } from '../../cli/dev/ports.ts';
import { CsiBackend } from '../../lib/volumes/csi.ts';
import { grpcError, startDriver } from '../support/driver.ts';

const deadline = () => Date.now() + 30_000;
const backendFor = ({ name, endpoint }) => new CsiBackend(name, endpoint, credentials.createInsecure());

async function newDriver() {
  const driver = await startDriver();
  onTestFinished(driver.stop);
  return driver;
}

afterEach(() => vi.unstubAllEnvs());

it.each([
  ['a reset', (stream) => stream.close(constants.NGHTTP2_INTERNAL_ERROR)],
  ['a reset for load', (stream) => stream.close(constants.NGHTTP2_ENHANCE_YOUR_CALM)],
  ["a proxy's page", (stream) => stream.respond({ ':status': 500 }, { endStream: true })],
])("takes %s for no answer, not for the driver's final error", async (_, answer) => {
  const server = createServer().on('stream', (stream) => answer(stream.on('error', () => {})));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const backend = backendFor({ name: 'd', endpoint: `127.0.0.1:${server.address().port}` });
  await expect(backend.delete('v', { deadline: deadline(), secrets: {} })).rejects.toMatchObject({
    code: 'Unavailable',
  });
});

it('blanks out a secret however the driver quotes it', async () => {
  const driver = await newDriver();
  const key = '{"key": "line one\nline two"}';
  const quote = () => Promise.reject(grpcError('Internal', `${key} ${JSON.stringify(key)} ${btoa(key)}`));
  driver.script('DeleteVolume', Boolean, quote);
  await expect(backendFor(driver).delete('v', { deadline: deadline(), secrets: { key } })).rejects.toMatchObject({
    details: '[redacted] "[redacted]" [redacted]',
  });
});

it('reaches a driver directly, whatever proxy the environment names', async () => {
  vi.stubEnv('https_proxy', `http://127.0.0.1:${await freePort()}`);
  vi.stubEnv('no_proxy', '');
  expect(await backendFor(await newDriver()).capabilities(deadline())).toMatchObject({ create: true });
});

it('refuses an endpoint that serves another driver', async () => {
  const { endpoint, name } = await newDriver();
  await expect(backendFor({ name: 'expected', endpoint }).capabilities(deadline())).rejects.toThrow(
    `serves ${name}, not expected`,
  );
});

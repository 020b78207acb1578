import { afterEach, expect, it, onTestFinished, vi } from 'vitest';
import { BridgeMetrics } from '../../bridge/metrics.ts';
import { webhook } from '../../functions/quota/webhook.ts';
import { MINUTE } from '../../lib/clock.ts';
import { lambdaInvoker } from '../../lib/hosts/lambda/bridge-ports.ts';
import { unavailable } from '../../lib/runtime/webhook.ts';
import { serveJson } from './support/aws.ts';

afterEach(() => vi.useRealTimers().unstubAllEnvs());

async function serve(answer) {
  const server = await serveJson(answer);
  onTestFinished(server.stop);
  return server.endpoint;
}

it('counts itself as failing until the refused watch works again, or is no longer tried', async () => {
  const server = await serve(({ url }, _, reply) => {
    reply.statusCode = Number(url.split('=')[1]);
    return {};
  });
  const metrics = new BridgeMetrics();
  const { transport } = metrics.connection({ server, options: async () => ({}) });
  const failingAfter = (path: string) =>
    transport({ method: 'GET', path: `/api/v1${path}` }).then(() => metrics.failing);

  expect(await failingAfter('/pods?status=404')).toBe(false);
  expect(await failingAfter('/pods?status=403')).toBe(true);
  expect(await failingAfter('/namespaces?status=200')).toBe(true);
  expect(await failingAfter('/pods?status=200')).toBe(false);
  // Only a quota makes the bridge watch Secrets.
  expect(await failingAfter('/secrets?status=403')).toBe(false);
  expect(await failingAfter('/pods?status=403')).toBe(true);
  vi.setSystemTime(Date.now() + MINUTE);
  expect(metrics.failing).toBe(false);
});

it("counts a function's crash and its failure to decide as admission errors, and a refusal as none", async () => {
  const refusal = { uid: 'a', allowed: false, status: { code: 403 } };
  const endpoint = await serve(({ url }, _, reply) => {
    if (url.includes('/stowage-prod-quota-admission/')) return { responses: [refusal, unavailable('b', 'no ledger')] };
    reply.setHeader('x-amz-function-error', 'Unhandled');
    return { errorMessage: 'out of memory' };
  });
  vi.stubEnv('AWS_ENDPOINT_URL', endpoint);
  const metrics = new BridgeMetrics();
  const invoke = metrics.invoke(lambdaInvoker('stowage-prod'));
  const event = { requests: [{ uid: 'a' }, { uid: 'b' }] };

  const { responses } = await invoke('quota-admission', event);
  expect(responses[0]).toEqual(refusal);
  for (const response of responses) metrics.answered(webhook, {}, response);
  expect(metrics.admissionErrors).toBe(1);
  await expect(invoke('protection-admission', event)).rejects.toThrow('protection-admission failed: out of memory');
  expect(metrics.admissionErrors).toBe(3);
});

it('counts a dry run only if it ends in an error', async () => {
  const refusal = (uid) => ({ uid, allowed: false, status: { code: 403 } });
  const metrics = new BridgeMetrics();
  metrics.answered(webhook, {}, refusal('a'));
  metrics.answered(webhook, { dryRun: true }, refusal('b'));
  metrics.answered(webhook, { dryRun: true }, unavailable('c', 'no ledger'));
  const text = await metrics.registry.metrics();
  expect(text).toContain('reviews_total{function="quota-admission",result="refused"} 1\n');
  expect(text).toContain('reviews_total{function="quota-admission",result="error"} 1\n');
});

import { CreateQueueCommand, SQSClient } from '@aws-sdk/client-sqs';
import { buildApp } from 'fauxqs';
import { expect, it, onTestFinished, vi } from 'vitest';
import { modify } from '../../functions/modify/controller.ts';
import { encodeMessage } from '../../lib/hosts/lambda/message.ts';
import { queueHandler } from '../../lib/hosts/lambda/queue-handler.ts';
import { sqsClient, sqsQueues } from '../../lib/hosts/lambda/queues.ts';
import { done } from '../../lib/runtime/result.ts';
import { runtimeOver } from '../support/in-process.ts';

it('groups messages by cluster and namespace, under ids that SQS takes', async () => {
  const server = buildApp({ logger: false });
  // fauxqs accepts a group id on a standard queue, but does not keep it. So the ids are read off the wire.
  const groups = [];
  server.addHook('preHandler', async ({ body }) => {
    groups.push(...(body.Entries ?? []).map(({ MessageGroupId }) => MessageGroupId));
  });
  const endpoint = await server.listen({ host: '127.0.0.1', port: 0 });
  const sqs = new SQSClient({ endpoint, useQueueUrlAsEndpoint: false });
  onTestFinished(() => server.close(sqs.destroy()));
  const { QueueUrl } = await sqs.send(new CreateQueueCommand({ QueueName: 'modify' }));

  const longest = 'c'.repeat(100);
  const tenants = [
    ['east', 'a'],
    ['east', 'a'],
    ['east', ''],
    ['west', 'a'],
    [longest, `${'n'.repeat(62)}a`],
    [longest, `${'n'.repeat(62)}b`],
  ];
  const messages = tenants.map(([cluster, namespace], index) => ({
    cluster,
    namespace,
    kind: 'K',
    name: 'n',
    uid: `${index}`,
  }));
  await sqsQueues(sqs, QueueUrl.replace(/modify$/, '')).send('modify', messages);

  expect(groups).toEqual([
    'east/a',
    'east/a',
    'east/',
    'west/a',
    ...Array(2).fill(expect.stringMatching(/^[!-~]{1,128}$/)),
  ]);
  expect(new Set(groups).size).toBe(5);
});

it("counts each message's own chain where a batch mixes them, and gives Lambda none to count", async () => {
  const server = buildApp({ logger: false });
  const sent = [];
  server.addHook('preHandler', async ({ body, headers }) => {
    for (const { MessageBody, DelaySeconds } of body.Entries ?? []) {
      const { name, hops } = JSON.parse(MessageBody);
      sent.push({ name, hops, DelaySeconds, trace: headers['x-amzn-trace-id'] });
    }
  });
  vi.stubEnv('AWS_ENDPOINT_URL_SQS', await server.listen({ host: '127.0.0.1', port: 0 }));
  vi.stubEnv('AWS_LAMBDA_FUNCTION_NAME', 'modify');
  vi.stubEnv('_X_AMZN_TRACE_ID', 'Root=1-0-0;Lineage=1:abcd1234:15');
  const sqs = sqsClient('modify');
  onTestFinished(() => vi.unstubAllEnvs() && server.close(sqs.destroy()));
  const { QueueUrl } = await sqs.send(new CreateQueueCommand({ QueueName: 'modify' }));
  const queues = sqsQueues(sqs, QueueUrl.replace(/modify$/, ''));
  const { runtime } = runtimeOver(async () => ({ status: 200, body: '{"metadata":{"uid":"1"}}' }), { queues });

  const Records = Object.entries({ fresh: undefined, looping: 16 }).map(([name, hops]) => ({
    messageId: name,
    attributes: { ApproximateReceiveCount: '1' },
    body: encodeMessage({ cluster: 'dev', kind: 'K', namespace: '', name, uid: name, hops }),
  }));
  const sendAgain = (scope) => scope.enqueue([scope.request]).then(() => done);
  await queueHandler(modify, sendAgain, runtime)({ Records }, { getRemainingTimeInMillis: () => 60_000 });
  expect(sent.toSorted((a, b) => a.hops - b.hops)).toEqual([
    { name: 'fresh', hops: 1, DelaySeconds: 0, trace: undefined },
    { name: 'looping', hops: 17, DelaySeconds: 60, trace: undefined },
  ]);
});

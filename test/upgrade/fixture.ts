import { mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { DynamoDBClient, PutItemCommand } from '@aws-sdk/client-dynamodb';
import { GetQueueAttributesCommand, GetQueueUrlCommand, SendMessageCommand, SQSClient } from '@aws-sdk/client-sqs';
import { expect, vi } from 'vitest';
import { readService } from '../../deploy/stack/service.ts';
import { ensureQueues, ensureTable } from '../../dev/aws/provision.ts';
import { startEmbeddedStores } from '../../dev/aws/stores.ts';
import { startControlPlane } from '../../dev/cluster/control-plane.ts';
import { freePort } from '../../dev/ports.ts';
import { MINUTE, SECOND } from '../../lib/clock.ts';
import { packageFile } from '../../lib/package-file.ts';
import { connectTo } from '../support/cluster.ts';

/**
 * Returns the reader of one release's folder in test/fixtures, whose files hold a JSON value on each line.
 * `rewrite` may change a file's text first.
 */
export function fixtureOf(release: string, rewrite = (text: string) => text) {
  return (name: string) =>
    rewrite(readFileSync(packageFile('test/fixtures', release, `${name}.jsonl`), 'utf8'))
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
}

/**
 * Returns a `rewrite` after which a recording that ended at `end` has ended just now. It moves every time from an hour
 * before that to a year after, whether written as a date, in seconds or in milliseconds. Later dates are a user's own.
 */
export function endingNow(end: string) {
  const endedAt = Date.parse(end);
  const shift = Math.floor((Date.now() - endedAt) / SECOND) * SECOND;
  const moved = (time) =>
    time > endedAt - 60 * MINUTE && time < endedAt + 365 * 24 * 60 * MINUTE ? time + shift : time;
  return (text: string) =>
    text
      .replace(/\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d/g, (date) =>
        new Date(moved(Date.parse(`${date}Z`))).toISOString().slice(0, 19),
      )
      .replace(/\b[1-9]\d{12}\b/g, (ms) => String(moved(Number(ms))))
      .replace(/\b[1-9]\d{9}\b/g, (seconds) => String(moved(Number(seconds) * SECOND) / SECOND));
}

/** Where the API server keeps an object in etcd. */
function etcdKey({ apiVersion, kind, metadata: { namespace, name } }) {
  const [group] = apiVersion.split('/');
  const plural = kind === 'Node' ? 'minions' : `${kind.toLowerCase()}${kind.endsWith('s') ? 'es' : 's'}`;
  const keptByGroup = ['apiextensions.k8s.io', 'snapshot.storage.k8s.io', 'stowage.dev'].includes(group);
  return ['/registry', keptByGroup && group, plural, namespace, name].filter(Boolean).join('/');
}

/**
 * Starts a control plane that holds `objects`. They go straight into etcd, since a create would give them new UIDs and
 * drop their status, their deletion times and their field managers. No controller runs until all of them are there.
 */
async function restoreCluster(directory: string, objects, builtins: boolean) {
  const empty = await startControlPlane({ directory, builtins: false, controllerManagerFlags: false });
  try {
    for (const {
      metadata: { resourceVersion: _, ...metadata },
      ...fields
    } of objects) {
      const object = { ...fields, metadata };
      const body = JSON.stringify({
        key: btoa(etcdKey(object)),
        value: Buffer.from(JSON.stringify(object)).toString('base64'),
      });
      const response = await fetch(`${empty.etcdUrl}/v3/kv/put`, { method: 'POST', body });
      if (!response.ok) throw new Error(await response.text());
    }
  } finally {
    await empty.stop();
  }
  return startControlPlane({ directory, builtins });
}

/** Starts a table and queues that hold the fixture's items and messages, and points the environment at them. */
async function restoreStores(directory: string, readFixture) {
  const stores = await startEmbeddedStores(join(directory, 'ledger'));
  vi.stubEnv('AWS_ENDPOINT_URL_DYNAMODB', stores.dynamodb);
  vi.stubEnv('AWS_ENDPOINT_URL_SQS', stores.sqs);
  await Promise.all([ensureTable(readService()), ensureQueues(readService())]);
  const dynamodb = new DynamoDBClient({ endpoint: stores.dynamodb });
  for (const Item of readFixture('ledger'))
    await dynamodb.send(new PutItemCommand({ TableName: 'stowage-dev-ledger', Item }));
  const sqs = new SQSClient({ endpoint: stores.sqs, useQueueUrlAsEndpoint: false });
  for (const { queue, body } of readFixture('messages')) {
    const { QueueUrl } = await sqs.send(new GetQueueUrlCommand({ QueueName: `stowage-dev-${queue}` }));
    await sqs.send(new SendMessageCommand({ QueueUrl, MessageBody: body }));
  }
  return { stop: () => stores.thread.terminate() };
}

/** Starts the cluster, the table and the queues as a release left them, and returns an administrator's view. */
export async function restoreRelease(parts, readFixture, objects, { builtins = false } = {}) {
  // The old webhooks stay unanswered until Stowage registers its own.
  const url = `https://127.0.0.1:${await freePort()}`;
  for (const { clientConfig } of objects.flatMap(({ webhooks = [] }) => webhooks)) clientConfig.url = url;
  const directory = parts.directory();
  const [controlPlane] = await Promise.all([
    parts.own(restoreCluster(directory, objects, builtins)),
    parts.own(restoreStores(directory, readFixture)),
  ]);
  return parts.adopt({ ...connectTo(controlPlane.kubeconfig), builtins }, ({ connection }) => connection.close());
}

/** Gives the drivers, which are by name, the volumes that a release had made. */
export function restoreVolumes(drivers, volumes) {
  for (const { driver, volume } of volumes) {
    mkdirSync(join(drivers[driver].directory, volume.id, 'data'), { recursive: true });
    drivers[driver].volumes.save(volume);
  }
}

export async function expectNoDeadLetters({ session, sqs }, messages) {
  for (const queue of new Set(messages.map((message) => message.queue))) {
    const QueueUrl = `${session.env.STOWAGE_QUEUE_PREFIX}${queue}-dead`;
    const { Attributes } = await sqs.send(new GetQueueAttributesCommand({ QueueUrl, AttributeNames: ['All'] }));
    expect(Attributes.ApproximateNumberOfMessages, queue).toBe('0');
  }
}

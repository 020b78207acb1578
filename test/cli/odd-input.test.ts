import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { DeleteQueueCommand } from '@aws-sdk/client-sqs';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { resourceQuotas } from '../../functions/quota/quota.ts';
import { encodeMessage } from '../../lib/hosts/lambda/message.ts';
import { deadLetterUrl } from '../../lib/hosts/lambda/queues.ts';
import { claims } from '../../lib/kube/resources.ts';
import { bind, boundUid } from '../../lib/ledger/binding.ts';
import { startHarness } from '../support/harness.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { bound, claimManifest, createClaim, createClass } from '../support/storage.ts';
import { eventually } from '../support/wait.ts';
import { runStowage } from './run.ts';

const home = scratchDirectory();
const limitedKubeconfig = join(home.path, 'limited');
let claim = null;

/** An entry of a claim that is gone. It sleeps for a day, so that no function takes it up. */
function item(name, fields) {
  const object = { kind: claims.kind, namespace: 'default', name, uid: `uid-${name}` };
  const times = { createdAt: Date.now(), notBefore: Date.now() + 86_400_000 };
  const entry = { concern: 'pv-save', object, revision: 'r', fingerprint: '', attempts: 1, ...times };
  return { pk: 'dev#work', sk: `pv-save#${object.uid}`, v: 1, ...entry, ...fields };
}

const discarding = JSON.stringify({
  phase: 'discarding',
  driver: 'gone.test',
  storageClassName: 'c',
  handle: 'h',
  why: 'why',
  quietAt: 0,
});
const UNREADABLE = {
  'later-format': { v: 2, state: '{"handle":"vol-owned"}' },
  'not-json': { state: '{"phase":' },
  'no-object': { object: undefined },
  'no-request': { state: '{"phase":"creating"}' },
};
const namesEachItem = Object.keys(UNREADABLE).map((name) => expect.stringContaining(`pv-save#uid-${name}`));

const { cluster, stowage, drivers } = await startHarness({ drivers: { driver: {} } });
const { driver } = drivers;

beforeAll(async () => {
  ({ claim } = await bound(cluster, await createClaim(cluster, await createClass(cluster, driver))));
  await eventually(async () => expect(await stowage.entries()).toEqual([]));
  for (const name of ['sound', 'to-settle']) await stowage.table.put(item(name, { state: discarding }));
  for (const [name, fields] of Object.entries(UNREADABLE)) await stowage.table.put(item(name, fields));

  await cluster.kubectl('create', 'serviceaccount', 'limited');
  await cluster.kubectl(
    'create',
    'clusterrole',
    'limited',
    '--verb=get,list',
    '--resource=namespaces,configmaps,pvc,pv',
  );
  await cluster.kubectl(
    'create',
    'clusterrolebinding',
    'limited',
    '--clusterrole=limited',
    '--serviceaccount=default:limited',
  );
  const config = JSON.parse(readFileSync(cluster.kubeconfig, 'utf8'));
  config.users[0].user = { token: (await cluster.kubectl('create', 'token', 'limited')).trim() };
  writeFileSync(limitedKubeconfig, JSON.stringify(config));
});

afterAll(home.remove);

async function json(args, { kubeconfig = cluster.kubeconfig, env = {} } = {}) {
  const { code, stdout, stderr } = await runStowage(
    home.path,
    [...args, '--kubeconfig', kubeconfig, '-o', 'json'],
    env,
  );
  expect(stdout, stderr).not.toBe('');
  return { code, ...JSON.parse(stdout) };
}

describe.concurrent('beside ledger items that cannot be read', () => {
  it('status shows the other entries, and names those items', async () => {
    const { code, entries, skipped } = await json(['status']);
    expect(code).toBe(0);
    expect(entries.map(({ object }) => object.name)).toContain('sound');
    expect(skipped).toEqual(expect.arrayContaining(namesEachItem));
  });

  it('explain shows an entry, and settle ends one', async () => {
    expect(await json(['explain', 'pvc/sound'])).toMatchObject({ code: 0, entries: [{ state: 'discarding' }] });
    expect(await json(['settle', 'pvc/to-settle', '--yes'])).toMatchObject({ code: 0, settled: true });
  });

  it('doctor calls them a fault, and still checks the rest of the work', async () => {
    const { checks } = await json(['doctor']);
    expect(checks).toContainEqual(expect.objectContaining({ name: 'items', result: 'fault' }));
    expect(checks).toContainEqual(expect.objectContaining({ name: 'work', result: 'ok' }));
  });

  it('uninstall refuses, since each may stand for a volume', async () => {
    expect(await json(['uninstall', '--yes'])).toMatchObject({
      code: 1,
      blockers: expect.arrayContaining(namesEachItem),
    });
  });

  it('audit lists a lost volume, and not one that such an item names', async () => {
    const volume = (id) =>
      `<item><volumeId>${id}</volumeId><tagSet><item><key>CSIVolumeName</key><value>pvc-${id}</value></item><item><key>KubernetesCluster</key><value>dev</value></item></tagSet></item>`;
    const ec2 = createServer((_, reply) =>
      reply.end(
        `<DescribeVolumesResponse><volumeSet>${volume('vol-owned')}${volume('vol-lost')}</volumeSet></DescribeVolumesResponse>`,
      ),
    );
    await once(ec2.listen(0, '127.0.0.1'), 'listening');
    const env = { AWS_ENDPOINT_URL_EC2: `http://127.0.0.1:${ec2.address().port}` };
    const args = ['audit', '--check', 'leaked-volume', '--region', 'us-east-1', '--cluster-id', 'dev'];
    expect(await json(args, { env }).finally(() => ec2.close())).toMatchObject({
      code: 0,
      findings: [{ name: 'vol-lost' }],
    });
  });
});

describe.concurrent('for a user who may not list some kinds', () => {
  it('explain and status show the rest', async () => {
    const explained = await json(['explain', `pvc/${claim.metadata.name}`], { kubeconfig: limitedKubeconfig });
    expect(explained).toMatchObject({ code: 0, state: 'Bound' });
    expect(explained.findings).toContain(`It is bound to the PV ${claim.spec.volumeName}`);
    expect(explained.skipped).toContainEqual(expect.stringMatching(/^Its Events: .*forbidden/));
    const status = await json(['status'], { kubeconfig: limitedKubeconfig });
    expect(status.queues).toHaveLength(6);
    expect(status.skipped).toContainEqual(expect.stringMatching(/^The quotas: .*forbidden/));
  });

  it('uninstall names all that it cannot read, and refuses', async () => {
    const { code, blockers } = await json(['uninstall', '--yes'], { kubeconfig: limitedKubeconfig });
    expect(code).toBe(1);
    expect(blockers.join('\n')).toMatch(/storageclients cannot be read.*quota webhook cannot be read/s);
  });
});

describe('one odd thing', () => {
  it('a claim that asks for 1e2000 bytes is explained', async () => {
    await cluster.edit(claims, claim, { spec: { resources: { requests: { storage: '1e2000' } } } });
    const { code, findings } = await json(['explain', `pvc/${claim.metadata.name}`]);
    expect(code).toBe(0);
    expect(findings).toContainEqual(expect.stringMatching(/^It has 1Gi, and wants \d+e\d{4}/));
  });

  it("a quota's damaged counter hides no other quota", async () => {
    const namespace = await cluster.namespace();
    const create = (name) =>
      cluster.kube.create(resourceQuotas, { metadata: { name, namespace }, spec: { hard: { pods: '1' } } });
    const [damaged] = await Promise.all([create('damaged'), create('sound')]);
    await eventually(async () => expect((await cluster.live(resourceQuotas, damaged)).status.used).toBeDefined());
    await stowage.table.put({ pk: `dev#quota#${damaged.metadata.uid}`, sk: 'counter', v: 2 });
    const { quotas, skipped } = await json(['status', '-n', namespace]);
    expect(quotas.map(({ name }) => name)).toEqual(['sound']);
    expect(skipped).toContainEqual(expect.stringContaining(`ResourceQuota/${namespace}/damaged`));
  });

  it('a missing queue stops neither redrive nor status, though both then fail', async () => {
    const key = { cluster: 'dev', kind: 'PersistentVolume', namespace: '', name: 'dead', uid: 'uid' };
    await stowage.queues.deadLetter('protection', encodeMessage(key), 'why');
    const QueueUrl = deadLetterUrl(stowage.session.env.STOWAGE_QUEUE_PREFIX, 'modify');
    await stowage.sqs.send(new DeleteQueueCommand({ QueueUrl }));
    expect(await json(['redrive'])).toMatchObject({ code: 1, moved: 1, skipped: [expect.stringContaining('modify')] });
    expect(await json(['status'])).toMatchObject({ code: 1, queues: { length: 5 } });
  });

  it('rebind shows unreadable items, and forgets them only when told to', async () => {
    await bind(stowage.table, 'dev', 'the-old-uid', await boundUid(stowage.table, 'dev'));
    expect(await json(['rebind', '--yes'])).toMatchObject({ code: 1, unreadable: { length: 4 } });
    await eventually(async () =>
      expect(await json(['rebind', '--yes', '--entries', 'forget'])).toMatchObject({ code: 0 }),
    );
    expect((await stowage.ledgerItems()).filter(({ sk }) => sk.startsWith('pv-save#uid-'))).toEqual([]);
  });
});

it('explains a Lost claim without calling it bound', async () => {
  const metadata = { annotations: { 'pv.kubernetes.io/bind-completed': 'yes' } };
  const { volumeName } = (await cluster.live(claims, claim)).spec;
  for (const spec of [{}, { volumeName }]) {
    const lost = await cluster.kube.create(claims, claimManifest('', { metadata, ...spec }));
    await eventually(async () => expect((await cluster.live(claims, lost)).status.phase).toBe('Lost'));
    const { findings } = await json(['explain', `pvc/${lost.metadata.name}`]);
    expect(findings).toEqual([expect.stringMatching(/^It is Lost/)]);
  }
});

import { PurgeQueueCommand, ReceiveMessageCommand, SendMessageBatchCommand } from '@aws-sdk/client-sqs';
import { describe, expect, it } from 'vitest';
import { freePort } from '../../dev/ports.ts';
import { encodeMessage } from '../../lib/hosts/lambda/message.ts';
import { claims, persistentVolumes, secrets } from '../../lib/kube/resources.ts';
import { bind, boundUid } from '../../lib/ledger/binding.ts';
import { keyOf } from '../../lib/runtime/request.ts';
import { grpcError, startDriver } from '../support/driver.ts';
import { startHarness } from '../support/harness.ts';
import { unique } from '../support/scratch.ts';
import { bound, claimManifest, createClaim, createClass, eventSeen, gone } from '../support/storage.ts';
import { consistently, eventually } from '../support/wait.ts';
import { crashScenarios } from './crash-scenarios.ts';

/** A driver that Stowage is told of, and that a test starts later. */
const late = { name: 'late.test', endpoint: `127.0.0.1:${await freePort()}` };
const { cluster, proxy, stowage, drivers } = await startHarness({
  proxied: true,
  drivers: { driver: { settings: { timeout: '3s', backoff: { max: '4s' } } } },
  config: { drivers: { [late.name]: { endpoint: late.endpoint } } },
});
const { driver } = drivers;

const everyCall = () => true;
const queue = (name) => ({ QueueUrl: stowage.session.env.STOWAGE_QUEUE_PREFIX + name });

describe('with a CSI driver', () => {
  const answers = {
    normally: (_request, proceed) => proceed(),
    never: (_request, proceed) => proceed() && new Promise(() => {}),
    'with-final-errors': () => Promise.reject(grpcError('Internal')),
  };
  crashScenarios(() => ({
    cluster,
    stowage,
    backend: {
      name: driver.name,
      handles: () => driver.volumes.list().map(({ id }) => id),
      answerCreates: (mode) => driver.script('CreateVolume', everyCall, answers[mode]),
    },
  }));
});

describe.concurrent('the loop', () => {
  it('waits for a driver that is down, and calls nothing uncertain meanwhile', async () => {
    const claim = await createClaim(cluster, await createClass(cluster, late));
    await eventSeen(cluster, claim, 'ProvisioningFailed', /Unavailable/);
    const entry = (await stowage.entries('pv-save')).find(({ object }) => object.uid === claim.metadata.uid);
    expect(entry.state).toBeUndefined();

    const arrived = await startDriver({ name: late.name, address: late.endpoint });
    await bound(cluster, claim).finally(arrived.stop);
  });

  it('keeps an uncertain call waiting, visibly, while its claim waits and its Secret is missing', async () => {
    const metadata = { namespace: 'default', name: unique('secret') };
    const create = () => cluster.kube.create(secrets, { metadata, stringData: { key: metadata.name.toUpperCase() } });
    const secret = await create();
    const stopFailing = driver.script(
      'CreateVolume',
      (request) => request.secrets.key === metadata.name.toUpperCase(),
      (_request, proceed) => proceed() && Promise.reject(grpcError('Aborted')),
    );
    const parameters = {
      'csi.storage.k8s.io/secret-name': metadata.name,
      'csi.storage.k8s.io/secret-namespace': 'default',
    };
    const claim = await createClaim(cluster, await createClass(cluster, driver, { parameters }));
    await eventSeen(cluster, claim, 'ProvisioningFailed', /Aborted/);

    await cluster.kube.delete(secrets, secret);
    await eventSeen(cluster, claim, 'ProvisioningFailed', /Secret default\/.* does not exist/);
    stopFailing();
    const volume = () => driver.volumes.named(`pvc-${claim.metadata.uid}`);
    await consistently(async () => expect((await cluster.live(claims, claim)).status.phase).toBe('Pending'));
    const { id } = volume();
    await create();
    expect((await bound(cluster, claim)).pv.spec.csi.volumeHandle).toBe(id);
  });

  it('never makes a deleted volume again for a stale or repeated message', async () => {
    const { claim, pv } = await bound(cluster, await createClaim(cluster, await createClass(cluster, driver)));
    await cluster.kube.delete(claims, claim);
    await gone(cluster, persistentVolumes, pv);

    const namesake = claimManifest('', { metadata: { name: claim.metadata.name } });
    await cluster.kube.create(claims, namesake);
    const stale = [keyOf(claims, claim), keyOf(persistentVolumes, pv)].map((key) => ({ ...key, cluster: 'dev' }));
    await stowage.queues.send('pv-save', Array(15).fill(stale).flat());
    await consistently(() => expect(driver.volumes.named(pv.metadata.name)).toBeUndefined(), 3000);
  });
});

describe('when messages go wrong', () => {
  it('dead-letters malformed messages, and finishes the rest of their batch', async () => {
    const resume = proxy.holdWatch('persistentvolumeclaims');
    const claim = await createClaim(cluster, await createClass(cluster, driver));
    await eventSeen(cluster, claim, 'ExternalProvisioning');
    const good = encodeMessage({ ...keyOf(claims, claim), cluster: 'dev' });
    const poison = ['{"v":', 'null', good.replace('"v":1', '"v":2'), good.replace('"dev"', '"elsewhere"')];
    const Entries = [...poison, good].map((MessageBody, index) => ({ Id: String(index), MessageBody }));
    await stowage.sqs.send(new SendMessageBatchCommand({ ...queue('pv-save'), Entries }));

    await bound(cluster, claim);
    const dead = new Map();
    await eventually(async () => {
      const input = { ...queue('pv-save-dead'), MaxNumberOfMessages: 10, MessageAttributeNames: ['All'] };
      const { Messages = [] } = await stowage.sqs.send(new ReceiveMessageCommand(input));
      for (const { Body, MessageAttributes } of Messages) dead.set(Body, MessageAttributes.reason.StringValue);
      expect([...dead.keys()].sort()).toEqual(poison.toSorted());
    });
    expect(dead.get(poison[2])).toMatch(/only format 1/);
    expect(dead.get(poison[3])).toMatch(/no cluster "elsewhere"/);
    resume();
  });

  it("backs off in the ledger while a claim's PV cannot be read", async () => {
    const resume = proxy.holdWatch('persistentvolumeclaims');
    const allow = proxy.forbid(
      ({ path, query }) => path.includes('/persistentvolumes') && `${path} ${query.fieldSelector}`.includes('pvc-'),
    );
    const claim = await createClaim(cluster, await createClass(cluster, driver));
    await eventSeen(cluster, claim, 'ExternalProvisioning');
    await stowage.queues.send('pv-save', [{ ...keyOf(claims, claim), cluster: 'dev' }]);
    await eventually(async () => {
      const entry = (await stowage.entries('pv-save')).find(({ object }) => object.uid === claim.metadata.uid);
      expect(entry?.lastError).toMatch(/the proxy forbids it/);
    });
    allow();
    resume();
    await bound(cluster, claim);
  });

  it('converges through the sweep with the queues emptied and the watches silent', async () => {
    const storageClass = await createClass(cluster, driver);
    const allow = await cluster.refuseVolumes(storageClass.metadata.name);
    const unsaved = await createClaim(cluster, storageClass);
    await eventSeen(cluster, unsaved, 'ProvisioningFailed', /PVs are refused/);

    const resume = ['persistentvolumeclaims', 'persistentvolumes'].map(proxy.holdWatch);
    await cluster.forceDelete(claims, unsaved);
    const unseen = await createClaim(cluster, storageClass);
    await stowage.sqs.send(new PurgeQueueCommand(queue('pv-save')));
    await allow();

    await bound(cluster, unseen, 100_000);
    await eventually(async () => expect(await stowage.entries('pv-save')).toEqual([]));
    const pv = await cluster.kube.get(persistentVolumes, { name: `pvc-${unsaved.metadata.uid}` });
    for (const release of resume) release();
    if (pv) await gone(cluster, persistentVolumes, pv);
    expect(driver.volumes.named(`pvc-${unsaved.metadata.uid}`)).toBeUndefined();
  });

  it('halts a cluster whose name is bound to another, until it is bound again', async () => {
    const uid = await boundUid(stowage.table, 'dev');
    await bind(stowage.table, 'dev', 'another-cluster', uid);
    await stowage.kill();
    await stowage.start();
    expect(stowage.output()).toMatch(/^stowage ready, but cluster "dev" is halted/m);
    const claim = await createClaim(cluster, await createClass(cluster, driver));
    await eventually(() => expect(stowage.output()).toMatch(new RegExp(`${claim.metadata.name}.*is halted`)));
    expect(driver.volumes.named(`pvc-${claim.metadata.uid}`)).toBeUndefined();

    await bind(stowage.table, 'dev', uid, 'another-cluster');
    await bound(cluster, claim);
  });
});

import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { credentials } from '@grpc/grpc-js';
import { describe, expect, it, onTestFinished } from 'vitest';
import { CsiBackend } from '../../lib/backends/csi/backend.ts';
import { systemClock } from '../../lib/clock.ts';
import { DEFAULT_CLASS } from '../../lib/kube/claims.ts';
import { claims, persistentVolumes, storageClasses } from '../../lib/kube/resources.ts';
import { createLogger } from '../../lib/log.ts';
import { Breaker, readBreaker } from '../../lib/runtime/breaker/breaker.ts';
import { withBreaker } from '../../lib/runtime/breaker/guard.ts';
import { afterTimeout, beforeCall, openSince } from '../../lib/runtime/breaker/state.ts';
import { runStowage } from '../cli/run.ts';
import { grpcError } from '../support/driver.ts';
import { startHarness } from '../support/harness.ts';
import { bound, createAttributesClass, createClaim, createClass, eventSeen, gone } from '../support/storage.ts';
import { eventually } from '../support/wait.ts';

const { cluster, drivers, stowage } = await startHarness({
  builtins: true,
  drivers: {
    sick: { settings: { timeout: '2s', backoff: { max: '4s' } } },
    healthy: {},
    slowToChange: { settings: { timeout: '2s' } },
    distant: { settings: { timeout: '2s' } },
  },
});
const { sick, healthy } = drivers;

const never = () => new Promise(() => {});
const command = async (...args) => {
  const { stdout } = await runStowage(stowage.stateDir, [...args, '--kubeconfig', cluster.kubeconfig, '-o', 'json']);
  return JSON.parse(stdout);
};
const breakers = async () =>
  Object.fromEntries((await command('status')).drivers.map(({ driver, breaker }) => [driver, breaker]));
const isOpen = async () => (await readBreaker({ table: stowage.table, cluster: 'dev' }, sick.name)).state?.openedAt;

describe('a driver that hangs', () => {
  it('is held to trial calls, shows in status and doctor, and recovers by itself with no volume lost', async () => {
    const storageClass = await createClass(cluster, sick, { parameters: { type: 'hanging' } });
    const heal = sick.script('CreateVolume', ({ parameters }) => parameters.type === 'hanging', never);
    onTestFinished(heal);
    const waiting = await Promise.all(Array.from({ length: 20 }, () => createClaim(cluster, storageClass)));
    await eventually(async () => expect(await isOpen()).toBeDefined());
    await Promise.all(
      waiting.map((claim) => eventSeen(cluster, claim, 'ProvisioningFailed', /circuit breaker .* is open/)),
    );
    expect(await breakers()).toEqual({
      [sick.name]: 'open',
      [healthy.name]: 'closed',
      [drivers.slowToChange.name]: 'closed',
      [drivers.distant.name]: 'closed',
    });
    const { checks } = await command('doctor');
    expect(checks.find(({ name }) => name === `driver ${sick.name}`)).toMatchObject({
      result: 'fault',
      detail: expect.stringMatching(/open for/),
    });

    // Each trial holds its lane until its deadline. These claims have two lanes: first calls and repeats.
    const [before, began] = [sick.requests('CreateVolume').length, Date.now()];
    await bound(cluster, await createClaim(cluster, await createClass(cluster, healthy)));
    await sleep(4000);
    expect(sick.requests('CreateVolume').length - before).toBeLessThanOrEqual(
      2 * Math.ceil((Date.now() - began) / 2000) + 2,
    );

    // Another class of the same driver is not starved by them.
    await bound(cluster, await createClaim(cluster, await createClass(cluster, sick)));

    heal();
    await Promise.all(waiting.map((claim) => bound(cluster, claim)));
    expect(sick.volumes.list()).toHaveLength(waiting.length + 1);
    expect((await breakers())[sick.name]).toBe('closed');
  });
});

it("deletes one tenant's volume while the deletions of another hang", async () => {
  const storageClass = await createClass(cluster, sick);
  const provision = async (namespace) =>
    bound(cluster, await createClaim(cluster, storageClass, { metadata: { namespace } }));
  const other = await provision(await cluster.namespace());
  const stuck = await Promise.all(Array.from({ length: 20 }, () => provision('default')));
  onTestFinished(sick.script('DeleteVolume', ({ volumeId }) => volumeId !== other.pv.spec.csi.volumeHandle, never));
  await Promise.all(stuck.map(({ claim }) => cluster.kube.delete(claims, claim)));
  await eventually(async () => expect(await isOpen()).toBeDefined());
  await cluster.kube.delete(claims, other.claim);
  await gone(cluster, persistentVolumes, other.pv);
  expect(await cluster.events(other.pv, 'VolumeFailedDelete')).toEqual([]);
});

it('holds back no create while changes of volumes time out', async () => {
  const slow = drivers.slowToChange;
  const [storageClass, { metadata }] = await Promise.all([
    createClass(cluster, slow),
    createAttributesClass(cluster, slow, { iops: '3000' }),
  ]);
  const provision = async () => (await bound(cluster, await createClaim(cluster, storageClass))).claim;
  const five = () => Promise.all(Array.from({ length: 5 }, provision));
  onTestFinished(slow.script('ControllerModifyVolume', Boolean, never));
  const spec = { volumeAttributesClassName: metadata.name };
  await Promise.all((await five()).map((claim) => cluster.edit(claims, claim, { spec })));
  await eventually(async () => expect((await breakers())[slow.name]).toBe('open'));
  const warnings = (await five()).map((claim) => cluster.events(claim, 'ProvisioningFailed'));
  expect((await Promise.all(warnings)).flat()).toEqual([]);
  expect((await breakers())[slow.name]).toBe('open');
});

it("shows an outage's cause in status and doctor, until a volume is made", async () => {
  const storageClass = await createClass(cluster, healthy);
  const mend = healthy.script('CreateVolume', Boolean, () => Promise.reject(grpcError('Unauthenticated', 'expired')));
  onTestFinished(mend);
  const ledger = { table: stowage.table, cluster: 'dev' };
  await cluster.edit(storageClasses, storageClass, { metadata: { annotations: { [DEFAULT_CLASS]: 'true' } } });
  onTestFinished(() => cluster.kube.delete(storageClasses, storageClass));
  const claim = await createClaim(cluster, storageClass);
  await eventually(async () => expect((await readBreaker(ledger, healthy.name)).state?.denials).toBeDefined());
  // The verdict is a probe's, and so takes a minute.
  const outage = { since: Date.now(), cause: 'Unauthenticated', error: 'the token has expired' };
  await stowage.table.update({ pk: 'dev#cluster', sk: `breaker#${healthy.name}` }, [
    { path: 'outage', set: outage },
    { path: 'revision', set: 'judged' },
  ]);
  const outageShown = async () =>
    (await command('status')).drivers.find(({ driver }) => driver === healthy.name).outage;
  const [shown, { checks }] = await Promise.all([outageShown(), command('doctor')]);
  expect(shown).toMatchObject({ cause: 'Unauthenticated' });
  expect(checks.find(({ name }) => name === `driver ${healthy.name}`)).toMatchObject({
    result: 'fault',
    detail: expect.stringMatching(/^Every create .*Unauthenticated.*expired/),
  });
  mend();
  await bound(cluster, claim);
  expect(await readBreaker(ledger, healthy.name)).toEqual({});
});

it('does not take a driver for hung because connecting to it outlasts a short timeout', async () => {
  const { distant } = drivers;
  const backend = withBreaker(
    new CsiBackend(distant.name, distant.endpoint, credentials.createInsecure()),
    new Breaker(
      { table: stowage.table, cluster: 'dev', clock: systemClock, newId: randomUUID, log: createLogger('test') },
      distant.name,
    ),
    {
      clock: systemClock,
      namespace: 'default',
      name: 'data',
      uid: 'uid',
      lane: 'lane',
      callsUntil: async () => Infinity,
    },
  );
  distant.script('Probe', Boolean, (_request, proceed) => sleep(2200).then(proceed));
  expect(await backend.capabilities(Date.now() + 2000)).toMatchObject({ create: true });
  expect(await readBreaker({ table: stowage.table, cluster: 'dev' }, distant.name)).toEqual({});
});

describe('the breaker', () => {
  const timeOut = (state, uid, now = 0) => afterTimeout(state, { uid, error: 'late', now });

  it('is not opened by one object, nor by timeouts that are far apart', () => {
    const uids = ['a', 'b', 'c', 'd', 'e'];
    expect(uids.reduce((state) => timeOut(state, 'a'), undefined).openedAt).toBeUndefined();
    expect(uids.reduce((state, uid, index) => timeOut(state, uid, index * 20_000), undefined).openedAt).toBeUndefined();
    expect(uids.reduce((state, uid) => timeOut(state, uid, 7), undefined).openedAt).toBe(7);
  });

  const trial = (state, lane, now = 0) => beforeCall(state, { lane, deadline: now + 10, now });
  const open = { timeouts: {}, lastError: '', openedAt: 0, trials: {} };
  const afterTrials = (state, lanes: string, now = 0) =>
    [...lanes].reduce((each, lane) => trial(each, lane, now), state);

  it('lets one trial through for each of ten lanes, and keeps half of those for new lanes', () => {
    expect(trial(trial(open, 'a'), 'a')).toBe('hold');
    const full = afterTrials(open, 'abcdefghij');
    expect(trial(full, 'k')).toBe('hold');
    const repeating = afterTrials(full, 'abcde', 10);
    expect(trial(repeating, 'f', 10)).toBe('hold');
    expect(trial(repeating, 'k', 10).trials.k).toBe(20);
  });

  it('counts as closed after a minute without a trial', () => {
    expect(openSince(trial(open, 'a', 50_000), 100_000)).toBe(0);
    expect(openSince(open, 100_000)).toBeUndefined();
  });
});

import { describe, expect, it } from 'vitest';
import { runVanished } from '../../functions/pv-save/commands/vanished-actions.ts';
import { pvSave } from '../../functions/pv-save/controller.ts';
import { recordIdOf, recordRequest } from '../../functions/pv-save/records/record.ts';
import { VolumeRecords } from '../../functions/pv-save/records/store.ts';
import { claims, events, persistentVolumes, secrets } from '../../lib/kube/resources.ts';
import { advanceMark, MARK_LEASE, markLeases, readClusterRestoredAt } from '../../lib/ledger/mark.ts';
import { keyOf } from '../../lib/runtime/request.ts';
import { volumeKeyOf } from '../../lib/volumes/identity.ts';

import { scene } from './in-memory.ts';

/** Backs the ledger up while the claim's PV is refused. */
async function backUpUnsaved(at) {
  at.hooks.refusesPvs = true;
  await at.attempt();
  expect((await at.entry()).state.phase).toBe('saving');
  return at.backUp();
}

const BOUNDED = { save: { policy: 'bounded', tries: 2 } };

describe('a ledger that is restored with no sweep since its backup', () => {
  it('saves no PV for a volume that its user has kept since', async () => {
    const at = await scene();
    const restore = await backUpUnsaved(at);
    at.hooks.refusesPvs = false;
    await at.attempt();
    await at.removePv(true);
    at.forgetThePast();
    restore();
    await at.attempt();
    expect([at.pv(), (await at.entry())?.state?.kept]).toEqual([undefined, true]);
  });

  it('deletes no volume that an operator has given a PV since, and kept', async () => {
    const at = await scene(BOUNDED);
    await backUpUnsaved(at);
    const { entries } = await at.warm();
    const entry = await at.entry();
    const state = { ...entry.state, phase: 'discarding', why: 'it was given up' };
    await entries.replace(pvSave, entry, { ...entry, state });
    const restore = at.backUp();
    const byHand = at.api.create(persistentVolumes, { metadata: { name: 'by-hand' }, spec: entry.state.pv.spec });
    await at.attempt();
    expect(await at.entry()).toBeUndefined();
    at.strip(persistentVolumes, byHand);
    at.forgetThePast();
    restore();
    await at.attempt();
    expect([at.volumes.size, (await at.entry())?.state?.kept]).toEqual([1, true]);
  });

  it.for([
    ['a new volume, if its first was given up since', true],
    ['its first volume, if that is still there', false],
  ])('gives a claim that still waits %s', async ([, givenUp]) => {
    const at = await scene(BOUNDED);
    const restore = await backUpUnsaved(at);
    const [first] = at.volumes.values();
    await (givenUp ? at.attempt() : advanceMark(await at.warm()));
    expect(at.volumes.size).toBe(givenUp ? 0 : 1);
    restore();
    at.hooks.refusesPvs = false;
    await at.attempt();
    const { volumeHandle } = at.pv().spec.csi;
    expect([[...at.volumes.values()], volumeHandle === first]).toEqual([[volumeHandle], !givenUp]);
  });
});

describe('a restore that came after a function last compared the marks', () => {
  it('is seen in an entry whose lease ends while the entry is being read', async () => {
    const at = await scene();
    await backUpUnsaved(at);
    const cluster = await at.warm();
    const entry = await at.entry();
    await cluster.entries.replace(pvSave, entry, { ...entry, leasedUntil: cluster.clock.now() + 60_000 });
    const restore = at.backUp();
    await advanceMark(cluster);
    at.forgetThePast();
    restore();
    at.hooks.refusesPvs = false;
    at.hooks.beforeRequest = async () => {
      at.hooks.beforeRequest = async () => {};
      await new Promise(setImmediate);
      at.clock.skip(61_000);
    };
    await at.run(keyOf(claims, at.claim), cluster);
    await at.attempt(cluster);
    expect([at.pv(), (await at.entry())?.state?.kept]).toEqual([undefined, true]);
  });

  it('is seen by the trash, if it is one of etcd', async () => {
    const { api, warm } = await scene();
    const cluster = await warm();
    const { annotations } = api.find(markLeases, MARK_LEASE).metadata;
    for (const _ of [1, 2]) await advanceMark(cluster);
    api.patch(markLeases, api.find(markLeases, MARK_LEASE), { metadata: { annotations } });
    expect(await readClusterRestoredAt(cluster)).toBeGreaterThan(0);
  });
});

it.for(['before', 'after'])('deletes no volume by a restored record that was listed %s the restore', async (when) => {
  const at = await scene();
  await at.attempt();
  const request = recordRequest(recordIdOf(volumeKeyOf(at.pv())), at.pv().metadata.name);
  const restores = { after: at.backUp(), before: undefined };
  await at.removePv(false);
  restores.before = at.backUp();
  at.forgetThePast();
  const cluster = await at.warm();
  await advanceMark(cluster);
  restores[when]();
  if (when === 'after') await at.run(request);
  expect((await new VolumeRecords(cluster).get(request.id)).vanishedAt).toBeDefined();
  const scope = { ...cluster, skipped: { notes: [], lines: [] } };
  await expect(runVanished(scope, ['delete', request.name], {})).rejects.toThrow(/before a restore of the ledger/);
});

it('takes no advance of the mark for a restore, however many come at once', async () => {
  const { hooks, warm } = await scene();
  const other = await warm();
  hooks.beforeRequest = async function advanceFirst({ path }) {
    if (!path.includes('/leases')) return;
    hooks.beforeRequest = async () => {};
    await advanceMark(other);
    hooks.beforeRequest = advanceFirst;
  };
  expect((await warm()).restoreId).toBeUndefined();
});

describe('a worker that stalls past its lease', () => {
  /** The next attempt stalls in its first call to the driver, while `meanwhile` runs. */
  function stall({ backend, clock }, meanwhile = async () => {}) {
    const { capabilities } = backend;
    backend.capabilities = async () => {
      backend.capabilities = capabilities;
      clock.skip(120_000);
      await meanwhile();
      return capabilities();
    };
  }
  const warnings = ({ api }) => api.all(events).filter(({ type }) => type === 'Warning');

  it('reports no failure on a claim that another worker has provisioned', async () => {
    const at = await scene();
    stall(at, at.attempt);
    await at.attempt();
    expect([at.volumes.size, at.pv()?.kind, warnings(at)]).toEqual([1, 'PersistentVolume', []]);
  });

  it('reports no failure of a deletion that it never asked for', async () => {
    const at = await scene();
    await at.attempt();
    at.strip(claims, at.claim);
    at.api.patch(persistentVolumes, at.pv(), { status: { phase: 'Released' } }, { status: true });
    stall(at);
    const stalled = await at.run(keyOf(persistentVolumes, at.pv()));
    expect(stalled).toMatchObject({ reason: expect.stringContaining('lease') });
    expect([at.volumes.size, warnings(at)]).toEqual([1, []]);
    await at.run(keyOf(persistentVolumes, at.pv()));
    expect(at.volumes.size).toBe(0);
  });
});

it('keeps a restored entry whose volume is gone, until the Secret is back with which the driver can say so', async () => {
  const at = await scene(BOUNDED);
  at.backend.isMissing = async (handle) => ![...at.volumes.values()].includes(handle);
  await backUpUnsaved(at);
  const { entries } = await at.warm();
  const entry = await at.entry();
  const secret = { namespace: 'default', name: 'provisioner' };
  const state = { ...entry.state, phase: 'discarding', why: 'it was given up', restored: true, secret };
  await entries.replace(pvSave, entry, { ...entry, state });
  at.volumes.clear();
  at.forgetThePast();
  for (let attempts = 0; attempts < 3; attempts++) await at.attempt();
  expect((await at.entry()).state.kept).toBe(true);
  at.api.create(secrets, { metadata: secret, data: {} });
  await at.attempt();
  expect(await at.entry()).toBeUndefined();
});

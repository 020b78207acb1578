import { expect, it } from 'vitest';
import { nextRepair } from '../../functions/trash/hold/decide.ts';
import { readHoldObjects } from '../../functions/trash/hold/observe.ts';
import { MINUTE, SECOND } from '../../lib/clock.ts';
import { Kube } from '../../lib/kube/client.ts';
import { claims, events, persistentVolumes } from '../../lib/kube/resources.ts';
import { everyCall, runSchedule } from './schedule.ts';
import { DRIVER } from './sim/driver.ts';
import { CALM } from './sim/faults.ts';
import { World } from './sim/world.ts';
import { userOf } from './user.ts';

/** Faults that the campaign has found. They are named by their kind of call, since a call's number can change. */
it.each([
  [
    'a Secret whose create lands late does not outlive its client',
    'storage-client',
    'storage-client: api POST secrets',
    'late-write',
  ],
  [
    'an entry that a stalled worker restores settles without its source',
    'pv-save',
    'pv-save: driver create',
    'stall-after',
  ],
  [
    'a stalled worker makes no volume for a client that has left',
    'storage-client',
    'pv-save: api POST events',
    'stall-after',
  ],
  [
    'two PVs of one volume do not delete it at once',
    'second-thoughts',
    'pv-save: api DELETE persistentvolumes',
    'error',
  ],
  [
    'a twin whose hold ends late does not delete its volume beside the other PV',
    'second-thoughts',
    'pv-save: api POST persistentvolumeclaims',
    'late-write',
  ],
  [
    'a PV that a stalled worker writes anew after a purge does not stay',
    'trash',
    'trash: api POST persistentvolumes',
    'stall-before',
  ],
])('%s', async (_, scenario, site, wanted) => {
  const schedules = await everyCall(scenario);
  const matching = schedules.filter(({ call, fault }) => call?.site === site && fault === wanted);
  expect(matching).not.toEqual([]);
  for (const { name } of matching) expect((await runSchedule(name)).violation, name).toBeUndefined();
});

/** A claim that has just got its PV, and the entry that a second worker with a stale view would record. */
async function provisioned() {
  const settings = { drivers: { [DRIVER]: { endpoint: 'driver:1' } } };
  const world = new World({ seed: 1, plan: CALM, controllers: ['pv-save'], settings });
  const user = userOf(world);
  const written = [];
  world.table.watchers.push((item) => written.push(item));
  world.bridge.start();
  world.startSweep();
  user.storageClass('standard');
  user.claim('data');
  await world.scheduler.run(10 * SECOND);
  const staleEntry = written.find(({ state }) => state?.includes('"creating"'));
  return { world, user, name: user.volumeOf('data').metadata.name, staleEntry };
}

it('keeps a retained volume whose request a second worker recorded, though the history of its PV is lost', async () => {
  const { world, user, name, staleEntry } = await provisioned();
  user.edit(persistentVolumes, name, { spec: { persistentVolumeReclaimPolicy: 'Retain' } });
  user.remove(claims, 'data');
  user.remove(persistentVolumes, name);
  await world.scheduler.run(10 * SECOND);

  world.api.compact();
  world.table.put(staleEntry);
  await world.scheduler.run(5 * MINUTE);
  expect(world.driver.named(name)).toBeDefined();
  expect(world.api.all(persistentVolumes)).toEqual([]);
  expect(world.entries('pv-save').map(({ state }) => JSON.parse(state).kept)).toEqual([true]);
});

function savedUnder(persistentVolumeReclaimPolicy: string) {
  const saved = JSON.stringify({ metadata: { name: 'pv' }, spec: { persistentVolumeReclaimPolicy } });
  return { metadata: { name: 'pv', uid: 'placeholder', annotations: { 'stowage.dev/pv': saved } } };
}

it('writes a PV anew under the Retain that its user set after a worker had read its placeholder', async () => {
  const answers = [
    savedUnder('Delete'),
    undefined,
    savedUnder('Retain'),
    savedUnder('Retain'),
    undefined,
    savedUnder('Retain'),
  ];
  const kube = new Kube(async () => {
    const answer = answers.shift();
    return { status: answer ? 200 : 404, body: JSON.stringify(answer ?? { code: 404, reason: 'NotFound' }) };
  });
  expect(nextRepair(await readHoldObjects(kube, 'pv'), 0)).toMatchObject({
    do: 'recreate-pv',
    saved: { spec: { persistentVolumeReclaimPolicy: 'Retain' } },
  });
});

it("keeps a retained volume whose request a second worker recorded, though the claim's Events are gone too", async () => {
  const { world, user, name, staleEntry } = await provisioned();
  world.table.put(staleEntry);
  user.edit(persistentVolumes, name, { spec: { persistentVolumeReclaimPolicy: 'Retain' } });
  user.remove(claims, 'data');
  user.remove(persistentVolumes, name);
  await world.scheduler.run(5 * SECOND);

  for (const event of world.api.all(events)) world.api.delete(events, event);
  world.api.compact();
  await world.scheduler.run(5 * MINUTE);
  expect(world.driver.named(name)).toBeDefined();
  expect([world.api.all(persistentVolumes), world.entries('pv-save')]).toEqual([[], []]);
});

it.each([
  ["a PV that is written anew keeps its provisioner's finalizer", 'trash/741'],
  ['so does one that Kubernetes binds first', 'trash/852'],
  ["one refusal does not end the record of a sidecar's create", 'adoption/fail-back/355/error'],
])('%s', async (_, schedule) => {
  expect((await runSchedule(schedule)).violation).toBeUndefined();
});

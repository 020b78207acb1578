import { expect, it } from 'vitest';
import { MINUTE, SECOND } from '../../lib/clock.ts';
import { EBS_DRIVER } from '../../lib/config/driver.ts';
import { claims, events, persistentVolumes } from '../../lib/kube/resources.ts';
import { CALM } from './sim/faults.ts';
import { World } from './sim/world.ts';
import { userOf } from './user.ts';

const LIMITS = { Describe: [100, 20], CreateVolume: [100, 5], DeleteVolume: [100, 5], ModifyVolume: [50, 5] };
const NAMES = Array.from({ length: 300 }, (_, index) => `data-${index}`);
/** The bucket goes at once, and the rest at its refill rate. */
const ALLOWED = ((NAMES.length - 100) / 5) * SECOND;

async function begin({ seed = 1, concurrency = 50, faultAt = CALM.faultAt } = {}) {
  const settings = { drivers: { [EBS_DRIVER]: { native: true } } };
  const world = new World({ seed, plan: { ...CALM, faultAt }, controllers: ['pv-save', 'modify'], settings });
  Object.assign(world.ebs, { limits: LIMITS, workTime: [SECOND, 3 * SECOND] });
  for (const queue of world.queues.values()) queue.concurrency = concurrency;
  const user = userOf(world);
  user.storageClass('standard');
  world.bridge.start();
  world.startSweep();
  await world.scheduler.run(SECOND);

  /** Does `act` to every name, and measures the time and the requests until all are `finished`. */
  const measure = async (what, act, finished, names = NAMES) => {
    const [start, first] = [world.scheduler.now, world.ebs.requests.length];
    for (const name of names) act(name);
    while (!names.every(finished) && world.scheduler.now < start + 10 * MINUTE) await world.scheduler.run(250);
    const all = world.ebs.requests.slice(first);
    const own = all.filter(({ caller }) => caller !== 'attacher');
    const figures = {
      took: world.scheduler.now - start,
      requests: own.length,
      describes: own.filter(({ action }) => action.startsWith('Describe')).length,
      throttled: own.filter(({ throttled }) => throttled).length,
      attacherThrottled: all.filter(({ caller, throttled }) => caller === 'attacher' && throttled).length,
    };
    if (process.env.PRINT_FIGURES) process.stdout.write(`${what}: ${JSON.stringify(figures)}\n`);
    return figures;
  };
  const createAll = (names = NAMES) => measure('create', user.claim, user.volumeOf, names);
  return { world, user, measure, createAll };
}

/** Someone else in the account makes this request at a steady rate. */
function share(world, action, perSecond) {
  Promise.try(() => world.ebs.admit(action, 'attacher')).catch(() => {});
  world.scheduler.after(SECOND / perSecond, () => share(world, action, perSecond));
}

it.for([1, 2, 3])("creates 300 volumes near EC2's limits, and leaves the attacher room (seed %i)", async (seed) => {
  const { world, createAll } = await begin({ seed });
  share(world, 'DescribeVolumes', 5);
  const { took, requests, throttled, attacherThrottled } = await createAll();
  expect(took).toBeLessThanOrEqual(1.25 * ALLOWED);
  expect(throttled / requests).toBeLessThan(0.05);
  expect(attacherThrottled).toBe(0);
  // Two hundred claims wait for a turn, and only the few that are throttled or time out may get a warning.
  const warnings = world.api.all(events).flatMap(({ type, message }) => (type === 'Warning' ? [message] : []));
  expect(warnings.length).toBeLessThan(0.1 * NAMES.length);
  expect(warnings.join()).not.toContain('circuit breaker');
});

it('expands and deletes 300 volumes with few requests throttled', async () => {
  const { world, user, measure, createAll } = await begin();
  await createAll();
  await world.scheduler.run(MINUTE);
  const grow = (name) => user.edit(claims, name, { spec: { resources: { requests: { storage: '2Gi' } } } });
  const grown = await measure('expand', grow, (name) => user.volumeOf(name).spec.capacity.storage === '2Gi');
  expect(grown.throttled / grown.requests).toBeLessThan(0.05);
  expect(grown.took).toBeLessThan(5 * MINUTE);

  await world.scheduler.run(MINUTE);
  const none = () => world.api.all(persistentVolumes).length === 0;
  const deleted = await measure('delete', (name) => user.forceRemove(claims, name), none);
  expect(deleted.took).toBeLessThanOrEqual(1.25 * ALLOWED);
  expect(deleted.throttled / deleted.requests).toBeLessThan(0.05);
});

it('slows down when someone else has emptied the bucket', async () => {
  const { world, createAll } = await begin();
  for (let taken = 0; taken < 100; taken++) world.ebs.admit('CreateVolume', 'attacher');
  const { took, throttled } = await createAll();
  expect(took).toBeLessThan(2 * MINUTE);
  expect(throttled).toBeLessThan(120);
});

it("writes only its own entry and its volume's record for a lone claim", async () => {
  const { world, createAll } = await begin();
  const before = world.calls.length;
  await createAll(['data']);
  await world.scheduler.run(SECOND);
  const writes = world.calls
    .slice(before)
    .filter(({ site, write }) => write && /^pv-save: ledger (?!put cluster)/.test(site));
  expect(writes.map(({ site }) => site.split(' ').slice(2).join(' '))).toEqual([
    'put work',
    'put work',
    'put volumes',
    'delete work',
  ]);
});

it('goes on unpaced while the ledger refuses to count', async () => {
  const { createAll } = await begin({ faultAt: ({ site }) => (site.endsWith(' ec2') ? 'error' : undefined) });
  expect((await createAll(NAMES.slice(0, 20))).took).toBeLessThan(10 * SECOND);
});

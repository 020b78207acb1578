import { MINUTE, SECOND } from '../../lib/clock.ts';
import { inUse } from './promises/in-use.ts';
import { listed } from './promises/listed.ts';
import { noLeak } from './promises/no-leak.ts';
import { secrecy } from './promises/secrecy.ts';
import { truthfulStatus } from './promises/truthful-status.ts';
import { Wishes } from './promises/wishes.ts';
import { SCENARIOS } from './scenarios/index.ts';
import { CALM, FAULTS, faultsFor, randomFaults, singleFault } from './sim/faults.ts';
import { LATEST_WRITE } from './sim/process.ts';
import { Random } from './sim/random.ts';
import { World } from './sim/world.ts';
import { userOf } from './user.ts';

/** A crashed worker's message returns after 12 minutes, and a backoff or the sweep's list takes up to 5. */
const CONVERGENCE_LIMIT = 20 * MINUTE;
/** In seconds. */
const LONGEST_AMBUSH = 5;
/** What a function reads to learn that the cluster and the ledger are still the ones that it knows. */
const OF_EVERY_INVOCATION = ['kube-system', 'binding', 'mark', 'stowage-ledger'];
/** Between two such calls, it makes no difference when a user changes a PV. */
const BEARS_ON_VOLUME = /api (GET|POST|PATCH|DELETE) persistentvolume|driver delete/;

/**
 * A schedule's name is all that it takes to run it again:
 * - `pv-save/17` is the random schedule of seed 17;
 * - `pv-save/bounded` is the story under that variant, with no fault;
 * - `pv-save/bounded/12/crash-after` is the same with one fault, at call 12;
 * - `trash/csi/12/sets-retain` has no fault, but a user who acts while call 12 is on its way.
 */
function parse(name: string) {
  const [scenarioName, second, call, fault] = name.split('/');
  const scenario = Object.hasOwn(SCENARIOS, scenarioName) && SCENARIOS[scenarioName];
  if (scenario && /^\d+$/.test(second)) {
    const seed = Number(second);
    const random = new Random(seed, 'faults');
    return { scenario, seed, variant: random.pick(Object.keys(scenario.variants)), plan: randomFaults(random) };
  }
  const intrusion = scenario?.intrusions?.includes(fault) && { at: Number(call), name: fault };
  const known =
    scenario && Object.hasOwn(scenario.variants, second) && (!call || intrusion || Object.hasOwn(FAULTS, fault));
  if (!known) throw new Error(`no schedule is named "${name}"`);
  const plan = call && !intrusion ? singleFault(Number(call), fault) : CALM;
  return { scenario, seed: 0, variant: second, plan, scripted: true, intrusion };
}

/** A window between two calls is too short to hit by chance, so this move waits a while for some calls to be made. */
function ambush(world: World, move, calls: number) {
  let remaining = calls;
  const spring = () => world.callWatchers.delete(watch) && world.scheduler.after(0, move);
  const watch = ({ fault }) => (--remaining === 0 || fault) && spring();
  world.callWatchers.add(watch);
  world.scheduler.after(LONGEST_AMBUSH * SECOND, spring);
}

/** Bursts of moves, with pauses that range from none to longer than a lease. */
function improvise(world: World, moves, random: Random) {
  const longestPause = random.pick([2, 10, 40]) * SECOND;
  let time = 0;
  return Array.from({ length: random.between(8, 30) }, () => {
    const move = random.pick(moves);
    time += random.spread(10, longestPause) / SECOND;
    return [time, random.chance(0.5) ? move : () => ambush(world, move, random.between(1, 25))];
  });
}

const complaints = (checks, kind: string) => checks.flatMap((check) => [...(check[kind]?.() ?? [])]);

/** Returns the calls that were made until things came to rest. It must then stay so while late writes land. */
async function converge(world: World, checks, run) {
  const limit = world.scheduler.now + CONVERGENCE_LIMIT;
  const unfinished = () => [...complaints(checks, 'unfinished'), ...(world.idle ? [] : ['work is under way'])];
  for (let pause = SECOND; !world.violation; pause = Math.min(2 * pause, 17 * SECOND)) {
    if (unfinished().length === 0) {
      const calls = [...world.calls];
      await run(LATEST_WRITE);
      if (unfinished().length === 0) return calls;
    } else if (world.scheduler.now > limit) world.violate(`no convergence: ${unfinished().join('; ')}`);
    await run(pause);
  }
  return world.calls;
}

/** Runs one schedule to its end, or to the first broken promise. */
export async function runSchedule(name: string, { sabotage = undefined, trace = undefined } = {}) {
  const { scenario, seed, variant, plan, scripted, intrusion } = parse(name);
  const settings = scenario.variants[variant];
  const world = new World({ seed, plan, settings, controllers: scenario.controllers, sabotage, trace });
  const random = new Random(seed, 'users');
  const wishes = new Wishes(world);
  const leaks = noLeak(world, wishes);
  const holds = listed(world, wishes);
  const promises = [leaks, holds, inUse(world, wishes), truthfulStatus(world, wishes)];
  const play = scenario.begin(world, userOf(world), random, variant, wishes);
  const checks = [...promises, secrecy(world, play.secrets), play];
  const run = (ms: number) =>
    world.scheduler.run(ms, () => {
      if (world.touched) for (const complaint of complaints(checks, 'broken')) world.violate(complaint);
      world.touched = false;
      return world.violation;
    });

  const actions = scripted ? play.story : improvise(world, play.moves, random);
  const length = (actions.at(-1)[0] + LONGEST_AMBUSH + (scripted ? 0 : random.between(1, 50))) * SECOND;
  for (const [second, act] of actions) world.scheduler.after(second * SECOND, act);
  for (let i = 0; i < plan.upsets; i++) world.scheduler.after(random.between(0, length), () => world.upset());
  if (intrusion)
    world.callWatchers.add(({ index }) => index === intrusion.at && world.scheduler.after(0, play[intrusion.name]));
  world.bridge.start();
  world.startSweep();
  await run(length);
  const calmAt = world.scheduler.now;
  if (!scripted) world.calmDown();
  play.end?.();
  const calls = await converge(world, checks, run);

  // Virtual time never yields to the event loop, which signals and the test runner need.
  await new Promise(setImmediate);
  return {
    violation: world.violation,
    seen: play.seen,
    calls,
    calmAt,
    steps: world.scheduler.steps,
    keptInDoubt: leaks.keptInDoubt() + holds.keptInDoubt(),
  };
}

/** Records the story of each variant, and names a schedule for every fault or user that each of its calls can meet. */
export async function everyCall(scenarioName: string) {
  const schedules = [];
  const { variants, recorded = Object.keys(variants), intrusions = [] } = SCENARIOS[scenarioName];
  for (const variant of recorded) {
    const name = `${scenarioName}/${variant}`;
    const { calls, calmAt } = await runSchedule(name);
    // After the story the sweep only repeats itself, as do the checks with which each invocation begins.
    const isFirst = ({ site, index }, among) => among.find((call) => call.site === site).index === index;
    const checks = calls.filter(({ write, detail }) => !write && OF_EVERY_INVOCATION.includes(detail));
    const telling = (call) =>
      checks.includes(call) ? isFirst(call, checks) : call.at <= calmAt || isFirst(call, calls);
    schedules.push({ name });
    for (const call of calls.filter(telling)) {
      // A read has no effect, so to die after it is to die before it.
      const faults = faultsFor(call).filter((fault) => call.write || fault !== 'crash-after');
      for (const fault of [...faults, ...(BEARS_ON_VOLUME.test(call.site) ? intrusions : [])])
        schedules.push({ name: `${name}/${call.index}/${fault}`, call, fault });
    }
  }
  return schedules;
}

import { availableParallelism, cpus } from 'node:os';
import { Command, InvalidArgumentError, Option } from 'commander';
import { MINUTE } from '../../lib/clock.ts';
import { Pool } from './pool.ts';
import { figure, resultsTable } from './results.ts';
import { SABOTAGE } from './sabotage.ts';
import { SCENARIOS } from './scenarios/index.ts';
import { everyCall, runSchedule } from './schedule.ts';
import { SOAK_SABOTAGE } from './soak/sabotage.ts';

const MOST_REPORTED = 5;
const SAFEGUARDS = Object.keys({ ...SABOTAGE, ...SOAK_SABOTAGE });

function wholeNumber(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError('Expected a whole number.');
  return Number(text);
}

const program = new Command('npm run faults --')
  .description('Runs simulated schedules on a virtual clock, and then a soak of the real local stack.')
  .addOption(new Option('--only <part>', 'run one part').choices(['simulation', 'calls', 'random', 'soak']))
  .addOption(new Option('--scenario <names...>', 'simulate these scenarios').choices(Object.keys(SCENARIOS)))
  .addOption(new Option('--concern <names...>').choices(Object.keys(SCENARIOS)).hideHelp())
  .option('--count <n>', 'random schedules, over all scenarios', wholeNumber, 10_000)
  .option('--seed <n>', "the first random schedule's seed, and the soak's", wholeNumber, 1)
  .option('--soak-seconds <n>', 'how long the soak churns', wholeNumber, 360)
  .option('--jobs <n>', 'threads for the simulation', wholeNumber, availableParallelism())
  .option('--replay <schedule>', 'run one schedule, and print every step')
  .addOption(new Option('--without <safeguard>', 'take a safeguard away').choices(SAFEGUARDS))
  .parse();
const options = program.opts();
if (options.without && !(options.without in SABOTAGE) && options.only !== 'soak') {
  program.error(`error: --without ${options.without} needs --only soak`);
}
const scenarios: string[] = options.scenario ?? options.concern ?? Object.keys(SCENARIOS);
const wanted = (...parts: string[]) => !options.only || parts.includes(options.only);

function report(name: string, violation: string) {
  process.exitCode = 1;
  const without = options.without ? ` --without ${options.without}` : '';
  console.log(`FAILED ${violation}\n  npm run faults -- --replay ${name}${without}`);
}

async function runAll(pool: Pool, title: string, names: string[]) {
  const summaries = await pool.run(names, options.without);
  const failed = summaries.filter(({ violation }) => violation);
  // One of each kind comes first, so that a common violation does not hide a rare one.
  const kinds = Map.groupBy(failed, ({ violation }) => violation.replace(/pvc-\S+|\d+|\b[a-e]\b/g, '').slice(0, 80));
  const examples = new Set([...kinds.values().map(([first]) => first), ...failed]);
  for (const { name, violation } of examples.values().take(MOST_REPORTED)) report(name, violation);
  if (names.length > 0) console.log(`${title}: ${figure(names.length)} schedules, ${failed.length} violations`);
  return summaries;
}

async function simulate(): Promise<string> {
  await using pool = new Pool(Math.max(1, options.jobs));
  const length = wanted('simulation', 'random') ? Math.ceil(options.count / scenarios.length) : 0;
  const rows = [];
  for (const scenario of scenarios) {
    const started = process.cpuUsage();
    const singleFaults = wanted('simulation', 'calls') ? (await everyCall(scenario)).map(({ name }) => name) : [];
    const seeded = Array.from({ length }, (_, index) => `${scenario}/${options.seed + index}`);
    const calls = await runAll(pool, `${scenario}, every call`, singleFaults);
    const random = await runAll(pool, `${scenario}, random`, seeded);
    rows.push({ scenario, calls, random, cpu: process.cpuUsage(started) });
  }
  return resultsTable(rows);
}

async function campaign() {
  const results = wanted('simulation', 'calls', 'random') ? [await simulate()] : [];
  if (wanted('soak')) {
    const { soak } = await import('./soak/soak.ts');
    const { summary, violations } = await soak(options.soakSeconds, options.seed, options.without);
    if (violations.length > 0) process.exitCode = 1;
    results.push(summary);
  }
  const minutes = Math.round(performance.now() / MINUTE);
  const hardware = `${availableParallelism()} cores (${cpus()[0]?.model})`;
  console.log(['', `This run took ${minutes} minutes on ${hardware}.`, ...results].join('\n\n'));
}

if (options.replay) {
  const run = runSchedule(options.replay, { sabotage: SABOTAGE[options.without]?.sabotage, trace: console.log });
  const { violation } = await run.catch((error) => program.error(`error: ${error.message}`));
  if (violation) report(options.replay, violation);
} else await campaign();

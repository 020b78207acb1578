import { Command, InvalidArgumentError, Option } from 'commander';
import { SABOTAGE } from './sabotage.ts';
import { SCENARIOS } from './scenarios/index.ts';
import { everyCall, runSchedule } from './schedule.ts';

const MOST_REPORTED = 5;

function wholeNumber(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError('Expected a whole number.');
  return Number(text);
}

const program = new Command('npm run faults --')
  .description('Runs the fault campaign on a virtual clock, and then a soak of the real local stack.')
  .addOption(new Option('--only <part>', 'run one part').choices(['simulation', 'calls', 'random', 'soak']))
  .addOption(new Option('--concern <name>', 'simulate one concern').choices(Object.keys(SCENARIOS)))
  .option('--count <n>', 'random schedules, over all concerns', wholeNumber, 10_000)
  .option('--seed <n>', "the first random schedule's seed, and the soak's", wholeNumber, 1)
  .option('--soak-seconds <n>', 'how long the soak churns', wholeNumber, 600)
  .option('--replay <schedule>', 'run one schedule, and print every step')
  .addOption(new Option('--without <safeguard>', 'take a safeguard away').choices(Object.keys(SABOTAGE)))
  .parse();
const options = program.opts();
const sabotage = SABOTAGE[options.without]?.sabotage;
const concerns = options.concern ? [options.concern] : Object.keys(SCENARIOS);
const wanted = (...parts: string[]) => !options.only || parts.includes(options.only);

function report(name: string, violation: string) {
  process.exitCode = 1;
  console.log(
    `FAILED ${violation}\n  npm run faults -- --replay ${name}${sabotage ? ` --without ${options.without}` : ''}`,
  );
}

async function runAll(title: string, names: string[]) {
  const started = process.cpuUsage();
  const sites = new Set<string>();
  const totals = { steps: 0, faults: 0, violations: 0 };
  for (const name of names) {
    const {
      violation,
      calls = [],
      steps = 0,
    } = await runSchedule(name, { sabotage }).catch((error) => ({ violation: error.stack }));
    const faulted = calls.filter(({ fault }) => fault);
    for (const { site } of faulted) sites.add(site);
    totals.steps += steps;
    totals.faults += faulted.length;
    if (violation && ++totals.violations <= MOST_REPORTED) report(name, violation);
  }
  const { user, system } = process.cpuUsage(started);
  console.log(
    `${title}: ${names.length} schedules, ${totals.steps} steps, ${totals.faults} faults at ${sites.size} kinds of call, ` +
      `${totals.violations} violations, ${Math.round((user + system) / 1e6)} s of CPU`,
  );
}

async function campaign() {
  for (const concern of wanted('simulation', 'calls') ? concerns : []) {
    await runAll(
      `${concern}, every call`,
      (await everyCall(concern)).map(({ name }) => name),
    );
  }
  const length = Math.ceil(options.count / concerns.length);
  for (const concern of wanted('simulation', 'random') ? concerns : []) {
    await runAll(
      `${concern}, random`,
      Array.from({ length }, (_, index) => `${concern}/${options.seed + index}`),
    );
  }
  if (wanted('soak')) {
    const { soak } = await import('./soak/soak.ts');
    if (!(await soak(options.soakSeconds, options.seed))) process.exitCode = 1;
  }
}

if (options.replay) {
  const run = runSchedule(options.replay, { sabotage, trace: console.log });
  const { violation } = await run.catch((error) => program.error(`error: ${error.message}`));
  if (violation) report(options.replay, violation);
} else await campaign();

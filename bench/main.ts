import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { join, resolve } from 'node:path';
import { Command, InvalidArgumentError, Option } from 'commander';
import { packageFile } from '../lib/package-file.ts';
import { measureAudit } from './audit.ts';
import { countCalls } from './calls.ts';
import { drawChart } from './chart.ts';
import { measureColdStarts } from './cold-start.ts';
import { stowage } from './contenders.ts';
import { type Isolation, measureIsolation } from './isolation.ts';
import { measureMemory } from './memory.ts';
import { type Race, race, time } from './race.ts';
import * as report from './report.ts';
import { WORKLOADS } from './workloads.ts';

const PARTS = ['race', 'scaling', 'isolation', 'cold-start', 'calls', 'memory', 'audit'];
const SCALING_SIZES: [number, number] = [200, 2000];

function sidecarFolder(path: string): string {
  const folder = resolve(process.env.INIT_CWD ?? '.', path);
  const missing = WORKLOADS.flatMap(({ sidecar }) => (sidecar && !existsSync(join(folder, sidecar)) ? [sidecar] : []));
  if (missing.length > 0) throw new InvalidArgumentError(`it lacks ${missing.join(' and ')}`);
  return folder;
}

function runCount(text: string): number {
  if (!/^[1-9]\d?$/.test(text)) throw new InvalidArgumentError('expected a number from 1 to 99');
  return Number(text);
}

const ids = WORKLOADS.map(({ id }) => id);
const options = new Command('npm run bench --')
  .description("measure Stowage beside Kubernetes' own controllers (Linux only)")
  .option('--sidecars <folder>', 'holds csi-provisioner and csi-resizer; without it they are not run', sidecarFolder)
  .option('--runs <count>', 'for each median', runCount, 5)
  .addOption(new Option('--parts <parts...>', 'measure only these').choices(PARTS).default(PARTS))
  .addOption(new Option('--work <workloads...>', 'race and scale only these').choices(ids).default(ids))
  .option('--write', 'put the figures and the chart into docs/')
  .parse()
  .opts<{ sidecars?: string; runs: number; parts: string[]; work: string[]; write?: boolean }>();

/** Prints a part's figures, and with --write puts them between its markers in a docs page. */
function publish(page: string, part: string, figures: string): void {
  console.log(`\n${figures}\n`);
  if (!options.write) return;
  const file = packageFile('docs', page);
  const marked = new RegExp(`(?<=<!-- ${part} -->\n)[^]*?(?=<!-- end -->)`);
  writeFileSync(
    file,
    readFileSync(file, 'utf8').replace(marked, () => `${figures}\n`),
  );
}

const { parts, runs, sidecars } = options;
const workloads = WORKLOADS.filter(({ id }) => options.work.includes(id));

if (parts.includes('race')) {
  const races: Race[] = [];
  for (const workload of workloads) races.push(await race(workload, runs, sidecars));
  const machine = `${availableParallelism()} cores of ${cpus()[0]?.model}, Node ${process.versions.node}`;
  publish(
    'design/benchmark.md',
    'race',
    `Median of ${runs} runs (fastest–slowest), on ${machine}.\n\n${report.reportRaces(races)}`,
  );
  if (options.write) writeFileSync(packageFile('docs/design/benchmark.svg'), drawChart(races));
  if (races.some(({ ours }) => ours.flaws.length > 0)) process.exitCode = 1;
}
if (parts.includes('scaling')) {
  const rows: report.Scaling[] = [];
  for (const workload of workloads.filter(({ id }) => id !== 'admit-shared')) {
    const [few, many] = SCALING_SIZES;
    const timings: report.Scaling['timings'] = [
      await time(stowage, workload, 1, few),
      await time(stowage, workload, 1, many),
    ];
    rows.push({ title: workload.id, sizes: SCALING_SIZES, timings });
  }
  publish('design/benchmark.md', 'scaling', report.reportScaling(rows));
}
if (parts.includes('isolation')) {
  const measured: Isolation[] = [];
  for (let run = 0; run < runs; run++) measured.push(await measureIsolation());
  publish('design/benchmark.md', 'isolation', report.reportIsolation(measured));
}

if (parts.includes('cold-start'))
  publish('design/benchmark.md', 'cold-start', report.reportColdStarts(await measureColdStarts()));
if (parts.includes('calls')) {
  const counted = await countCalls();
  publish('design/benchmark.md', 'calls', report.reportCalls(counted));
  publish('reference/cost.md', 'cost', report.reportCost(counted));
}
if (parts.includes('memory')) publish('design/benchmark.md', 'memory', report.reportMemory(await measureMemory()));
if (parts.includes('audit')) publish('design/benchmark.md', 'audit', report.reportAudit(await measureAudit()));

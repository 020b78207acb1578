import { Gauge, Registry } from 'prom-client';
import { enabledControllers } from '../../functions/index.ts';
import { type Clock, MINUTE, SECOND } from '../../lib/clock.ts';
import type { ClusterSettings } from '../../lib/config/schema.ts';
import { errorMessage } from '../../lib/errors.ts';
import { type HealthReport, readReport } from '../../lib/health/report.ts';
import type { ClientPorts, QueueDepth } from '../../lib/hosts/ports.ts';
import type { Logger } from '../../lib/log.ts';
import { within } from '../../lib/timeouts.ts';
import { GAUGES, queueSamples, reportSamples, type Sample } from './samples.ts';

/** Where the figures about the rest of Stowage come from. Each read costs the same, whatever the cluster's size. */
interface Sources {
  /** Undefined if no sweep has left one. */
  report(): Promise<HealthReport | undefined>;
  /** By controller. */
  queues: Map<string, () => Promise<QueueDepth>>;
}

export const sourcesOf = ({ queues, table }: ClientPorts, cluster: string, settings: ClusterSettings): Sources => ({
  report: () => readReport(table, cluster),
  queues: new Map(enabledControllers(settings).map(({ name }) => [name, () => queues.depth(name)])),
});

interface ScraperOptions {
  sources: Sources;
  clock: Clock;
  log: Logger;
}

const REPORT_INTERVAL = 15 * SECOND;
const QUEUE_INTERVAL = MINUTE;
/** Well within Prometheus' default of ten seconds for a scrape. */
const READ_TIMEOUT = 4 * SECOND;

/** Reads at most once in `interval`, however often it is asked. A source that fails or hangs gives only `source_up` 0. */
function cachedSource(
  { clock, log }: ScraperOptions,
  source: string,
  interval: number,
  read: () => Promise<Sample[]>,
): () => Promise<Sample[]> {
  const readInTime = async (): Promise<Sample[]> => {
    try {
      const samples = await within(clock, READ_TIMEOUT, 'it gave no answer in time', read());
      return [['source_up', 1, { source }], ...samples];
    } catch (error) {
      log.warn({ source, error: errorMessage(error) }, 'could not read a source of metrics');
      return [['source_up', 0, { source }]];
    }
  };
  let last: { samples: Promise<Sample[]>; at: number } | undefined;
  return () => {
    if (!last || clock.now() - last.at >= interval) last = { samples: readInTime(), at: clock.now() };
    return last.samples;
  };
}

function exposition(samples: Sample[]): Promise<string> {
  const registry = new Registry();
  for (const [name, own] of Map.groupBy(samples, ([each]) => each)) {
    const labelNames = Object.keys(own[0]?.[2] ?? {});
    const gauge = new Gauge({ name: `stowage_${name}`, help: GAUGES[name], labelNames, registers: [registry] });
    for (const [, value, labels = {}] of own) gauge.set(labels, value);
  }
  return registry.metrics();
}

/** Returns the function that renders /metrics: this replica's `own` metrics, the health report's and the queues'. */
export function scraper(own: Registry, options: ScraperOptions): () => Promise<string> {
  const { sources, clock } = options;
  const readers = [
    cachedSource(options, 'ledger', REPORT_INTERVAL, async () => reportSamples(await sources.report(), clock.now())),
    ...[...sources.queues].map(([concern, depth]) =>
      cachedSource(options, `queue/${concern}`, QUEUE_INTERVAL, async () => queueSamples(concern, await depth())),
    ),
  ];
  return async () => {
    const samples = await Promise.all(readers.map((read) => read()));
    return [await own.metrics(), await exposition(samples.flat())].join('\n');
  };
}

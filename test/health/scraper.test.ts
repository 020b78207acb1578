import { pino } from 'pino';
import { Registry } from 'prom-client';
import { expect, it } from 'vitest';
import { scraper } from '../../bridge/health/scraper.ts';
import { MINUTE, SECOND, systemClock } from '../../lib/clock.ts';

const REPORT = {
  at: 10 * MINUTE,
  swept: true,
  consumers: [
    { controller: 'pv-save', askedAt: 10 * MINUTE, lagMs: 1500, problems: [{ check: 'driver', reason: 'x' }] },
  ],
  work: { groups: [{ controller: 'pv-save', state: 'kept', count: 3, oldestAt: MINUTE }], stuck: 0, unreadable: 0 },
  drivers: [],
};
const DEPTH = { waiting: 7, inFlight: 0, delayed: 0, deadLetters: 0 };

/** Its clock stands still until `time.now` is set, and a read times out after 20 ms. */
function scraperOf({ report = async () => REPORT, depth = async () => DEPTH }) {
  const time = { now: REPORT.at };
  const clock = { now: () => time.now, sleep: (_ms, signal) => systemClock.sleep(20, signal) };
  const sources = { report, queues: new Map([['pv-save', depth]]) };
  const text = scraper(new Registry(), { sources, clock, log: pino({ enabled: false }) });
  return { time, scrape: async () => (await text()).split('\n').filter((line) => line.startsWith('stowage_')) };
}

it('reads the ledger four times a minute and a queue once, however often it is scraped', async () => {
  const reads = [];
  const counted = (name, value) => async () => reads.push(name) && value;
  const { time, scrape } = scraperOf({ report: counted('ledger', REPORT), depth: counted('queue', DEPTH) });
  for (let second = 0; second < 60; second++, time.now += SECOND) await Promise.all([scrape(), scrape()]);
  expect(reads.toSorted()).toEqual(['ledger', 'ledger', 'ledger', 'ledger', 'queue']);
});

it.each([
  ['fails', () => Promise.reject(new Error('AccessDenied'))],
  ['hangs', () => new Promise(() => {})],
])('serves the rest while a source %s', async (_, depth) => {
  const lines = await scraperOf({ depth }).scrape();
  expect(lines.filter((line) => line.includes('queue'))).toEqual([
    'stowage_source_up{source="queue/pv-save"} 0',
    'stowage_queue_lag_seconds{concern="pv-save"} 1.5',
  ]);
  expect(lines).toContain('stowage_unfinished_work{concern="pv-save",state="kept"} 3');
  expect(lines).toContain('stowage_unfinished_work_oldest_age_seconds{concern="pv-save"} 540');
  expect(lines).toContain('stowage_probe_failed{concern="pv-save",check="driver"} 1');
});

it('gives only the time of a report that is too old to stand for the present', async () => {
  const { time, scrape } = scraperOf({});
  time.now += 6 * MINUTE;
  expect((await scrape()).filter((line) => !/source_up|queue_messages/.test(line))).toEqual([
    'stowage_sweep_last_run_timestamp_seconds 600',
  ]);
});

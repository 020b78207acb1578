import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, it, onTestFinished } from 'vitest';
import { parse } from 'yaml';
import { renderCsv } from '../../cli/commands/audit/output/csv.ts';
import { renderYaml } from '../../cli/commands/audit/output/stream.ts';
import { renderTable } from '../../cli/commands/audit/output/table.ts';
import { LIST_PRICES, loadPrices, monthlyPrice } from '../../cli/commands/audit/prices.ts';
import { findingsOf, totalsOf } from '../../cli/commands/audit/totals.ts';
import { shell } from '../../cli/shell.ts';
import { packageFile } from '../../lib/package-file.ts';
import { scratchDirectory } from '../support/scratch.ts';

function reportOf(text: string) {
  const subject = { kind: 'EBSVolume', namespace: text, name: 'vol-1', identity: 'vol-1', group: text };
  const all = [
    { ...subject, check: 'leaked-volume', severity: 'warning', message: text, fix: 'true', cost: 3, saving: 1 },
  ];
  const unpriced = { volumes: 1, snapshots: 0, sizeGiB: 5 };
  const spend = { monthlyUsd: 10, snapshotsUsd: 0, volumes: 2, snapshots: 0, sizeGiB: 130, unpriced };
  return {
    cluster: 'c',
    prices: 'p',
    by: 'team',
    totals: totalsOf(all, new Map([['quiet', spend]])),
    findings: findingsOf(all, 0),
    advice: [{ topic: 'adoption', driver: 'driver.test', message: text, command: 'true' }],
    skipped: [],
    notes: [text],
  };
}

it('hands a shell every word as it is', () => {
  const odd = ['', "it's", '$(id)', '`id`', 'a;b', '*', '~', '#', 'a\nb', '"', '\\'];
  const words = [...odd, ...fc.sample(fc.string(), { seed: 1, numRuns: 200 })];
  const printed = execFileSync('sh', ['-c', shell('printf', '%s\\0', ...words)], { encoding: 'utf8' });
  expect(printed.split('\0').slice(0, -1)).toEqual(words);
});

it.each(['=1+1', '+1', '-1', '@SUM(A1)', '\t=1', '\r=1'])('keeps %j text in a spreadsheet', (text) => {
  const [, row, ...rest] = renderCsv(reportOf(text)).split(/[\r\n]/);
  expect(rest).toEqual([expect.stringMatching(/^spend,/)]);
  expect(row.split(',').filter((cell) => /^\s*[=+\-@]/.test(cell))).toEqual([]);
});

it('quotes commas and quotes in CSV', () => {
  expect(renderCsv(reportOf('a,"b"'))).toContain(',"a,""b""",vol-1,');
});

it('lets no tag steer the terminal', () => {
  const lines = renderTable(reportOf('x\u001b[2J\u009b\u202e\nfix: rm')).split('\n');
  expect(lines.filter((line) => /[\p{Cc}\u202e]|^fix: rm/u.test(line))).toEqual([]);
});

it('keeps spend, waste and savings apart in the table, and lists a team that has no finding', () => {
  const lines = renderTable(reportOf('shop')).split('\n');
  expect(lines.slice(0, 3)).toEqual([
    'Storage costs $10.00 a month: 2 volumes, 130 GiB. Of those, with no price: 1 volume, 5 GiB.',
    '$3.00 of it is idle or wasted. The fixes save $1.00.',
    '1 finding: 0 critical, 1 warning, 0 info.',
  ]);
  expect(lines).toContainEqual(expect.stringMatching(/^quiet +\$10.00 +\$0.00 +\$0.00 +0 +130 GiB +1 volume, 5 GiB$/));
});

it("keeps CSV's first columns, and adds a row for each team's spend and none for advice", () => {
  expect(renderCsv(reportOf('shop')).split('\n')).toEqual([
    'check,severity,kind,namespace,name,message,monthlyUsd,fix,ageSeconds,group,costUsd,spendUsd,sizeGiB,unpriced,unpricedGiB',
    'leaked-volume,warning,EBSVolume,shop,vol-1,shop,1,true,,shop,3,,,,',
    'spend,,,,,"2 volumes, 130 GiB",,,,quiet,,10,130,1,5',
  ]);
});

it.each([0, 1201])('has the same report in YAML as in JSON, with %i findings', (length) => {
  const report = reportOf('no: [x]\n- y');
  const findings = Array.from({ length }, (_, index) => ({ ...report.findings[0], name: `${index}` }));
  expect(parse([...renderYaml({ ...report, findings })].join('\n'))).toEqual({ ...report, findings });
});

it('counts a volume with two findings once, with its largest cost and its largest saving', () => {
  const about = { volumeKey: 'vol-1', group: 'shop', severity: 'info' };
  const all = [
    { ...about, cost: 100 },
    { ...about, cost: 20, saving: 20 },
  ];
  expect(totalsOf(all)).toMatchObject({ wasteUsd: 100, monthlyUsd: 20, findings: 2 });
});

it.each([
  [{ type: 'gp3', sizeGiB: 100, iops: 4000, throughput: 225 }, 8 + 5 + 4],
  [{ type: 'io2', sizeGiB: 80, iops: 70_000 }, 10 + 2080 + 1456 + 191.1],
])('prices %j', (shape, price) => {
  expect(monthlyPrice(LIST_PRICES, shape)).toBeCloseTo(price);
});

it.each([
  { type: 'io1', sizeGiB: 1 },
  { type: 'constructor', sizeGiB: 1 },
])('has no price for %j', (shape) => {
  expect(monthlyPrice(LIST_PRICES, shape)).toBeUndefined();
});

it('reads the example prices', () => {
  expect(monthlyPrice(loadPrices(packageFile('examples/prices.yaml')), { type: 'gp2', sizeGiB: 100 })).toBeCloseTo(9);
});

function pricesFrom(text: string) {
  const scratch = scratchDirectory();
  onTestFinished(() => scratch.remove());
  writeFileSync(join(scratch.path, 'prices.yaml'), text);
  return loadPrices(join(scratch.path, 'prices.yaml'));
}

it('reads prices whose lines end in CR', () => {
  expect(pricesFrom('# ours\rdate: 2026-01-01\rtypes:\r  gp2: { perGiB: 1 }\r').types.gp2.perGiB).toBe(1);
});

it.each([
  ['types: { GP2: { perGiB: 1 } }', /types.GP2: expected a volume type as EC2 spells it/],
  ['types: { gp2: { perGiB: 1 } }\n---\n', /Remove the --- at line 3/],
])('refuses the prices %j', (text, message) => {
  expect(() => pricesFrom(`date: 2026-01-01\n${text}`)).toThrow(message);
});

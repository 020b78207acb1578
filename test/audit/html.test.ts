import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { type Browser, type BrowserContextOptions, chromium, type Page } from 'playwright-core';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { renderHtml } from '../../cli/commands/audit/output/html.ts';
import { usd } from '../../cli/commands/audit/output/spend-text.ts';
import type { AuditReport } from '../../cli/commands/audit/report.ts';
import { chromiumProgram } from '../support/chromium.ts';
import { scratchDirectory, unique } from '../support/scratch.ts';
import { finding, manyFindings, reportOf } from './html-reports.ts';

/** The first run on a machine may have to download the browser. */
const INSTALL_TIMEOUT = 600_000;

const scratch = scratchDirectory();
let browser: Browser;

beforeAll(async () => {
  browser = await chromium.launch({ executablePath: await chromiumProgram(), args: ['--disable-gpu'] });
}, INSTALL_TIMEOUT);

afterAll(async () => {
  await browser?.close();
  scratch.remove();
});

/** Opens a file, as its reader would. `problems` gathers requests, errors, dialogs and violations of the policy. */
async function open(html: string, options: BrowserContextOptions = {}) {
  const file = join(scratch.path, `${unique('audit')}.html`);
  const url = pathToFileURL(file).href;
  writeFileSync(file, html);
  const page = await browser.newPage({ offline: true, ...options });
  onTestFinished(() => page.close());
  const problems: string[] = [];
  page.on('request', (request) => request.url() === url || problems.push(`request: ${request.url()}`));
  page.on('console', (message) => problems.push(message.text()));
  page.on('pageerror', (error) => problems.push(error.message));
  page.on('dialog', (dialog) => dialog.dismiss().then(() => problems.push('dialog')));
  await page.goto(url);
  return { page, problems };
}

const htmlOf = (report: AuditReport) => [...renderHtml(report)].join('\n');
const show = (report: AuditReport, options?: BrowserContextOptions) => open(htmlOf(report), options);

const texts = (page: Page, selector: string) =>
  page.evaluate((all) => [...document.querySelectorAll(all)].map((element) => element.textContent), selector);

const names = (page: Page) => texts(page, 'td.object b');

const visibleRows = (page: Page) =>
  page.evaluate(() => [...document.querySelectorAll('tbody tr')].filter((row) => row.checkVisibility()).length);

describe('with no findings', () => {
  test('says so', async () => {
    const { page, problems } = await show(reportOf([]));
    expect(await page.innerText('#verdict')).toMatch(/No findings\s+The checks found no/);
    expect(await page.locator('table, #chart, #skipped').count()).toBe(0);
    expect(await page.innerText('footer')).toContain('AWS list prices for us-east-1');
    expect(problems).toEqual([]);
  });

  test('does not say that all is well if a check was skipped', async () => {
    const { page } = await show(reportOf([], { skipped: [{ check: 'leaked-volume', reason: 'No access to EC2' }] }));
    expect(await page.innerText('#verdict')).toMatch(/^No findings\s+This audit is incomplete: 1 check did not run/);
    expect(await texts(page, '#skipped li')).toEqual(['leaked-volume: No access to EC2']);
  });
});

describe('with 5,000 findings', () => {
  const report = reportOf(manyFindings(5000));

  test("leads with spend, waste and savings, and has every group's", async () => {
    const { page, problems } = await show(report);
    const { spend, wasteUsd, monthlyUsd, byGroup } = report.totals;
    expect(await texts(page, '.amount')).toEqual([spend.monthlyUsd, wasteUsd, monthlyUsd].map(usd));
    expect(await page.innerText('#summary')).toContain('With no known price: 52 volumes, 520 GiB');
    expect(await texts(page, 'dd')).toEqual(['1,667', '1,667', '1,666']);
    expect(await page.innerText('#chart h2')).toBe('Monthly spend by team');
    expect(await texts(page, '#chart .label')).toEqual(byGroup.map(({ group }) => group || '(none)'));
    expect(await texts(page, '.figure.spend b')).toEqual(byGroup.map((group) => usd(group.spend.monthlyUsd)));
    expect(await page.locator('#chart li:visible').count()).toBe(12);
    await page.click('#chart summary');
    expect(await page.locator('#chart li:visible').count()).toBe(20);
    expect(problems).toEqual([]);
  });

  test('sorts by value from the keyboard, with dashes last, and filters', async () => {
    const { page, problems } = await show(report);
    const sort = async (column: string, direction: string) => {
      await page.press(`th.${column} button`, 'Enter');
      expect(await page.getAttribute(`th.${column}`, 'aria-sort')).toBe(direction);
      expect(await texts(page, '[aria-sort]')).toHaveLength(1);
    };
    const inOrder = (key: 'costUsd' | 'monthlyUsd' | 'ageSeconds', sign: number) => [
      ...report.findings.filter((one) => one[key] !== null).sort((a, b) => sign * (a[key] - b[key])),
      ...report.findings.filter((one) => one[key] === null),
    ];

    await sort('severity', 'descending');
    expect([...new Set(await texts(page, 'td.severity'))]).toEqual(['info', 'warning', 'critical']);
    await sort('object', 'ascending');
    expect(await names(page)).toEqual(manyFindings(5000).map(({ name }) => name));
    await sort('age', 'descending');
    expect(await names(page)).toEqual(inOrder('ageSeconds', -1).map(({ name }) => name));
    await sort('cost', 'descending');
    expect(await names(page)).toEqual(inOrder('costUsd', -1).map(({ name }) => name));
    await sort('money', 'descending');
    expect(await names(page)).toEqual(inOrder('monthlyUsd', -1).map(({ name }) => name));
    await sort('money', 'ascending');
    const cheapestFirst = inOrder('monthlyUsd', 1);
    expect(await names(page)).toEqual(cheapestFirst.map(({ name }) => name));

    await page.fill('#filter', 'TEAM-7 critical');
    const matching = cheapestFirst.filter(({ group, severity }) => group === 'team-7' && severity === 'critical');
    expect(await names(page)).toEqual(matching.map(({ name }) => name));
    expect(await page.innerText('#matches')).toBe(`${matching.length} of 5,000 findings`);
    await page.fill('#filter', 'nothing-has-this');
    expect(await page.innerText('#matches')).toBe('0 of 5,000 findings');
    await page.fill('#filter', '');
    expect(await names(page)).toHaveLength(5000);
    expect(await visibleRows(page)).toBe(200);
    expect(problems).toEqual([]);
  });
});

test('shows every row on paper, on request, and without JavaScript', async () => {
  const report = reportOf(manyFindings(230));
  const { page } = await show(report);
  expect(await visibleRows(page)).toBe(200);
  await page.emulateMedia({ media: 'print' });
  expect(await visibleRows(page)).toBe(230);
  await page.emulateMedia({ media: 'screen' });
  await page.click('button:text("Show more (30 left)")');
  expect(await visibleRows(page)).toBe(230);

  const plain = await show(report, { javaScriptEnabled: false });
  expect(await visibleRows(plain.page)).toBe(230);
  expect(await plain.page.isVisible('#filter')).toBe(false);
});

test('shows an unknown price as a dash, and an empty group as (none)', async () => {
  const { page } = await show(reportOf([finding({ costUsd: null, monthlyUsd: null, group: '' })]));
  expect(await texts(page, '.amount, .figure:not(.count) b, td.cost, td.money')).toEqual(Array(8).fill('—'));
  expect(await texts(page, '#chart .label, td.group')).toEqual(['(none)', '(none)']);
  expect(await page.innerText('body')).not.toContain('$0');
});

describe('text that a user chose', () => {
  const everywhere = (value: string) =>
    reportOf([finding({ kind: value, namespace: value, name: value, message: value, fix: value, group: value })], {
      cluster: value,
      namespace: value,
      generatedAt: value,
      prices: value,
      by: value,
      skipped: [{ check: 'stuck', reason: value }],
      selector: value,
      advice: [{ topic: 'adoption', driver: value, message: value, command: value }],
      notes: [value],
    });
  const PLACES = 'h1 bdi, header p bdi, time, h2 bdi, .label, th.group, td bdi, td p, code, #advice bdi, #notes li';

  test('stays text', async () => {
    const hostile = `</title></script><script>alert(1)</script>"><img src=x onerror=alert(1)>'&amp;</style><!--`;
    const { page, problems } = await show(everywhere(hostile));
    await page.click('th.group button');
    await page.fill('#filter', '"><img');
    expect(await texts(page, PLACES)).toEqual(Array(15).fill(hostile));
    expect(await texts(page, 'td small, #skipped li, footer')).toEqual([
      `${hostile} · ${hostile}`,
      `stuck: ${hostile}`,
      `Prices: ${hostile}`,
    ]);
    expect(await page.title()).toBe(`Storage audit of ${hostile}`);
    expect(await page.locator('img, body script, [onerror]').count()).toBe(0);
    expect(problems).toEqual([]);
  });

  test('has its control characters and overrides spelled out', async () => {
    const { page } = await show(everywhere('a\u202Eb\u2066c\u001B[2J\0'));
    expect(await texts(page, PLACES)).toEqual(Array(15).fill('a\\u{202E}b\\u{2066}c\\u{1B}[2J\\u{0}'));
  });

  test('does not widen the page on a phone', async () => {
    const { page } = await show(everywhere('x'.repeat(253)), { viewport: { width: 360, height: 740 } });
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
  });
});

test("the policy refuses a script that is not the page's own", async () => {
  const html = htmlOf(reportOf([])).replace('<main>', '<main><script>document.title = "ran"</script>');
  const { page, problems } = await open(html);
  expect(await page.title()).toBe('Storage audit of production');
  expect(problems).toEqual([expect.stringContaining('Content Security Policy')]);
});

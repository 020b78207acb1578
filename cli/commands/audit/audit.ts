import { SECOND, systemClock } from '../../../lib/clock.ts';
import { type ClusterOptions, count, given, type SelectionOptions, span } from '../../../lib/commands/format.ts';
import { parseSelector } from '../../../lib/kube/selector-text.ts';
import { keepHeapSmall, keepYoungGenerationSmall } from '../../../lib/small-heap.ts';
import { openAccess } from '../../target/target.ts';
import { adviseAdoption, driversOf } from './adoption.ts';
import { type CheckOptions, checkFlagsOf } from './check-flags.ts';
import type { Context } from './checks/check.ts';
import { BETWEEN_READINGS, type CheckSettings, examine, groupIn, labelKeysOf, type Scope } from './examine.ts';
import { type Inventory, isEbs } from './inventory.ts';
import { renderCsv } from './output/csv.ts';
import { renderHtml } from './output/html.ts';
import { printLines, renderYaml } from './output/stream.ts';
import { renderTable } from './output/table.ts';
import { LIST_PRICES, loadPrices } from './prices.ts';
import type { InventoryRequest } from './read/inventory.ts';
import { openSite } from './read/site.ts';
import { FixCommands } from './remedy.ts';
import type { AuditReport, CheckName, Severity, SkippedCheck, Spend } from './report.ts';
import { SEVERITIES } from './report.ts';
import { spendByGroup, sumSpend } from './spend.ts';
import { findingsOf, type GroupedFinding, totalsOf } from './totals.ts';

interface AuditOptions extends ClusterOptions, CheckOptions, SelectionOptions {
  output: keyof typeof RENDERERS;
  check?: CheckName[];
  by: string;
  failOn?: Severity;
}

/**
 * The result of reading the cluster once. It leaves out the inventory, so that two inventories are never in memory
 * together.
 */
interface Reading {
  findings: GroupedFinding[];
  spend: Map<string, Spend>;
  skipped: SkippedCheck[];
  drivers: string[];
  notes: string[];
}

const RENDERERS = {
  table: renderTable,
  json: (report: AuditReport): string => JSON.stringify(report, null, 2),
  yaml: renderYaml,
  csv: renderCsv,
  html: renderHtml,
};

/** A shorter run prints no progress. */
const QUIET_FOR = 2 * SECOND;

/** Says which sources the findings are based on, and where the spend is not exact. */
function notesOn(
  inventory: Inventory,
  { clusterIds, prices }: Pick<Context, 'clusterIds' | 'prices'>,
  scope: Scope,
  { snapshotsUsd }: Spend,
): string[] {
  const { ebs, ledger, pvs, ebsSnapshots, snapshots, snapshotContents, unread } = inventory;
  const gap = unread.snapshotContents ?? unread.snapshots ?? (ebs && unread.ebsSnapshots);
  const readsNoSnapshots = !ebsSnapshots && !snapshots && !snapshotContents;
  return given([
    ...[...clusterIds].map(([id, source]) => `The cluster is ${id} in EBS tags, going by ${source}`),
    ledger?.listing && "Stowage's ledger was read",
    !ebs && pvs?.values().some(isEbs) && `Types and sizes are the cluster's word, not EC2's: ${unread.ebs}`,
    ebs && prices === LIST_PRICES && ebs.region !== 'us-east-1' && `Prices in ${ebs.region} may differ: see --prices`,
    unread.namespaces && labelKeysOf(scope).length > 0 && `The namespaces' labels do not count: ${unread.namespaces}`,
    unread.pvs && `No volume has a price without its PV: ${unread.pvs}`,
    gap && `Spend may leave out snapshots: ${gap}`,
    !gap && readsNoSnapshots && 'Spend leaves out snapshots, which none of these checks reads',
    snapshotsUsd > 0 &&
      "What snapshots cost is an upper bound. One is priced at its volume's size unless EC2 gives its full size, and a block that several share is billed once",
  ]);
}

async function takeReading(request: InventoryRequest, scope: Scope, terms: CheckSettings): Promise<Reading> {
  const { inventory, context, results } = await examine(request, terms);
  const { findings, skipped, notes } = results;
  const spend = spendByGroup(inventory, context, (costOwner) => groupIn(scope, inventory, costOwner));
  return {
    findings: findings.flatMap((each) => {
      const group = groupIn(scope, inventory, each);
      return group === undefined ? [] : { ...each, group };
    }),
    spend,
    skipped,
    drivers: driversOf(inventory),
    notes: [...notesOn(inventory, context, scope, sumSpend(spend.values())), ...notes],
  };
}

/**
 * The checks that either reading skipped. Where both skipped a check, the second one's reasons are used, since one
 * cause can be worded in two ways.
 */
export const skippedInEither = (first: SkippedCheck[], second: SkippedCheck[]): SkippedCheck[] => [
  ...first.filter(({ check }) => !second.some((each) => each.check === check)),
  ...second,
];

/**
 * Reads the cluster twice, and keeps the findings that both readings have. The sources cannot be read at one instant,
 * so a single reading can catch a controller between two steps.
 */
async function confirmed(read: (which: string) => Promise<Reading>): Promise<Reading> {
  const first = await read('Reading');
  if (first.findings.length === 0) return first;
  const keyOfFinding = ({ check, identity }: GroupedFinding): string => `${check} ${identity}`;
  const unconfirmed = new Set(first.findings.map(keyOfFinding));
  console.error(`Reading again in ${span(BETWEEN_READINGS)}, to confirm ${count(unconfirmed.size, 'finding')}.`);
  await systemClock.sleep(BETWEEN_READINGS);
  const second = await read('Confirming');
  return {
    ...second,
    findings: second.findings.filter((each) => unconfirmed.has(keyOfFinding(each))),
    skipped: skippedInEither(first.skipped, second.skipped),
  };
}

/** Reads the cluster and EC2, and changes nothing. */
async function auditCluster(options: AuditOptions): Promise<AuditReport> {
  const prices = loadPrices(options.prices);
  const access = openAccess(options);
  const { kube } = access;
  const site = await openSite(access, options);
  const fixes = new FixCommands(access.clusterFlags, checkFlagsOf(options));

  const { namespace, selector, check: checks, by, stuckAfter } = options;
  const scope: Scope = { namespace, requirements: parseSelector(selector), by };
  const reading = await confirmed((which) => {
    const began = Date.now();
    const progress = (source: string): void => {
      if (Date.now() - began > QUIET_FOR) console.error(`${which}: ${source}`);
    };
    const request = { kube, site, namespace, labelKeys: labelKeysOf(scope), checks, progress };
    return takeReading(request, scope, { prices, fixes, stuckAfter });
  });
  // The advice counts all of a driver's findings, so a narrowed audit gives none.
  const drivers = namespace || selector || checks ? [] : reading.drivers;
  const adoption = await adviseAdoption({ kube, site, fixes }, drivers, reading.findings);
  return {
    cluster: access.context,
    namespace,
    selector,
    checks,
    generatedAt: new Date().toISOString(),
    prices: `${prices.name}, table of ${prices.date}`,
    by,
    totals: totalsOf(reading.findings, reading.spend),
    findings: findingsOf(reading.findings, Date.now()),
    advice: adoption.advice,
    skipped: reading.skipped,
    notes: [...site.notes, ...reading.notes, ...adoption.notes],
  };
}

export async function audit(options: AuditOptions): Promise<void> {
  keepHeapSmall();
  keepYoungGenerationSmall();
  const report = await auditCluster(options.allNamespaces ? { ...options, namespace: undefined } : options);
  await printLines(RENDERERS[options.output](report));
  const failing = SEVERITIES.slice(0, options.failOn ? SEVERITIES.indexOf(options.failOn) + 1 : 0);
  if (report.findings.some(({ severity }) => failing.includes(severity))) process.exitCode = 1;
}

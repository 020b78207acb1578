import { sidecarReplacedBy } from '../adoption/election.ts';
import { type DriverSettings, probeTimeout } from '../config/driver.ts';
import { errorMessage } from '../errors.ts';
import type { Condition } from '../ledger/table.ts';
import { listNames } from '../list-names.ts';
import { readBreaker } from '../runtime/breaker/breaker.ts';
import type { Controller } from '../runtime/controller.ts';
import type { Cluster, Runtime } from '../runtime/ports.ts';
import { abortable } from '../timeouts.ts';
import { findOutage } from './find-outage.ts';
import { type Problem, probeKey } from './probe.ts';
import { missingRights } from './rights.ts';

const LONGEST_REASON = 512;
const ITEM_PRESENT: Condition = { path: 'pk', is: 'present' };

/** Makes each kind of call that the function's role must allow, on an item that never exists. */
async function tryLedger({ table, cluster }: Cluster, { iam: { ledger = [] } }: Controller): Promise<void> {
  const absent = probeKey(cluster, '#absent');
  const calls = {
    DeleteItem: () => table.delete(absent),
    Query: () => table.query(absent.pk, { prefix: absent.sk }),
    UpdateItem: () => table.update(absent, [{ path: 'v', remove: true }], ITEM_PRESENT),
  };
  await Promise.all(ledger.map((action) => calls[action]()));
}

async function tryRights({ kube }: Cluster, { rbac }: Controller): Promise<void> {
  const missing = await missingRights(kube, rbac);
  if (missing.length > 0) throw new Error(`it may not ${listNames(missing)}`);
}

/** A driver can pass its probe and still deny every real create. */
async function tryCreates(cluster: Cluster, driver: string, settings: DriverSettings): Promise<void> {
  const { state } = await readBreaker(cluster, driver);
  if (!state?.denials) return;
  const outage = await findOutage(cluster, driver, settings, state);
  if (outage) throw new Error(`every create fails: ${outage.cause}`);
}

function driverTrials(cluster: Cluster, controller: Controller): (() => Promise<void>)[] {
  const { settings, backend, clock } = cluster;
  const calls = sidecarReplacedBy(controller)?.calls;
  if (!calls) return [];
  return [...settings.drivers].map(([driver, own]) => async () => {
    try {
      // A driver that has sidecars is probed with each renewal of its Leases.
      if (!own.sidecars) await (await backend(driver)).probe(calls, clock.now() + probeTimeout(own));
      if (calls === 'provision') await tryCreates(cluster, driver, own);
    } catch (cause) {
      throw new Error(`${driver}: ${errorMessage(cause)}`, { cause });
    }
  });
}

/** Tries, with the function's own role, all that the controller's work rests on. It changes no tenant's object. */
export async function findProblems(
  runtime: Runtime,
  controller: Controller,
  clusterName: string,
  signal: AbortSignal,
): Promise<Problem[]> {
  const problems: Problem[] = [];
  const attempt = <T>(check: Problem['check'], trial: () => Promise<T>): Promise<T | undefined> =>
    abortable(trial, signal).catch((error: unknown) => {
      problems.push({ check, reason: errorMessage(error).slice(0, LONGEST_REASON) });
      return undefined;
    });
  const cluster = await attempt('cluster', () => runtime.cluster(clusterName));
  if (!cluster) return problems;
  await Promise.all([
    attempt('ledger', () => tryLedger(cluster, controller)),
    attempt('rights', () => tryRights(cluster, controller)),
    ...driverTrials(cluster, controller).map((trial) => attempt('driver', trial)),
  ]);
  return problems;
}

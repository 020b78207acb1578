import { CONTROLLERS, enabledControllers } from '../../../functions/index.ts';
import { MINUTE, SECOND } from '../../../lib/clock.ts';
import { count, span } from '../../../lib/commands/format.ts';
import { isEnabled } from '../../../lib/config/schema.ts';
import { type Check, type CheckResult, check, fault, ok, warning } from '../../../lib/health/check.ts';
import { dueAt, type Entry } from '../../../lib/ledger/entry.ts';
import { readMark } from '../../../lib/ledger/mark.ts';
import { listNames } from '../../../lib/list-names.ts';
import { describeKey } from '../../../lib/runtime/request.ts';
import { until } from '../../../lib/until.ts';
import { describeItem, readableEntries, readLedger, workOf } from '../../target/ledger.ts';
import { haltReason, readBinding, type Target } from '../../target/target.ts';
import { findLeftovers } from '../uninstall/leftovers.ts';
import { RUN_AS_ADMIN } from './cluster.ts';

/** The sweep runs every minute, so this is three missed runs. */
const LATE = 3 * MINUTE;
const SLOW = 15 * MINUTE;
const MAX_NAMES = 3;

const awsAccessFix = ({ deployment }: Target, permission: string): string =>
  `Check that the stack is deployed in ${deployment.region}, that the chart's aws values match it, and that your ` +
  `AWS credentials allow ${permission}.`;

async function binding(target: Target): Promise<CheckResult> {
  const found = await readBinding(target);
  const halted = haltReason(target, found);
  if (halted) return fault(halted, 'stowage rebind shows what rebinding would do.');
  if (found.state === 'bound') {
    const restore = (await readMark(target))?.restore;
    const ago = restore && span(target.clock.now() - restore.noticedAt);
    const what = restore?.of === 'both' ? 'ledger and the cluster' : restore?.of;
    const noticed = restore && !restore.unmarked ? `. A restore of the ${what} was noticed ${ago} ago` : '';
    return ok(`"${target.cluster}" is bound to this cluster${noticed}`);
  }
  return fault(
    'No function has reached this cluster yet',
    `Check that the deployed settings list the cluster "${target.cluster}", and read the sweep function's log. ` +
      'A new stack needs up to a minute.',
  );
}

async function sweep({ table, cluster, settings, clock }: Target): Promise<CheckResult> {
  const listedAt = Number((await table.get({ pk: `${cluster}#cluster`, sk: 'sweep' }))?.listedAt ?? 0);
  const age = clock.now() - listedAt;
  const detail = listedAt ? `It listed the cluster ${span(age)} ago` : 'It has never listed the cluster';
  if (age <= settings.sweep.listInterval + LATE) return ok(detail);
  return fault(detail, "Read the sweep function's log: it needs a route to the API server, and the chart's RBAC.");
}

async function items(target: Target): Promise<CheckResult> {
  const { unreadable } = await readLedger(target);
  if (unreadable.length === 0) return ok('Every entry can be read');
  const names = unreadable.map((item) => `${describeItem(item)} (${item.reason})`);
  const fix = 'Use the release that wrote it. If it is damaged, see "An unreadable ledger item" in the runbook.';
  return fault(listNames(names, MAX_NAMES), fix);
}

const keyOf = ({ object }: Entry): string => describeKey(object);

async function work(target: Target): Promise<CheckResult> {
  const { settings, clock } = target;
  const all = await readableEntries(target);
  const names = (some: Entry[]): string => listNames(some.map(keyOf), MAX_NAMES);
  const { served = [], off = [] } = Object.groupBy(all, ({ controller }) =>
    isEnabled(settings, controller) ? 'served' : 'off',
  );
  const unserved = off.filter((entry) => !workOf(entry).passive);
  if (unserved.length > 0) {
    return fault(`A controller is off but has work: ${names(unserved)}`, 'Turn it on again, or use stowage settle.');
  }
  const overdue = served.filter((entry) => dueAt(entry) > 0 && clock.now() - dueAt(entry) > LATE);
  if (overdue.length > 0) {
    return fault(`No function has taken up ${names(overdue)}`, "Read the function's log, and check its SQS trigger.");
  }
  const slow = all.filter((entry) => clock.now() - entry.createdAt > SLOW && !workOf(entry).passive);
  if (slow.length === 0) return ok(`${count(all.length, 'entry', 'entries')} in the ledger`);
  return warning(`Unsettled for over ${span(SLOW)}: ${names(slow)}`, 'stowage explain says why.');
}

export async function ledgerChecks(target: Target): Promise<Check[]> {
  const fix = awsAccessFix(target, 'dynamodb:GetItem and dynamodb:Query');
  const table = await check('table', fix, () => readBinding(target).then(() => ok(target.deployment.table)));
  if (table.result === 'fault') return [table];
  // A stack that has only just started is in the middle of its first sweep.
  await until('the sweep', async () => (await sweep(target)).result === 'ok', 3 * SECOND).catch(() => {});
  const checks = Object.entries({ binding, sweep, items, work }).map(([name, run]) =>
    check(name, fix, () => run(target)),
  );
  return [table, ...(await Promise.all(checks))];
}

/** `stowage deploy` checks this too, but other tools do not, and work can begin between its checks and its update. */
export function switchedOffChecks(target: Target): Promise<Check>[] {
  return CONTROLLERS.filter(({ name }) => !isEnabled(target.settings, name)).map((controller) =>
    check(`${controller.name} off`, RUN_AS_ADMIN, async () => {
      const leftovers = await findLeftovers(target, controller);
      if (leftovers.length === 0) return ok('Nothing waits for it');
      const remedies = new Set(leftovers.map(({ remedy }) => remedy));
      return warning(
        `It is off, but ${leftovers.map(({ what }) => what).join('; ')}`,
        `Turn it on again. To turn it off for good: ${[...remedies].join('. ')}.`,
      );
    }),
  );
}

export function queueChecks(target: Target): Promise<Check>[] {
  return enabledControllers(target.settings).map(({ name: controller }) =>
    check(`queue ${controller}`, awsAccessFix(target, 'sqs:GetQueueAttributes'), async () => {
      const { waiting, deadLetters } = await target.queues.depth(controller);
      if (deadLetters === 0) return ok(`${waiting} waiting`);
      return fault(
        count(deadLetters, 'dead letter'),
        `stowage redrive ${controller} --dry-run shows why. Then redrive them.`,
      );
    }),
  );
}

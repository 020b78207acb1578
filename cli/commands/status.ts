import { inspectQuotas } from '../../functions/quota/inspect.ts';
import { CONCERNS, enabledConcerns } from '../../lib/config/schema.ts';
import { enforcesQuotas, reservationTable } from './explain/quota.ts';
import { queueDepth } from './queues.ts';
import { type CommonOptions, type Report, section, table } from './report.ts';
import { haltReason, openTarget, readBinding } from './target.ts';
import { workOf, workTable } from './work.ts';

export async function status(options: CommonOptions): Promise<Report> {
  const target = await openTarget(options);
  const { cluster, settings } = target;
  const binding = await readBinding(target);
  const [all, quotas, queues] = await Promise.all([
    target.entries.list(),
    enforcesQuotas(target) ? inspectQuotas(target, options.namespace) : [],
    Promise.all(CONCERNS.map((concern) => queueDepth(target, concern))),
  ]);
  const entries = all
    .filter(({ object }) => !options.namespace || object.namespace === options.namespace)
    .sort((a, b) => a.createdAt - b.createdAt)
    .map((entry) => workOf(entry));
  const total = (...states: string[]): number => entries.filter(({ state }) => states.includes(state)).length;
  const totals = {
    unsavedVolumes: total('unsaved-pv', 'discarding'),
    uncertainCreates: total('uncertain-create'),
    uncertainChanges: total('uncertain-change'),
    reservations: quotas.reduce((sum, quota) => sum + quota.reservations.length, 0),
    deadLetters: queues.reduce((sum, queue) => sum + queue.deadLetters, 0),
  };
  const halted = haltReason(target, binding);
  const concerns = enabledConcerns(settings);
  const depths = queues.map((queue) => [
    queue.concern,
    queue.waiting,
    queue.inFlight,
    queue.delayed,
    queue.deadLetters,
  ]);

  return {
    data: {
      cluster,
      halted: Boolean(halted),
      binding,
      builtins: settings.builtins,
      concerns,
      totals,
      entries,
      quotas,
      queues,
    },
    lines: [
      halted ?? `Cluster "${cluster}": builtins ${settings.builtins ? 'on' : 'off'}, serving ${concerns.join(', ')}`,
      `Unsaved PVs: ${totals.unsavedVolumes}. Uncertain creates: ${totals.uncertainCreates}. ` +
        `Uncertain changes: ${totals.uncertainChanges}. Reservations: ${totals.reservations}. Dead letters: ${totals.deadLetters}.`,
      ...section('Unsettled work', workTable(entries)),
      ...section('Reservations', reservationTable(quotas)),
      ...section('Queues, shared by all clusters', table(['QUEUE', 'WAITING', 'IN FLIGHT', 'DELAYED', 'DEAD'], depths)),
    ],
  };
}

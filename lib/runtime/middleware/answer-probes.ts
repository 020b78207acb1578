import { errorFields } from '../../errors.ts';
import { isProbe, probeKey, writeAnswer } from '../../health/probe.ts';
import type { Controller } from '../controller.ts';
import type { Runtime } from '../ports.ts';
import type { Batch, BatchMiddleware } from './batch.ts';

/** Never rejects. A probe is not retried: the next sweep sends another, and reports a lasting silence. */
async function answer(
  runtime: Runtime,
  controller: Controller,
  { log, signal }: Batch,
  { cluster, sentAt }: { cluster: string; sentAt: number },
): Promise<void> {
  const answeredAt = runtime.clock.now();
  try {
    // No claim waits for a probe, so its code is left out of a cold start.
    const { findProblems } = await import('../../health/checks.ts');
    const problems = await findProblems(runtime, controller, cluster, signal);
    await writeAnswer(runtime.table, probeKey(cluster, controller.name), { sentAt, answeredAt, problems });
  } catch (error) {
    log.error({ cluster, ...errorFields(error) }, 'could not answer the probe');
  }
}

/** Takes the sweep's probes out of the batch, and answers each cluster's latest while the other requests run. */
export function answerProbes(runtime: Runtime, controller: Controller): BatchMiddleware {
  const answers = new WeakMap<Batch, Promise<unknown>>();
  return {
    before({ event }) {
      const probes = event.items.map(({ message }) => message).filter(isProbe);
      event.items = event.items.filter(({ message }) => !isProbe(message));
      const answering = [...Map.groupBy(probes, ({ cluster }) => cluster)].map(([cluster, own]) =>
        answer(runtime, controller, event, { cluster, sentAt: Math.max(...own.map(({ uid }) => Number(uid))) }),
      );
      answers.set(event, Promise.all(answering));
    },
    async after({ event }) {
      await answers.get(event);
    },
  };
}

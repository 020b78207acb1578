import { randomUUID } from 'node:crypto';
import { credentials } from '@grpc/grpc-js';
import { alarmsFor } from '../../deploy/stack/alarms.ts';
import { CONTROLLERS } from '../../functions/index.ts';
import { CsiBackend } from '../../lib/backends/csi/backend.ts';
import { MINUTE } from '../../lib/clock.ts';
import { diagnose } from '../../lib/health/diagnose.ts';
import { readReport } from '../../lib/health/report.ts';
import { readHealth } from '../../lib/health/survey.ts';
import { encodeMessage } from '../../lib/hosts/lambda/message.ts';
import { queueHandler } from '../../lib/hosts/lambda/queue-handler.ts';
import { sweep } from '../../lib/runtime/sweep.ts';
import { runtimeOver, skippingClock } from '../support/in-process.ts';

/**
 * The sweep and the controllers in this process, over a real API server, with a clock that skips to each next minute.
 * It judges the sweep's metrics by the stack's alarms.
 */
export function deploymentOver(transport, settings = {}, ports = {}) {
  const clock = skippingClock();
  const published = [];
  const { runtime, sent } = runtimeOver(transport, {
    settings: { builtins: true, ...settings },
    clock,
    metrics: (values) => published.at(-1).push(values),
    openBackend: async (_cluster, name, { endpoint }) => new CsiBackend(name, endpoint, credentials.createInsecure()),
    ...ports,
  });
  const stopped = new Set();

  async function consume(controller) {
    const own = sent.filter((message) => message.controller === controller.name);
    sent.splice(0, Infinity, ...sent.filter((message) => !own.includes(message)));
    const attributes = { ApproximateReceiveCount: '1' };
    const Records = own.map((message) => ({ messageId: randomUUID(), attributes, body: encodeMessage(message) }));
    const handler = queueHandler(controller, await controller.reconcile(), runtime);
    await handler({ Records }, { getRemainingTimeInMillis: () => MINUTE });
  }

  const isRinging = ({ metric: { name }, above = 0, minutes: [breaches, span] }) =>
    published.slice(-span).filter((minute) => minute.some((values) => values[name] > above)).length >= breaches;
  const alarms = alarmsFor(runtime.config).filter(({ metric }) => metric.dimensions.service === 'sweep');

  return {
    runtime,
    /** The controllers whose messages stay in their queues. */
    stopped,
    /** All that was published, by minute. */
    published,
    report: () => readReport(runtime.table, 'dev'),
    /** The names of the checks that doctor and status would show as faults. */
    async faults() {
      const health = await readHealth({ ...(await runtime.cluster('dev')), controllers: CONTROLLERS });
      return diagnose(health, clock.now()).flatMap(({ name, result }) => (result === 'fault' ? name : []));
    },
    skip(minutes: number) {
      clock.skip(minutes * MINUTE);
    },

    /** Returns the alarms that ring after so many more sweeps. */
    async after(minutes: number) {
      for (let minute = 0; minute < minutes; minute++) {
        clock.skip(MINUTE);
        published.push([]);
        await sweep(runtime, CONTROLLERS, { survey: true });
        await Promise.all(CONTROLLERS.filter(({ name }) => !stopped.has(name)).map(consume));
      }
      return alarms.filter(isRinging).map(({ kind }) => kind);
    },
  };
}

import { SECOND } from '../../../lib/clock.ts';
import { encodeMessage } from '../../../lib/hosts/lambda/message.ts';
import type { Ports } from '../../../lib/runtime/ports.ts';
import { parsePath } from './api-server.ts';
import type { Process } from './process.ts';

const awsFailure = (how: string) => Promise.reject(new Error(`injected: ${how}`));

function tableOf(world, process: Process) {
  const operation =
    (method: string, write: boolean) =>
    (key, ...rest) =>
      process.call({
        service: 'ledger',
        site: `ledger ${method} ${(key.pk ?? key).split('#')[1]}`,
        detail: key.sk,
        write,
        retried: true,
        fail: awsFailure,
        perform() {
          const result = world.table[method](key, ...rest);
          if (write) world.note(() => `  ${process.name} ${method} ${result ? 'lands' : 'is refused'}`, [key, rest[0]]);
          return result;
        },
      });
  return {
    get: operation('get', false),
    query: operation('query', false),
    put: operation('put', true),
    update: operation('update', true),
    delete: operation('delete', true),
  };
}

function queuesOf(world, process: Process) {
  const call = (site: string, perform) =>
    process.call({ service: 'queue', site, write: true, retried: true, fail: awsFailure, perform });
  return {
    async send(controller, messages) {
      if (messages.length === 0) return;
      await call('queue send', () => {
        for (const message of messages) world.queues.get(controller)?.send(encodeMessage(message), message.delayMs);
      });
    },
    defer: (controller, receiptHandle, ms) =>
      call('queue defer', () => world.queues.get(controller).defer(receiptHandle, ms)),
    deadLetter: async (_controller, body, reason) => world.violate(`dead letter: ${reason}: ${body}`),
  };
}

function kubeFailure(how: string) {
  if (how === 'unanswered') throw new Error('injected: got no answer');
  const code = how === 'throttled' ? 429 : 500;
  return { status: code, body: JSON.stringify({ code, message: `injected: ${how}` }) };
}

function transportOf(world, process: Process) {
  return (request) => {
    const { plural, name, status = '', query } = parsePath(request.path);
    const collectionVerb = query.has('watch') ? 'WATCH' : 'LIST';
    return process.call({
      service: 'api',
      site: `api ${request.method === 'GET' && !name ? collectionVerb : request.method} ${plural}${status}`,
      detail: name,
      write: request.method !== 'GET',
      deadline: request.deadline,
      fail: kubeFailure,
      async perform() {
        // A watch is closed at its first bookmark, which comes after about a second.
        if (query.has('watch')) await world.scheduler.sleep(SECOND);
        const refusal = world.reviewPatch && (await world.reviewPatch(request));
        if (refusal) return refusal;
        try {
          return world.api.handle(request, process.component);
        } catch (error) {
          // A gap in the stand-in must not pass for one more injected error.
          return world.violate(`stand-in: ${request.method} ${request.path}: ${error.stack}`);
        }
      },
    });
  };
}

function loggerOf(world, process: Process, bindings = {}) {
  const write = (...parts) => {
    world.note(() => `${process.name} logs`, [bindings.key, ...parts]);
    for (const watch of world.logWatchers) watch(parts);
  };
  const child = (more) => loggerOf(world, process, { ...bindings, ...more });
  return { debug: write, info: write, warn: write, error: write, child };
}

/** All that is outside one process. Every call goes through `process.call`, so none can escape the faults. */
export function portsOf(world, process: Process): Ports {
  return {
    config: world.config,
    clock: process.clock,
    random: world.random.next,
    newId: world.random.uuid,
    log: loggerOf(world, process),
    metrics: () => {},
    table: tableOf(world, process),
    queues: queuesOf(world, process),
    openProvider: async () => world.provider.open(process),
    connect: async () => transportOf(world, process),
    openBackend: async (_cluster, _driver, { native, sidecars }) =>
      native ? world.ebs.backend(process, tableOf(world, process), !sidecars) : world.driver.backend(process),
  };
}

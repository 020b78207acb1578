import { CONTROLLER_NAMES, CONTROLLERS, controllerNamed } from '../../../functions/index.ts';
import { loadRecovery } from '../../../functions/pv-save/provision/perform.ts';
import { loadRecordSweep, loadTwinSweep } from '../../../functions/pv-save/watches.ts';
import { MINUTE, SECOND } from '../../../lib/clock.ts';
import { SYSTEM_NAMESPACE } from '../../../lib/config/schema.ts';
import { queueHandler } from '../../../lib/hosts/lambda/queue-handler.ts';
import { namespaces } from '../../../lib/kube/resources.ts';
import { sweep } from '../../../lib/runtime/sweep.ts';
import { loadRenewal } from '../../../lib/runtime/worker.ts';
import { configOf } from '../../support/in-process.ts';
import { ApiServer } from './api-server.ts';
import { RESYNC, startBinder } from './binder.ts';
import { Bridge } from './bridge.ts';
import { Driver } from './driver.ts';
import { Ebs } from './ec2.ts';
import { CALM } from './faults.ts';
import { installHoldGuard } from './hold-guard.ts';
import { Lambda } from './lambda.ts';
import { Queue } from './queue.ts';
import { Random } from './random.ts';
import { EPOCH, Scheduler } from './scheduler.ts';
import { MemoryTable } from './table.ts';

const RECONCILERS = new Map(
  await Promise.all(CONTROLLERS.map(async ({ name, reconcile }) => [name, await reconcile()])),
);
// Loading code takes real time, which virtual time does not wait for. These requests load pv-save's, and then fail.
await Promise.allSettled(
  ['PersistentVolume', 'VolumeRecord'].map((kind) =>
    RECONCILERS.get('pv-save')({ request: { kind, type: kind === 'VolumeRecord' ? 'task' : undefined } }),
  ),
);
await Promise.all([loadRecordSweep(), loadTwinSweep(), loadRecovery(), loadRenewal()]);
export const FUNCTION_TIMEOUT = 2 * MINUTE;

export const toJson = (value) => JSON.stringify(value, (_, part) => (typeof part === 'bigint' ? `${part}` : part));

/** The secret in the quota webhook's path is the one value that the seed does not decide. */
const withoutRelaySecret = (text: string) => text.replaceAll(/(?<=\/quota\/)[0-9a-f]{32}/g, 'secret');

/** A cluster, AWS, a driver and Stowage, all on one virtual clock. The seed and the plan decide all that happens. */
export class World {
  cluster = 'sim';
  scheduler = new Scheduler();
  table = new MemoryTable();
  driver = new Driver(this);
  ebs = new Ebs(this);
  /** Set by the scenario that has one. */
  provider = undefined;
  /** By component, a clock that is off by more than the plan's `skew`. */
  skews = {};
  /** Set by a scenario in which someone else makes volumes too. Says whether a volume is that one's to account for. */
  isOthers = (_volume) => false;
  /** Set by a scenario in which a sidecar alone deletes volumes. It spares none that is Released under Delete. */
  sidecarServes = false;
  /** When the ledger last went back to a backup, which ends every lease. */
  ledgerRestoredAt = 0;
  queues = new Map<string, Queue>();
  /** Every outside call so far, with the fault that it met. */
  calls = [];
  callWatchers = new Set();
  logWatchers = [];
  /** The first broken promise. */
  violation: string | undefined;
  /** Something may have changed since the promises were last checked. */
  touched = true;
  processCount = 0;
  #lambdas = [];
  #throttledUntil = new Map<string, number>();
  #trace;

  constructor({ seed, plan, controllers, settings, sabotage = (ports) => ports, trace = undefined }) {
    this.random = new Random(seed, 'world');
    this.plan = plan;
    this.sabotage = sabotage;
    this.#trace = trace;
    const concerns = Object.fromEntries(CONTROLLER_NAMES.map((name) => [name, controllers.includes(name)]));
    this.config = configOf({ ...settings, concerns }, this.cluster);
    this.settings = this.config.clusters.get(this.cluster);

    this.api = new ApiServer(() => this.scheduler.now, this.random.uuid);
    this.api.watchers.push(({ plural, before, after, actor }) => {
      this.touched = true;
      this.note(() => `${actor} ${after ? 'writes' : 'removes'} ${plural}/${(after ?? before).metadata.name}`, after);
    });
    for (const name of ['kube-system', 'default', SYSTEM_NAMESPACE])
      this.api.create(namespaces, { metadata: { name } });
    installHoldGuard(this.api);
    startBinder(this.api, this.later, (run) => this.scheduler.after(this.random.between(1, RESYNC), run));
    this.bridge = new Bridge(this);
    for (const name of controllers) {
      const handler = (runtime) => queueHandler(controllerNamed(name), RECONCILERS.get(name), runtime);
      this.queues.set(name, new Queue(this, this.deploy(name, handler)));
    }
  }

  /** After the lag of one of Kubernetes' controllers. */
  later = (run: () => void) => this.scheduler.after(this.random.spread(1, this.plan.lag), run);

  deploy(name: string, handler, timeout = FUNCTION_TIMEOUT): Lambda {
    const lambda = new Lambda(this, { name, handler, timeout });
    this.#lambdas.push(lambda);
    return lambda;
  }

  startSweep() {
    const lambda = this.deploy('sweep', (runtime) => () => sweep(runtime, CONTROLLERS));
    const run = () => {
      lambda.invoke({});
      this.scheduler.after(MINUTE, run);
    };
    this.scheduler.after(this.random.between(0, MINUTE), run);
  }

  get idle(): boolean {
    return this.driver.idle && this.#lambdas.every(({ running }) => running === 0);
  }

  entries(controller: string) {
    return this.table.peek(`${this.cluster}#work`).filter((item) => item.concern === controller);
  }

  faultAt(process, { site, detail = '', service, write, retried }) {
    const call = {
      index: this.calls.length,
      site: `${process.component}: ${site}`,
      detail,
      write,
      retried,
      at: this.scheduler.now,
    };
    call.fault = this.#throttledUntil.get(service) > this.scheduler.now ? 'throttle' : this.plan.faultAt(call);
    this.calls.push(call);
    this.note(() => `${process.name} call ${call.index}: ${site} ${detail}${call.fault ? ` <<< ${call.fault}` : ''}`);
    for (const watch of this.callWatchers) watch(call);
    return call.fault;
  }

  /** Something that befalls a whole part, for a while. */
  upset() {
    const length = this.random.spread(SECOND, MINUTE);
    const throttle = (service) => () => this.throttle(service, length);
    const upsets = {
      'the queues are emptied': () => this.queues.forEach((queue) => void queue.purge()),
      'the watches expire': () => this.bridge.expireWatches(length),
      'the API server restarts, and has no history': () => {
        this.api.compact();
        this.bridge.expireWatches(length);
      },
      'the bridge is down': () => {
        this.bridge.stop();
        this.scheduler.after(length, () => this.bridge.start());
      },
      'one watch falls behind': () => this.bridge.holdWatch(length),
      'the driver hangs': () => this.driver.hang(2 * length),
      'the API server throttles': throttle('api'),
      'the ledger throttles': throttle('ledger'),
      'the queues throttle': throttle('queue'),
      'the driver throttles': throttle('driver'),
    };
    const name = this.random.pick(Object.keys(upsets));
    this.note(() => `${name} for ${length} ms`);
    upsets[name]();
  }

  throttle(service: string, ms: number) {
    this.#throttledUntil.set(service, this.scheduler.now + ms);
  }

  calmDown() {
    this.note(() => 'the faults stop');
    this.plan = CALM;
  }

  violate(message: string) {
    this.note(() => `VIOLATION ${message}`);
    this.violation ??= message;
  }

  /** A line of the trace, which is only built when a schedule is replayed. */
  note(line: () => string, data = undefined) {
    this.#trace?.(
      `${((this.scheduler.now - EPOCH) / SECOND).toFixed(3)} ${line()} ${withoutRelaySecret(toJson(data) ?? '')}`,
    );
  }
}

import { PROBE_HOOK } from '../../functions/quota/webhook-config/rules.ts';
import { KubeError } from '../../lib/kube/errors.ts';
import { parseQuantity, UNIT } from '../../lib/kube/quantity.ts';
import { Memo } from '../../lib/runtime/memo.ts';
import { Random } from '../faults/sim/random.ts';
import { Scheduler } from '../faults/sim/scheduler.ts';
import { MemoryTable } from '../faults/sim/table.ts';
import { ledgerInMemory } from '../support/in-process.ts';

const WRITES = ['put', 'update', 'delete'];
const SILENT = { info() {}, warn() {}, child: () => SILENT };

function stepOf(method: string, [, changes]) {
  const touches = (field) => method === 'update' && changes.some(({ path }) => String(path).startsWith(field));
  if (touches('count|')) return 'commit';
  return touches('seq|') ? 'grant' : method;
}

export const sizeOf = (claim) => Number(parseQuantity(claim.spec.resources.requests.storage) / UNIT);

/** A ledger and clusters on virtual time, whose every call may stall, fail, be repeated or end its caller. */
export class ModelWorld {
  scheduler = new Scheduler();
  table = new MemoryTable();
  /** How likely each fault is, per call. */
  roughness = 0;
  writes = 0;
  /** How far ahead the clocks of the processes that start from now on are. */
  skew = 0;
  /** By cluster, then by plural. */
  objects = new Map();
  webhookConfiguration = { metadata: { uid: 'webhook', generation: 1 }, webhooks: [{ name: PROBE_HOOK }] };
  random: Random;
  /** One kind of call stalls far more often than the others, which opens the races around it. */
  #sluggish: string;

  constructor(seed: number) {
    this.random = new Random(seed, 'quota model');
    this.#sluggish = this.random.pick(['none', 'list', 'get', 'query', 'put', 'update']);
  }

  list(cluster: string, plural: string) {
    if (!this.objects.has(cluster)) this.objects.set(cluster, {});
    const kinds = this.objects.get(cluster);
    kinds[plural] ??= [];
    return kinds[plural];
  }

  add(cluster: string, plural: string, metadata, fields = {}) {
    const object = { metadata: { uid: this.random.uuid(), resourceVersion: '1', ...metadata }, ...fields };
    this.list(cluster, plural).push(object);
    return object;
  }

  /** What one process sees. `stalls` holds it up at the steps that it names, such as `before commit`. */
  runtime(stalls = {}) {
    const { scheduler, random, skew } = this;
    const sleep = (ms, signal) =>
      new Promise((resolve) => {
        const cancel = scheduler.after(ms, resolve);
        signal?.addEventListener('abort', () => resolve(cancel()));
      });
    const basics = {
      clock: { now: () => scheduler.now + skew, sleep },
      random: random.next,
      newId: random.uuid,
      log: SILENT,
    };
    const stalled = async (step, call) => {
      if (stalls[`before ${step}`]) await sleep(stalls[`before ${step}`]);
      const result = await call();
      if (stalls[`after ${step}`]) await sleep(stalls[`after ${step}`]);
      return result;
    };
    const table = ledgerInMemory(this.table, (effect, method, args) =>
      stalled(stepOf(method, args), () => this.#call(method, effect)),
    );
    const settings = { builtins: false, concerns: {} };
    const memo = new Memo();
    const cluster = async (name) => ({
      ...basics,
      table,
      settings,
      memo,
      cluster: name,
      kube: this.#kube(name, stalled),
    });
    return { ...basics, config: { clusters: new Map() }, metrics() {}, cluster };
  }

  #kube(cluster: string, stalled) {
    const matching = ({ plural }, { namespace, name, labelSelector }) =>
      this.list(cluster, plural).filter(
        ({ metadata }) =>
          (!namespace || metadata.namespace === namespace) &&
          (!name || metadata.name === name) &&
          (!labelSelector || metadata.labels.team),
      );
    return {
      withSignal() {
        return this;
      },
      request: () => Promise.reject(new KubeError(403, { message: 'forbidden' })),
      get: (resource, key) => this.#call('read', () => matching(resource, key)[0]),
      getShared: async () => this.webhookConfiguration,
      async listAs(resource, options, project) {
        return (await this.list(resource, options)).map(project).filter((item) => item !== undefined);
      },
      list: (resource, options = {}) => {
        const kind = resource.kind === 'PersistentVolumeClaim' ? 'list' : 'read';
        return stalled(kind, () => this.#call(kind, () => matching(resource, options)));
      },
    };
  }

  #delay(kind: string) {
    const { random } = this;
    const roughness = this.roughness * (kind === this.#sluggish ? 6 : 0.3);
    if (random.chance(roughness / 2)) return random.between(20_000, 70_000);
    return random.chance(roughness * 4) ? random.spread(100, 5000) : random.spread(1, 30);
  }

  async #call(kind: string, act) {
    const isWrite = WRITES.includes(kind);
    const { scheduler, random } = this;
    await scheduler.sleep(this.#delay(kind));
    let result = act();
    this.writes += Number(isWrite);
    if (isWrite && random.chance(this.roughness)) result = await scheduler.sleep(this.#delay(kind)).then(act);
    if (random.chance(this.roughness / 4)) await new Promise(() => {});
    await scheduler.sleep(this.#delay(kind));
    if (random.chance(this.roughness / 4)) throw new Error('the answer was lost');
    return result;
  }
}

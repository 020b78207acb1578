import { SECOND } from '../../lib/clock.ts';
import { UNIT } from '../../lib/kube/quantity.ts';
import { ModelWorld, sizeOf } from './model-world.ts';

const CLAIMS = 'persistentvolumeclaims';
const STORAGE = 'requests.storage';
/** The API server gives up on a write this long after it began. */
const LATEST_WRITE = 34 * SECOND;

/** Users, API servers and recounts around `code`, the real admission and recount, with the truth kept beside them. */
export class Model {
  quotas = [];
  /** Writes that have been allowed and may still land. */
  flying = new Set();
  violation: string | undefined;
  #code;
  #checked = '';
  /** Until a cluster admits a write, its counters may predate the relabelling of a namespace. */
  #active = new Set();

  constructor(code, seed: number) {
    this.#code = code;
    this.world = new ModelWorld(seed);
  }

  limit(cluster, namespace, hard, pool = undefined) {
    const [kind, plural] = namespace ? ['ResourceQuota', 'resourcequotas'] : ['SharedQuota', 'sharedquotas'];
    const spec = { hard, pool, namespaceSelector: { matchLabels: { team: 'x' } } };
    const { metadata } = this.world.add(cluster, plural, { namespace, name: plural }, { spec });
    this.quotas.push({ cluster, kind, ...metadata, hard, pool });
  }

  namespace(cluster, name, labels = { team: 'x' }) {
    return this.world.add(cluster, 'namespaces', { name, labels });
  }

  async recount(quota, stalls = {}, changedIn = undefined) {
    const context = await this.world.runtime(stalls).cluster(quota.cluster);
    await this.#code.ensureRecount(context, await this.#code.getQuota(context.kube, quota), { changedIn });
  }

  /** A create or, where `grow` finds the claim, an update. */
  draft(cluster, namespace, name, size, { grow = false, dryRun = false } = {}) {
    const { random } = this.world;
    const oldObject = grow ? this.#find(cluster, { namespace, name }) : undefined;
    const metadata = oldObject?.metadata ?? { namespace, name, uid: random.uuid() };
    const storage = String(size + (oldObject ? sizeOf(oldObject) : 0));
    const object = { metadata, spec: { resources: { requests: { storage } } } };
    const operation = oldObject ? 'UPDATE' : 'CREATE';
    return { uid: random.uuid(), operation, resource: { resource: CLAIMS }, namespace, object, oldObject, dryRun };
  }

  /** One batch. Each allowed write then lands at once, late or never. */
  async submit(cluster, requests, stalls = {}) {
    const { scheduler, random, roughness } = this.world;
    const latest = scheduler.now + LATEST_WRITE;
    const { responses } = await this.#code.admit(this.world.runtime(stalls), { v: 1, cluster, requests });
    for (const request of requests.filter(({ dryRun }, index) => responses[index].allowed && !dryRun)) {
      const write = { cluster, ...request };
      const late = roughness > 0 && random.chance(0.4);
      this.flying.add(write);
      this.#active.add(cluster);
      scheduler.after(late ? random.between(1, latest - scheduler.now) : random.spread(1, 100), () => {
        this.flying.delete(write);
        if (this.#canLand(write) && !(late && random.chance(0.2))) this.#land(write);
      });
    }
    return responses;
  }

  async remove(cluster, claim) {
    const claims = this.world.list(cluster, CLAIMS);
    claims.splice(claims.indexOf(claim), 1);
    await this.world.scheduler.sleep(this.world.random.spread(10, 3000));
    const context = await this.world.runtime().cluster(cluster);
    const key = { kind: 'PersistentVolumeClaim', ...claim.metadata, deleted: true };
    await this.#code.reconcile({ ...context, request: key, enqueue: async () => {} });
  }

  /** The most that a quota's usage can come to without another admission. */
  potential({ cluster, namespace }) {
    const team = this.world.list(cluster, 'namespaces').filter(({ metadata }) => metadata.labels.team);
    const covered = namespace ? [namespace] : team.map(({ metadata }) => metadata.name);
    const coming = [...this.flying].filter(
      (write) => write.cluster === cluster && (!write.oldObject || this.#canLand(write)),
    );
    const sizes = new Map();
    for (const claim of [...this.world.list(cluster, CLAIMS), ...coming.map(({ object }) => object)]) {
      const place = `${claim.metadata.namespace}/${claim.metadata.name}`;
      if (covered.includes(claim.metadata.namespace)) sizes.set(place, Math.max(sizes.get(place) ?? 0, sizeOf(claim)));
    }
    return { [CLAIMS]: sizes.size, [STORAGE]: sizes.values().reduce((a, b) => a + b, 0) };
  }

  used({ cluster, uid, pool }, name) {
    const counter = this.world.table.peek(pool ? `#pool#${pool}` : `${cluster}#quota#${uid}`);
    return Number(BigInt(counter.find(({ sk }) => sk === 'counter')?.[`used|${cluster}#${uid}|${name}`] ?? 0) / UNIT);
  }

  /** No quota can come to be exceeded, and no counter has forgotten a write that may still land. */
  check = () => {
    const state = `${this.world.writes}/${this.flying.size}`;
    if (state === this.#checked) return this.violation;
    this.#checked = state;
    const potentials = new Map(this.quotas.map((quota) => [quota, this.potential(quota)]));
    for (const quota of this.quotas.filter(({ cluster }) => this.#active.has(cluster))) {
      const members = this.quotas.filter((other) => other === quota || (quota.pool && other.pool === quota.pool));
      for (const [name, limit] of Object.entries(quota.hard)) {
        const total = members.reduce((sum, member) => sum + potentials.get(member)[name], 0);
        if (total > limit) this.violation ??= `${quota.kind} can reach ${total} of ${limit} ${name}`;
        if (this.used(quota, name) < potentials.get(quota)[name])
          this.violation ??= `${quota.kind} undercounts ${name}`;
      }
    }
    return this.violation;
  };

  /** Runs `work` for this long, checking after every step. */
  async run(ms, work) {
    const result = work();
    await this.world.scheduler.run(ms, this.check);
    return this.violation ? undefined : result;
  }

  #find(cluster, { namespace, name }) {
    return this.world
      .list(cluster, CLAIMS)
      .find(({ metadata }) => metadata.namespace === namespace && metadata.name === name);
  }

  #canLand({ cluster, object, oldObject }) {
    return this.#find(cluster, object.metadata) === oldObject;
  }

  #land({ cluster, object, oldObject }) {
    const claims = this.world.list(cluster, CLAIMS);
    const stored = { ...object, metadata: { ...object.metadata, resourceVersion: this.world.random.uuid() } };
    claims.splice(oldObject ? claims.indexOf(oldObject) : claims.length, 1, stored);
  }
}

async function setUp(model: Model, pooled: boolean) {
  const clusters = pooled ? ['east', 'west'] : ['east'];
  for (const cluster of clusters) {
    model.namespace(cluster, 'a');
    model.namespace(cluster, 'b');
    model.limit(cluster, 'a', { [CLAIMS]: 3, [STORAGE]: 9 });
    model.limit(cluster, undefined, { [STORAGE]: 14 }, pooled ? 'pool' : undefined);
  }
  const joining = model.namespace('east', 'c', {});
  model.world.add(
    'east',
    CLAIMS,
    { namespace: 'c', name: 'old' },
    { spec: { resources: { requests: { storage: '1' } } } },
  );
  await model.run(SECOND, () => Promise.all(model.quotas.map((quota) => model.recount(quota))));
  if (!pooled) joining.metadata.labels.team = 'x';
  return clusters;
}

function scheduleMoves(model: Model, clusters: string[]) {
  const { random, scheduler } = model.world;
  const batch = (cluster) => {
    const namespace = random.pick(['a', 'a', 'b']);
    const draft = () =>
      model.draft(cluster, namespace, random.pick(['p', 'q', 'r', 's']), random.between(1, 3), {
        grow: random.chance(0.5),
        dryRun: random.chance(0.1),
      });
    return model.submit(cluster, Array.from({ length: random.between(1, 3) }, draft));
  };
  const remove = async (cluster) => {
    const claim = random.pick(model.world.list(cluster, CLAIMS));
    if (claim) await model.remove(cluster, claim);
  };
  // A request may name any namespaces as changed, or none: events are lost and come late.
  const recount = () => model.recount(random.pick(model.quotas), {}, random.pick([undefined, [], ['a'], ['b']]));
  const pace = random.pick([100, 400, 2000]);
  for (let move = 0; move < 50; move++) {
    const act = random.pick([batch, batch, batch, remove, recount, recount]);
    scheduler.after(random.between(0, 50 * pace), () => act(random.pick(clusters)).catch(() => {}));
  }
}

/** Once all is quiet, the last byte is admitted, the next is not, and a recount leaves exact counters and no records. */
async function checkConvergence(model: Model) {
  const recountAll = (quotas) => model.run(30 * SECOND, () => Promise.all(quotas.map((quota) => model.recount(quota))));
  await recountAll(model.quotas.filter(({ cluster }) => cluster !== 'east'));
  const shared = model.quotas.filter(({ namespace }) => !namespace);
  const room = shared.reduce((left, quota) => left - model.potential(quota)[STORAGE], shared[0].hard[STORAGE]);
  for (const [size, allowed] of [
    [room, true],
    [1, false],
  ].filter(([size]) => size > 0)) {
    const answers = await model.run(10 * SECOND, () =>
      model.submit('east', [model.draft('east', 'b', `last-${allowed}`, size)]),
    );
    if (answers?.[0].allowed !== allowed)
      model.violation ??= `${size} with room for ${room}: ${JSON.stringify(answers)}`;
  }
  await recountAll(model.quotas);
  await model.run(70 * SECOND, () => {});
  await recountAll(model.quotas);
  const exact = (quota) =>
    Object.keys(quota.hard).every((name) => model.used(quota, name) === model.potential(quota)[name]);
  if (!model.quotas.every(exact)) model.violation ??= 'a quiet recount is not exact';
  if (model.world.table.all().some(({ sk }) => sk.startsWith('grant#'))) model.violation ??= 'records are left';
}

/** What goes wrong in the schedule with this seed, if anything does. */
export async function explore(code, seed: number): Promise<string | undefined> {
  const model = new Model(code, seed);
  const clusters = await setUp(model, seed % 2 === 0);
  model.world.roughness = model.world.random.pick([0.005, 0.02, 0.04]);
  await model.run(100 * SECOND, () => scheduleMoves(model, clusters));
  model.world.roughness = 0;
  await model.run(300 * SECOND, () => {});
  if (!model.violation) await checkConvergence(model);
  return model.violation && `seed ${seed}: ${model.violation}`;
}

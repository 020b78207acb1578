import { pino } from 'pino';
import { reconcile } from '../../functions/modify/reconcile.ts';
import { driverSettings } from '../../lib/config/driver.ts';
import { Kube } from '../../lib/kube/client.ts';
import { parseBytes } from '../../lib/quantity.ts';
import { BackendError } from '../../lib/volumes/backend.ts';
import { GI } from './fixture.ts';

export const CLASSES = { a: { iops: '1' }, b: { iops: '2', throughput: '2' }, c: { iops: '3', throughput: '3' } };
const SILENT = pino({ level: 'silent' });
const KEY = { kind: 'PersistentVolumeClaim', namespace: 'default', name: 'claim', uid: 'claim-uid' };

function merge(target, patch) {
  if (patch === null || typeof patch !== 'object' || Array.isArray(patch)) return patch;
  const merged = Object.entries(patch).map(([key, value]) => [key, merge(target?.[key], value)]);
  return Object.fromEntries(Object.entries({ ...target, ...Object.fromEntries(merged) }).filter(([, v]) => v !== null));
}

const copy = (value) => value && JSON.parse(JSON.stringify(value));

/**
 * One claim, its PV, its ledger entry and a driver, in memory and on a virtual clock, for the real reconciler.
 * A call that is answered `late` goes on at the driver, and lands after whatever other target is sent next.
 */
export class World {
  claim = {
    metadata: { ...KEY, resourceVersion: 0 },
    spec: { volumeName: 'pv', volumeAttributesClassName: 'a', resources: { requests: { storage: '1Gi' } } },
    status: { phase: 'Bound', currentVolumeAttributesClassName: 'a', capacity: { storage: '1Gi' } },
  };
  pv = {
    metadata: { name: 'pv', uid: 'pv-uid', resourceVersion: 0 },
    spec: {
      claimRef: KEY,
      accessModes: ['ReadWriteOnce'],
      capacity: { storage: '1Gi' },
      volumeAttributesClassName: 'a',
      csi: { driver: 'csi.test', volumeHandle: 'handle' },
    },
  };
  volume = { bytes: BigInt(GI), attributes: { ...CLASSES.a } };
  entry = undefined;
  now = 0;
  /** How the driver's next calls end. After them, all succeed. */
  answers = [];
  /** Calls that began while another, for something else, was still running. */
  overlaps = 0;
  #running = undefined;
  #settings;
  #interruption = undefined;
  #ids = 0;

  constructor(rollback) {
    this.#settings = driverSettings.parse({ rollback });
  }

  /** The API server lets a request be lowered only while it stays above the capacity. */
  edit({ attributes, gibibytes }) {
    const larger = gibibytes && BigInt(gibibytes * GI) > parseBytes(this.claim.status.capacity.storage);
    const spec = larger ? { resources: { requests: { storage: `${gibibytes}Gi` } } } : {};
    this.#store('claim', { spec: { ...spec, ...(attributes && { volumeAttributesClassName: attributes }) } });
  }

  /** One delivery. At its `at`-th I/O the worker may die, see that I/O fail before or after it lands, or meet an edit. */
  run(interruption = undefined) {
    const died = Promise.withResolvers();
    const worker = { count: 0, dead: false, die: died.resolve };
    this.#interruption = interruption;
    return Promise.race([reconcile(this.#context(worker), KEY).catch(() => {}), died.promise]);
  }

  async #io(worker, effect) {
    const { at, fault, edit } = this.#interruption ?? {};
    const due = !worker.dead && worker.count++ === at ? fault : undefined;
    if (due === 'edit') this.edit(edit);
    if (due === 'refused') throw new Error('connection refused');
    worker.dead ||= due === 'crash';
    if (worker.dead) return new Promise(() => worker.die());
    const result = effect();
    if (due === 'reply lost') throw new Error('connection reset');
    return result;
  }

  #store(name, patch) {
    const { resourceVersion } = this[name].metadata;
    this[name] = merge(merge(this[name], patch), { metadata: { resourceVersion: resourceVersion + 1 } });
  }

  #serve({ method, path, body }) {
    const reply = (status, object = {}) => ({ status, body: JSON.stringify(object) });
    const name = path.split('/').at(-1);
    if (path.includes('/events')) return reply(201);
    if (path.includes('/volumeattributesclasses/')) {
      const found = { metadata: { name, uid: name }, driverName: 'csi.test', parameters: CLASSES[name] };
      return CLASSES[name] ? reply(200, found) : reply(404);
    }
    const object = path.includes('/persistentvolumeclaims/') ? 'claim' : 'pv';
    if (method === 'PATCH') {
      if (body.metadata.resourceVersion !== this[object].metadata.resourceVersion) return reply(409);
      this.#store(object, copy(body));
    }
    return reply(200, this[object]);
  }

  #call(target, apply) {
    const answer = this.answers.shift() ?? 'ok';
    const overtaken = this.#running?.target === target ? undefined : this.#running;
    this.#running = answer === 'late' ? { target, apply } : undefined;
    if (answer === 'ok' || answer === 'half') apply(answer === 'half');
    if (overtaken) {
      this.overlaps++;
      overtaken.apply();
    }
    const code = { late: 'DeadlineExceeded', half: 'Internal', infeasible: 'InvalidArgument' }[answer];
    if (code) throw new BackendError(code, answer);
    return { bytes: this.volume.bytes, nodeExpansionRequired: false };
  }

  #context(worker) {
    const io = (effect) => this.#io(worker, effect);
    const { volume } = this;
    const set = (parameters) => (half) =>
      Object.assign(volume.attributes, half ? { iops: parameters.iops } : parameters);
    const grow = (bytes) => () => bytes > volume.bytes && Object.assign(volume, { bytes });
    const swap = (previous, next) => {
      const unchanged = this.entry?.revision === previous?.revision;
      if (unchanged) this.entry = copy(next);
      return unchanged;
    };
    return {
      concern: 'modify',
      messageIds: ['message'],
      clock: { now: () => this.now },
      random: () => 0,
      newId: () => String(this.#ids++),
      log: SILENT,
      settings: { drivers: new Map([['csi.test', this.#settings]]) },
      kube: new Kube((request) => io(() => this.#serve(request))),
      entries: {
        get: () => io(() => copy(this.entry)),
        replace: (previous, entry) => io(() => swap(previous, entry)),
        remove: (entry) => io(() => swap(entry, undefined)),
      },
      backend: async () => ({
        capabilities: () => io(() => ({ modify: true, expand: true })),
        modify: (_handle, parameters) => io(() => this.#call(parameters.iops, set(parameters))),
        expand: (_handle, bytes) => io(() => this.#call(bytes, grow(bytes))),
      }),
    };
  }
}

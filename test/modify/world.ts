import { modify } from '../../functions/modify/controller.ts';
import { reconcile } from '../../functions/modify/reconcile.ts';
import { BackendError } from '../../lib/backends/backend.ts';
import { systemClock } from '../../lib/clock.ts';
import { parseBytes } from '../../lib/kube/quantity.ts';
import { attributesClasses, claims, persistentVolumes, resourcePath } from '../../lib/kube/resources.ts';
import { keyOf } from '../../lib/runtime/request.ts';
import { clusterInMemory, configOf, reconcileOnce } from '../support/in-process.ts';
import { GI } from './fixture.ts';

export const CLASSES = { a: { iops: '1' }, b: { iops: '2', throughput: '2' }, c: { iops: '3', throughput: '3' } };
const CLAIM = { namespace: 'default', name: 'claim' };
const SPEC = { accessModes: ['ReadWriteOnce'], volumeAttributesClassName: 'a' };

/**
 * One claim, its PV, its ledger entry and a driver, for the real reconciler. The API server and the ledger are the
 * simulation's, but each delivery is the test's to make.
 * A call that is answered `late` goes on at the driver, and lands after whatever other target is sent next.
 */
export class World {
  volume = { bytes: BigInt(GI), attributes: { ...CLASSES.a } };
  /** What the volume would have if only the calls that were answered OK had touched it. */
  accepted = { ...CLASSES.a };
  now = 0;
  /** How the driver's next calls end. After them, all succeed. */
  answers = [];
  /** Calls that began while another, for something else, was still running. */
  overlaps = 0;
  pvReads = 0;
  #running = undefined;
  #interruption = undefined;
  #cluster;

  constructor(rollback, driver = 'csi.test', backend = { endpoint: '127.0.0.1:1' }) {
    const config = configOf({ drivers: { [driver]: { ...backend, rollback } } });
    this.#cluster = clusterInMemory({ config, clock: { ...systemClock, now: () => this.now }, random: () => 0 });
    const { api } = this.#cluster;
    for (const [name, parameters] of Object.entries(CLASSES)) {
      api.create(attributesClasses, { metadata: { name }, driverName: driver, parameters });
    }
    const capacity = { storage: '1Gi' };
    const claim = api.create(claims, {
      metadata: CLAIM,
      spec: { ...SPEC, volumeName: 'pv', resources: { requests: capacity } },
    });
    this.#patchClaim({ status: { phase: 'Bound', currentVolumeAttributesClassName: 'a', capacity } }, '/status');
    const csi = { driver, volumeHandle: 'handle' };
    api.create(persistentVolumes, {
      metadata: { name: 'pv' },
      spec: { ...SPEC, claimRef: keyOf(claims, claim), capacity, csi },
    });
  }

  get claim() {
    return this.#cluster.api.find(claims, CLAIM);
  }

  get pv() {
    return this.#cluster.api.find(persistentVolumes, { name: 'pv' });
  }

  get entry() {
    return this.#cluster.ledger.peek('dev#work')[0];
  }

  /** The API server lets a request be lowered only while it stays above the capacity. */
  edit({ attributes, gibibytes }) {
    const larger = gibibytes && BigInt(gibibytes * GI) > parseBytes(this.claim.status.capacity.storage);
    const spec = larger ? { resources: { requests: { storage: `${gibibytes}Gi` } } } : {};
    this.#patchClaim({ spec: { ...spec, ...(attributes && { volumeAttributesClassName: attributes }) } });
  }

  /** One delivery. At its `at`-th I/O the worker may die, see that I/O fail before or after it lands, or meet an edit. */
  run(interruption = undefined) {
    const died = Promise.withResolvers();
    const worker = { count: 0, dead: false, die: died.resolve };
    this.#interruption = interruption;
    return Promise.race([this.#deliver(worker).catch(() => {}), died.promise]);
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

  #patchClaim(body, subresource = '') {
    const path = resourcePath(claims, CLAIM) + subresource;
    const answer = this.#cluster.api.handle(
      { method: 'PATCH', path, contentType: 'application/merge-patch+json', body },
      'user',
    );
    if (answer.status !== 200) throw new Error(answer.body);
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

  async #deliver(worker) {
    const io = (effect) => this.#io(worker, effect);
    const { volume } = this;
    const set = (parameters) => (half) => {
      if (half === false) Object.assign(this.accepted, parameters);
      Object.assign(volume.attributes, half ? Object.fromEntries(Object.entries(parameters).slice(-1)) : parameters);
    };
    const grow = (bytes) => () => bytes > volume.bytes && Object.assign(volume, { bytes });
    const { runtime } = this.#cluster.start({
      around: io,
      intercept: ({ method, path }) => {
        if (method === 'GET' && path.includes('/persistentvolumes/')) this.pvReads++;
      },
      openBackend: async () => ({
        capabilities: () => io(() => ({ modify: true, expand: true })),
        modify: (_handle, parameters) => io(() => this.#call(parameters.iops, set(parameters))),
        expand: (_handle, bytes) => io(() => this.#call(bytes, grow(bytes))),
      }),
    });
    return reconcileOnce(await runtime.cluster('dev'), modify, reconcile, keyOf(claims, this.claim));
  }
}

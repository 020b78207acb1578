import { enqueueCluster } from '../../../cli/commands/resync.ts';
import { CONTROLLERS } from '../../../functions/index.ts';
import { PROVISION_ENTRIES } from '../../../functions/pv-save/provision/state.ts';
import { adoptableDrivers } from '../../../lib/adoption/election.ts';
import { handBack, takeOver } from '../../../lib/adoption/hand-over.ts';
import { MINUTE, SECOND } from '../../../lib/clock.ts';
import { Skipped } from '../../../lib/commands/skipped.ts';
import { findOutage } from '../../../lib/health/outage.ts';
import { KubeError } from '../../../lib/kube/errors.ts';
import { claims, persistentVolumes } from '../../../lib/kube/resources.ts';
import { readBreaker } from '../../../lib/runtime/breaker/breaker.ts';
import { isKept } from '../promises/no-leak.ts';
import { DRIVER } from '../sim/driver.ts';
import { CALM } from '../sim/faults.ts';
import { startSidecars } from '../sim/sidecars.ts';
import { addFinalizers } from '../user.ts';

const CLAIMS = ['a', 'b', 'c'];
const CLASSES = { slow: '1000', fast: '3000' };
const withSidecars = (failBackAfter: string) => ({
  drivers: { [DRIVER]: { endpoint: 'driver:1', sidecars: { failBackAfter } } },
});

/** A create or a deletion of a volume that has no PV, and for which no claim waits. A sidecar begins none of those. */
function isCleanUp({ api, driver }, { method, subject }): boolean {
  const name = driver.volumes.get(subject)?.name ?? subject;
  const waits = api.all(claims).some(({ metadata, spec }) => name === `pvc-${metadata.uid}` && !spec.volumeName);
  const hasPv = api.all(persistentVolumes).some(({ spec }) => spec.csi.volumeHandle === subject);
  return (method === 'create' || method === 'delete') && !waits && !hasPv;
}

/** Stowage makes no other call while a sidecar leads, and no sidecar begins to lead while a call of Stowage's may last. */
function* oneSideAtATime(world, standbys, last: { until: number }) {
  if (world.scheduler.now < last.until && standbys.some(({ leading }) => leading))
    yield 'two sides: a sidecar leads during a call';
}

/**
 * A volume that a sidecar is making is the sidecar's, and so is one whose claim still waits. If its claim goes while the
 * driver is being adopted, the ledger must have it, unless a fault kept Stowage from recording it in time.
 */
function accountForSidecars(world, [provisioner]) {
  const { api, table, driver } = world;
  const recorded = new Set<string>();
  const begunBySidecar = new Set<string>();
  table.watchers.push(({ state }) => recorded.add(/pvc-[-\w]+/.exec(state)?.[0]));
  driver.callWatchers.push(({ process }) => {
    if (process.component === 'sidecar') for (const uid of provisioner.busy) begunBySidecar.add(`pvc-${uid}`);
  });
  const faultless = world.plan === CALM;
  world.isOthers = ({ name }) => {
    const uid = name.slice('pvc-'.length);
    const waits = api.all(claims).some(({ metadata, spec }) => metadata.uid === uid && !spec.volumeName);
    return begunBySidecar.has(name) && (provisioner.busy.has(uid) || waits || (!faultless && !recorded.has(name)));
  };
}

/** The two commands, on a machine whose clock may be minutes off. One that dies is not run again. */
function operator(world, random) {
  world.skews.cli = random.pick([0, 10 * MINUTE, -10 * MINUTE]);
  const run = (runtime) => async (command) => {
    const cluster = {
      ...(await runtime.cluster(world.cluster)),
      queues: runtime.queues,
      controllers: CONTROLLERS,
      skipped: new Skipped(),
    };
    const [driver] = adoptableDrivers(cluster.settings);
    const listUncertain = async () =>
      (await cluster.entries.list(PROVISION_ENTRIES)).filter(
        ({ state }) => state?.phase === 'creating' && !state.leftToSidecarUntil,
      );
    return command({ cluster, driver, enqueueAll: () => enqueueCluster(cluster), listUncertain, progress() {} });
  };
  const cli = world.deploy('cli', run, 5 * MINUTE);
  return { adopt: () => cli.invoke(takeOver), release: () => cli.invoke(handBack) };
}

/** The part of pv-save's probe that looks for an outage. The simulated sweep sends no probes. */
function judgeEachMinute(world) {
  const probe = world.deploy('pv-save', (runtime) => async () => {
    const cluster = await runtime.cluster(world.cluster);
    const { state } = await readBreaker(cluster, DRIVER);
    if (state?.denials) await findOutage(cluster, DRIVER, cluster.settings.drivers.get(DRIVER), state);
  });
  const run = () => {
    probe.invoke({});
    world.scheduler.after(MINUTE, run);
  };
  run();
}

function* unfinishedClaims({ api }) {
  for (const { metadata, spec, status } of api.all(claims)) {
    if (status.phase !== 'Bound' || metadata.deletionTimestamp) yield `claim ${metadata.name} is not Bound`;
    else if (spec.volumeAttributesClassName !== status.currentVolumeAttributesClassName)
      yield `claim ${metadata.name} has not changed`;
  }
}

/** Whatever the commands left behind, someone serves the driver. A last adoption then finishes Stowage's old entries. */
async function windUp(world, adopt) {
  while (!unfinishedClaims(world).next().done || !world.idle) await world.scheduler.sleep(5 * SECOND);
  while (world.entries('pv-save').some((entry) => !isKept(world, entry)))
    await Promise.all([adopt(), world.scheduler.sleep(MINUTE)]);
}

/** A driver that goes back and forth between its sidecars and Stowage, while users keep it busy. */
export const adoption = {
  controllers: ['pv-save', 'protection', 'modify'],
  variants: { 'fail-back': withSidecars('2m'), never: withSidecars('never'), denied: withSidecars('2m') },
  recorded: ['fail-back'],
  begin(world, user, random, variant) {
    addFinalizers(world);
    user.storageClass('standard');
    for (const [name, iops] of Object.entries(CLASSES)) user.attributesClass(name, { iops });
    const standbys = startSidecars(world);
    accountForSidecars(world, standbys);
    const lastCall = { until: 0 };
    world.driver.callWatchers.push(({ process, until, ...call }) => {
      if (process.component !== 'sidecar' && !isCleanUp(world, call)) lastCall.until = Math.max(lastCall.until, until);
      world.touched = true;
    });
    const { adopt, release } = operator(world, random);

    const change = (name: string, volumeAttributesClassName: string) =>
      user.edit(claims, name, { spec: { volumeAttributesClassName } });
    const deny = () => Object.assign(world.driver, { deniesStowageUntil: world.scheduler.now + 8 * MINUTE });
    const outage = variant === 'denied' ? deny : () => world.throttle('queue', 150 * SECOND);
    if (variant === 'denied') judgeEachMinute(world);
    const seen = new Set();
    world.driver.watchers.push(({ method }) => {
      if (method === 'create' && standbys[0].leading && world.scheduler.now < world.driver.deniesStowageUntil)
        seen.add('made by a sidecar while Stowage was denied');
    });
    function keepVolume(name: string) {
      const pv = user.volumeOf(name);
      if (!pv) return;
      user.edit(persistentVolumes, pv.metadata.name, { spec: { persistentVolumeReclaimPolicy: 'Retain' } });
      user.remove(claims, name);
      user.remove(persistentVolumes, pv.metadata.name);
    }
    /** The sidecar's last call makes the volume, and the claim is gone before Stowage serves. */
    function halfDone() {
      const claim = user.claim('half');
      const name = `pvc-${claim?.metadata.uid}`;
      world.api.admission.push((plural, { metadata }) => {
        if (plural === persistentVolumes.plural && metadata.name === name && standbys[0].leading)
          throw new KubeError(500, { message: 'not now' });
      });
      world.scheduler.after(8 * SECOND, () => user.remove(claims, 'half'));
    }
    const anyClaim = () => random.pick(CLAIMS);
    return {
      seen,
      story: [
        [1, () => user.claim('a')],
        [6, adopt],
        [8, halfDone],
        [24, () => user.claim('b')],
        [30, () => change('a', 'fast')],
        [33, () => user.claim('c')],
        [33.2, release],
        [40, () => user.remove(claims, 'b')],
        [62, adopt],
        [90, () => user.claim('d')],
        [90.3, outage],
        [100, () => change('c', 'slow')],
        [210, () => user.claim('e')],
      ],
      moves: [
        ...[adopt, adopt, adopt, release],
        ...Array(3).fill(() => user.claim(anyClaim())),
        () => user.remove(claims, anyClaim()),
        () => user.remove(claims, anyClaim()),
        () => change(anyClaim(), random.pick(Object.keys(CLASSES))),
        () => keepVolume(anyClaim()),
        () => (variant === 'denied' || random.chance(0.3)) && outage(),
        () => world.api.compact(),
        () => random.chance(0.3) && world.driver.hang(20 * SECOND),
      ],
      end: () => void windUp(world, adopt),
      broken: () => oneSideAtATime(world, standbys, lastCall),
      *unfinished() {
        yield* unfinishedClaims(world);
        for (const { object, lastError } of world.entries('pv-save').filter((entry) => !isKept(world, entry))) {
          yield `the entry of ${object.name} stays: ${lastError}`;
        }
      },
    };
  },
};

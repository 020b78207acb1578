import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, expect, it } from 'vitest';
import { sidecarLeases } from '../../lib/adoption/election.ts';
import { claims, persistentVolumes } from '../../lib/kube/resources.ts';
import { runStowage } from '../cli/run.ts';
import { startHarness } from '../support/harness.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { bound, createAttributesClass, createClaim, createClass } from '../support/storage.ts';
import { eventually } from '../support/wait.ts';
import { extraVolumes, keptInDoubt, lostBySidecar } from './extra-volumes.ts';
import { REAL_SIDECARS, startSidecars } from './sidecars.ts';

const scratch = scratchDirectory();
const { cluster, drivers, stowage } = await startHarness({
  builtins: true,
  drivers: {
    driver: {
      address: `unix://${scratch.path}/csi.sock`,
      settings: { timeout: '3s', sidecars: { failBackAfter: '2m' } },
    },
  },
});
const { kube } = cluster;
const { driver } = drivers;
const endpoint = await driver.endpointFor('sidecar', `unix://${scratch.path}/sidecar.sock`);
const stopSidecars = startSidecars(cluster, { name: driver.name, endpoint });
afterAll(() => scratch.remove(stopSidecars()));

const storageClass = await createClass(cluster, driver);
const classes = await Promise.all(['1000', '3000'].map((iops) => createAttributesClass(cluster, driver, { iops })));
const leases = () =>
  kube
    .list(sidecarLeases, { namespace: 'kube-system' })
    .then((all) => all.filter(({ metadata }) => metadata.name.includes('csi-')));

/** What the test did and when, to read a failure by. */
const timeline = [];
const note = (what: string, uid = undefined) => timeline.push({ at: new Date().toISOString(), what, uid });

async function command(...args) {
  note(args.join(' '));
  const { code, stdout, stderr } = await runStowage(scratch.path, [
    ...args,
    '--kubeconfig',
    cluster.kubeconfig,
    '-o',
    'json',
  ]);
  note(`ended ${args.join(' ')}`);
  expect(stdout, stderr).not.toBe('');
  // doctor fails on purpose after the fail-back.
  if (args[0] !== 'doctor') expect(code, stdout).toBe(0);
  return JSON.parse(stdout);
}
const served = async () => (await command('status')).drivers[0];

/** Every call takes a while, and notes any other that is under way for the same volume. */
const overlaps = [];
const underWay = new Set();
for (const method of ['CreateVolume', 'DeleteVolume', 'ControllerModifyVolume']) {
  driver.script(method, Boolean, async (request, proceed) => {
    const volume = `${method} ${request.name ?? request.volumeId}`;
    if (underWay.has(volume)) overlaps.push(volume);
    underWay.add(volume);
    await sleep(400);
    underWay.delete(volume);
    return proceed();
  });
}

/** Creates, changes and deletes claims until it is stopped. A claim may go before it has its volume. */
function startStream() {
  const alive = [];
  const stopping = new AbortController();
  const running = (async () => {
    for (let turn = 0; !stopping.signal.aborted; turn++, await sleep(700)) {
      alive.push(await createClaim(cluster, storageClass));
      const volumeAttributesClassName = classes[turn % 2].metadata.name;
      const changed = await cluster.live(claims, alive[turn % alive.length]);
      if (changed.status.phase === 'Bound')
        await cluster.edit(claims, changed, { spec: { volumeAttributesClassName } });
      if (alive.length <= 8) continue;
      const [gone] = alive.splice(turn % alive.length, 1);
      await kube.delete(claims, gone);
      note('claim deleted', gone.metadata.uid);
    }
  })();
  return () => {
    stopping.abort();
    return running.then(() => alive);
  };
}

/** Returns who recorded that a new claim got its volume. */
async function provisioner() {
  const claim = await createClaim(cluster, storageClass);
  await bound(cluster, claim, 200_000);
  const byStowage = (await cluster.events(claim)).some(({ source }) => source.component === 'stowage');
  return byStowage ? 'stowage' : 'sidecars';
}

it('goes to Stowage, back, to Stowage, and back again when Stowage is killed, under a stream of work', {
  timeout: 420_000,
}, async () => {
  await eventually(async () => expect(await leases()).toHaveLength(2));
  const stopStream = startStream();
  expect(await provisioner()).toBe('sidecars');
  expect(await command('adopt', driver.name)).toMatchObject({ adopted: false });
  expect(await served()).toMatchObject({ servedBy: 'sidecars' });

  expect(await command('adopt', driver.name, '--yes')).toMatchObject({ adopted: true });
  expect(await served()).toMatchObject({ servedBy: 'stowage', since: expect.any(String) });
  expect(await provisioner()).toBe('stowage');

  expect(await command('release', driver.name, '--yes')).toMatchObject({ released: true, uncertain: [] });
  expect(await provisioner()).toBe('sidecars');

  expect(await command('adopt', driver.name, '--yes')).toMatchObject({ adopted: true });
  await sleep(2000);
  await stowage.kill();
  note('Stowage killed');
  expect((await leases()).map(({ spec }) => spec.leaseDurationSeconds)).toEqual([120, 120]);
  // The standbys honour the duration that they read, so this spares the test most of two minutes.
  for (const lease of REAL_SIDECARS ? [] : await leases())
    await cluster.edit(sidecarLeases, lease, { spec: { leaseDurationSeconds: 5 } });
  expect(await provisioner()).toBe('sidecars');
  const alive = await stopStream();

  await stowage.start();
  await eventually(async () => expect(await served()).toMatchObject({ servedBy: 'sidecars', tenure: 'failed-back' }));
  const { checks } = await command('doctor');
  expect(checks.find(({ name }) => name === `adoption ${driver.name}`)).toMatchObject({ result: 'fault' });
  const { findings } = await command('explain', `pvc/${alive[0].metadata.name}`);
  expect(findings).toContainEqual(expect.stringMatching(/is served by its sidecars, after a fail-back, since 20/));
  expect(await provisioner()).toBe('sidecars');

  // A create whose claim has gone is left for some minutes to a sidecar that may be at work on it. An adoption ends that.
  const isStranded = async ({ object, state }) => state?.phase === 'creating' && !(await kube.get(claims, object));
  await eventually(
    async () => expect(await Promise.all((await stowage.entries()).map(isStranded))).not.toContain(false),
    90_000,
  );
  if ((await stowage.entries()).length > 0) await command('adopt', driver.name, '--yes');

  await eventually(async () => {
    const [all, pvs] = [await kube.list(claims), await kube.list(persistentVolumes)];
    const finished = ({ spec, status }) =>
      status.phase === 'Bound' && spec.volumeAttributesClassName === status.currentVolumeAttributesClassName;
    expect(all.filter((claim) => !finished(claim))).toEqual([]);
    expect(pvs).toHaveLength(all.length);
    const ids = driver.volumes.list().map(({ id }) => id);
    expect(pvs.filter(({ spec }) => !ids.includes(spec.csi.volumeHandle))).toEqual([]);
    expect(new Set(pvs.map(({ spec }) => spec.csi.volumeHandle)).size).toBe(pvs.length);
    const sidecarCalls = driver.calls
      .filter(({ caller, method }) => caller === 'sidecar' && method === 'CreateVolume')
      .map(({ at }) => at);
    const extra = await extraVolumes({ cluster, driver, stowage, timeline }, pvs);
    const leaked = extra.filter((volume) => !lostBySidecar(volume, sidecarCalls) && !keptInDoubt(volume));
    expect(leaked.length, JSON.stringify(leaked, null, 2)).toBe(0);
    if (extra.length > 0) console.warn('Left by a sidecar that stopped during a create:', JSON.stringify(extra));
  }, 90_000);
  expect(overlaps).toEqual([]);

  // The sidecars deleted volumes that Stowage had recorded, some while it was down. None counts as vanished.
  await command('resync');
  await eventually(async () => {
    const recorded = (await stowage.table.query('dev#volumes')).map(({ record }) => JSON.parse(record).handle);
    expect(driver.volumes.list().map(({ id }) => id)).toEqual(expect.arrayContaining(recorded));
  });
  expect((await command('status')).vanished).toEqual([]);
});

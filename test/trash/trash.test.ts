import { execFile } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { afterAll, describe, expect, it } from 'vitest';
import { COVERED_FOR, KEEP_DELETED, RESTORED_FROM, TRASH_FINALIZER } from '../../functions/trash/names.ts';
import { dueRequests } from '../../functions/trash/requests.ts';
import { handleOf } from '../../lib/backends/migration.ts';
import { EXPIRES, trashedBy } from '../../lib/hold/names.ts';
import { holdOf, placeholderName } from '../../lib/hold/placeholder.ts';
import { hasFinalizer } from '../../lib/kube/finalizers.ts';
import { claims, namespaces, persistentVolumes, pods, storageClasses } from '../../lib/kube/resources.ts';
import { startSidecars } from '../adoption/sidecars.ts';
import { runStowage } from '../cli/run.ts';
import { startDriver } from '../support/driver.ts';
import { startHarness } from '../support/harness.ts';
import { runtimeOver } from '../support/in-process.ts';
import { scratchDirectory, unique } from '../support/scratch.ts';
import { bound, createClaim, createClass, createPod, eventSeen, gone } from '../support/storage.ts';
import { haveTools, toolPrograms } from '../support/tools.ts';
import { eventually } from '../support/wait.ts';

const scratch = scratchDirectory();
const { cluster, drivers, stowage } = await startHarness({ builtins: true, drivers: { own: {} } });
const { kube } = cluster;
// Stowage's settings do not list this driver.
const foreign = await startDriver({ address: `unix://${scratch.path}/csi.sock` });
const stopSidecars = startSidecars(cluster, foreign);
afterAll(async () => {
  await stopSidecars();
  await foreign.stop();
  scratch.remove();
});

const keep = (time: string) => ({ metadata: { annotations: { [KEEP_DELETED]: time } } });
const run = (...args) => runStowage(scratch.path, [...args, '--kubeconfig', cluster.kubeconfig]);
const json = async (...args) => JSON.parse((await run(...args, '-o', 'json')).stdout);
const placeholderOf = (pv) => kube.get(claims, placeholderName(pv.metadata.name));
const holdOn = async (pv) => holdOf(await placeholderOf(pv));
const hasVolume = (driver, pv) => driver.volumes.list().some(({ id }) => id === handleOf(pv));
const guarded = (claim, expected = true) =>
  eventually(async () => expect(hasFinalizer(await cluster.live(claims, claim), TRASH_FINALIZER)).toBe(expected));
const livePv = ({ metadata: { name } }) => kube.get(persistentVolumes, { name });

async function guardedClaim(driver, time: string, metadata = {}) {
  const [storageClass, namespace] = [await createClass(cluster, driver, keep(time)), await cluster.namespace()];
  const made = await bound(
    cluster,
    await createClaim(cluster, storageClass, { metadata: { namespace, ...metadata } }),
    90_000,
  );
  await guarded(made.claim);
  return { ...made, storageClass, namespace };
}

/** Waits until the PV is at rest in the trash. */
const trashed = (pv) =>
  eventually(async () => {
    const live = await livePv(pv);
    expect(live).toMatchObject({
      spec: { claimRef: { uid: (await placeholderOf(pv)).metadata.uid } },
      status: { phase: 'Bound' },
    });
    expect([live.metadata.deletionTimestamp, live.metadata.annotations[EXPIRES]]).toEqual([
      undefined,
      expect.any(String),
    ]);
    expect(await kube.get(claims, (await holdOn(pv)).claim.metadata)).toBeUndefined();
    return live;
  }, 60_000);

const deleted = (driver, pv) =>
  eventually(async () => {
    expect([hasVolume(driver, pv), await livePv(pv), await placeholderOf(pv)]).toEqual([false, undefined, undefined]);
  }, 90_000);

const restored = (pv) =>
  eventually(async () => {
    const { metadata, spec, status } = await livePv(pv);
    expect([status.phase, spec.persistentVolumeReclaimPolicy, trashedBy({ metadata })]).toEqual([
      'Bound',
      'Delete',
      undefined,
    ]);
    expect(await placeholderOf(pv)).toBeUndefined();
  }, 60_000);

const putOff = (pv, text: string) =>
  cluster.edit(persistentVolumes, pv, { metadata: { annotations: { [EXPIRES]: text } } });

const expiresOn = (pv, time: string) =>
  eventually(async () => expect((await holdOn(pv)).expiresAt).toBe(Date.parse(time)));

const claimFor = ({ pv, storageClass }, namespace, fields = {}) =>
  createClaim(cluster, storageClass, { metadata: { namespace }, volumeName: pv.metadata.name, ...fields });

describe.concurrent.each([
  ['pv-save', drivers.own],
  ["a driver's own sidecars", foreign],
])('the trash under %s', { timeout: 180_000 }, (_, driver) => {
  it('keeps a volume, gives it to a new claim, and deletes it when that one has expired', async () => {
    const made = await guardedClaim(driver, '1h');
    await kube.delete(claims, made.claim);
    await gone(cluster, claims, made.claim);
    await trashed(made.pv);

    const { claim } = await bound(cluster, await claimFor(made, made.namespace));
    await restored(made.pv);
    expect(hasVolume(driver, made.pv)).toBe(true);

    await cluster.edit(claims, claim, keep('4s'));
    const deletedAt = Date.now();
    await kube.delete(claims, claim);
    await deleted(driver, made.pv);
    const call = driver.calls.find(
      ({ method, request }) => method === 'DeleteVolume' && request.volumeId === handleOf(made.pv),
    );
    expect(call.at).toBeGreaterThanOrEqual(deletedAt + 4000);
  });

  it('keeps a volume whose PV, class and namespace are all deleted, and purges it only with --yes', async () => {
    const { pv, storageClass, namespace } = await guardedClaim(driver, '7d');
    await kube.delete(persistentVolumes, pv);
    await kube.delete(storageClasses, storageClass);
    await cluster.kubectl('delete', 'namespace', namespace);
    const first = await trashed(pv);
    expect(first.metadata.uid).not.toBe(pv.metadata.uid);
    await expect(kube.delete(persistentVolumes, first)).rejects.toThrow(`stowage trash purge ${pv.metadata.name}`);

    expect(await json('trash', 'purge', pv.metadata.name, '-A')).toMatchObject({ purged: false });
    expect(hasVolume(driver, pv)).toBe(true);
    expect(await json('trash', 'purge', pv.metadata.name, '-A', '--yes')).toMatchObject({ purged: true });
    await deleted(driver, pv);
  });
});

it("refuses to strip the trash's finalizer from a claim in use beside a sidecar, and gives a command that works", async () => {
  const { claim, pv } = await guardedClaim(foreign, '1h');
  await eventually(async () =>
    expect((await cluster.live(claims, claim)).metadata.annotations).toHaveProperty([COVERED_FOR]),
  );
  await createPod(cluster, claim);
  await kube.delete(claims, claim);
  const refusal = await cluster.edit(claims, claim, { metadata: { finalizers: null } }).catch(({ message }) => message);
  await cluster.kubectl(
    ...refusal
      .match(/others: kubectl (.*)/)[1]
      .replaceAll("'", '')
      .split(' '),
  );
  await trashed(pv);
  expect(hasVolume(foreign, pv)).toBe(true);
});

describe.concurrent('the trash', { timeout: 120_000 }, () => {
  const driver = drivers.own;

  it('restores into a later namespace of the same name only by the command, labels included', async () => {
    const made = await guardedClaim(driver, '1h', { name: 'data', labels: { app: 'db' } });
    const { pv, namespace } = made;
    await cluster.kubectl('delete', 'namespace', namespace);
    await trashed(pv);
    expect(await run('trash', 'restore', pv.metadata.name, '-A')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(`kubectl --kubeconfig=${cluster.kubeconfig} create namespace`),
    });
    expect(await run('explain', 'pvc/data', '-n', namespace)).toMatchObject({
      code: 0,
      stdout: expect.stringContaining(`stowage --kubeconfig=${cluster.kubeconfig} trash restore`),
    });

    await kube.create(namespaces, { metadata: { name: namespace } });
    for (const [where, why] of [
      [namespace, /earlier namespace/],
      ['default', /another namespace/],
    ]) {
      const stranger = await claimFor(made, where);
      await eventSeen(cluster, stranger, 'RestoreRefused', why);
      await kube.delete(claims, stranger);
    }
    await trashed(pv);
    expect(await json('trash', 'restore', `${namespace}/data`)).toMatchObject({ restored: true });
    expect(await kube.get(claims, { namespace, name: 'data' })).toMatchObject({
      metadata: { labels: { app: 'db' } },
      status: { phase: 'Bound' },
    });
    await restored(pv);
  });

  it('is shown by the commands, and does not replace a claim that has the name unasked', async () => {
    const { claim, pv, storageClass, namespace } = await guardedClaim(driver, '1h', { name: 'data-db-0' });
    await kube.delete(claims, claim);
    await trashed(pv);
    const successor = await createClaim(cluster, storageClass, { metadata: { namespace, name: 'data-db-0' } });
    expect((await json('trash', 'list', '-n', namespace)).trash).toMatchObject([
      { pv: pv.metadata.name, claim: 'data-db-0', size: '1Gi' },
    ]);
    expect((await json('status', '-n', namespace)).totals.trash).toBe(1);
    expect((await run('uninstall')).stdout).toMatch(/Stowage holds .* --trash keep/);
    const { findings } = await json('audit', '-n', namespace, '--no-aws');
    expect(findings.filter(({ name }) => name === pv.metadata.name).map(({ check }) => check)).toEqual([
      'trashed-volume',
    ]);

    expect(await run('trash', 'restore', 'data-db-0', '-n', namespace)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('--replace'),
    });
    expect(await cluster.live(claims, successor)).toBeDefined();
    expect(await json('trash', 'restore', 'data-db-0', '-n', namespace, '--name', 'old')).toMatchObject({
      restored: true,
      claim: 'old',
    });
    await restored(pv);
  });

  it("follows a namespace's annotation and a PV's policy, and names a bad value", async () => {
    const namespace = await cluster.namespace();
    const space = { metadata: { name: namespace } };
    const { claim, pv } = await bound(
      cluster,
      await createClaim(cluster, await createClass(cluster, driver), { metadata: { namespace } }),
    );
    expect(claim.metadata.finalizers).not.toContain(TRASH_FINALIZER);
    await cluster.edit(namespaces, space, keep('a week'));
    await guarded(claim);
    await eventSeen(cluster, claim, 'InvalidKeepDeleted', /"a week" on its Namespace/);
    await cluster.edit(namespaces, space, keep('0'));
    await guarded(claim, false);
    await cluster.edit(persistentVolumes, pv, { spec: { persistentVolumeReclaimPolicy: 'Retain' } });
    await cluster.edit(namespaces, space, keep('1h'));
    await eventually(async () =>
      expect((await cluster.live(claims, claim)).metadata.annotations[COVERED_FOR]).toBe('1h'),
    );
    await guarded(claim, false);
    await cluster.edit(persistentVolumes, pv, { spec: { persistentVolumeReclaimPolicy: 'Delete' } });
    await guarded(claim);
    await cluster.edit(namespaces, space, keep('0'));
    await guarded(claim, false);
    await kube.delete(claims, claim);
    await deleted(driver, pv);
    expect(stowage.output()).toMatch(new RegExp(`${handleOf(pv)}.*${claim.metadata.name}`));
  });

  it('does not count the time for which a pod holds the claim', async () => {
    const { claim, pv } = await guardedClaim(driver, '3s');
    const pod = await createPod(cluster, claim);
    await kube.delete(claims, claim);
    await sleep(4000);
    expect((await livePv(pv)).spec.claimRef.uid).toBe(claim.metadata.uid);
    expect(
      (await run('trash', 'restore', pv.metadata.name, '-n', claim.metadata.namespace, '--name', 'copy')).stderr,
    ).toContain('a pod may still hold');
    const releasedAt = Date.now();
    await cluster.forceDelete(pods, pod);
    await deleted(driver, pv);
    expect(driver.calls.findLast(({ request }) => request.volumeId === handleOf(pv)).at).toBeGreaterThanOrEqual(
      releasedAt + 3000,
    );
  });

  it('gives the PV only to a claim of its modes, and covers one that names no class', async () => {
    const made = await guardedClaim(driver, '1h');
    await kube.delete(claims, made.claim);
    await trashed(made.pv);
    for (const fields of [{ volumeMode: 'Block' }, { accessModes: ['ReadWriteMany'] }]) {
      const misfit = await claimFor(made, made.namespace, fields);
      await eventSeen(cluster, misfit, 'RestoreRefused', /offers only/);
      await kube.delete(claims, misfit);
    }
    const { claim } = await bound(cluster, await claimFor(made, made.namespace, { storageClassName: undefined }));
    await restored(made.pv);
    await kube.delete(claims, claim);
    await trashed(made.pv);
    expect((await holdOn(made.pv)).claim.metadata.annotations).not.toHaveProperty([RESTORED_FROM]);
  });

  it('lets an edit put the expiry off, but not bring it forward', async () => {
    const { claim, pv } = await guardedClaim(driver, '1h');
    await kube.delete(claims, claim);
    await trashed(pv);
    const later = '2999-01-31T00:00:00.000Z';
    for (const [text, reason] of [
      ['2999-01-31', 'ExpiryChanged'],
      ['2020-01-01', 'InvalidExpiry'],
    ]) {
      await putOff(pv, text);
      await eventSeen(cluster, pv, reason, /kept until 2999-01-31/);
      expect((await livePv(pv)).metadata.annotations[EXPIRES]).toBe(later);
      await expiresOn(pv, later);
    }
    expect(await json('trash', 'purge', pv.metadata.name, '-A', '--yes')).toMatchObject({ purged: true });
    await deleted(driver, pv);
  });

  it('follows an edit of the expiry while a pod still holds the claim', async () => {
    const { claim, pv } = await guardedClaim(driver, '1h');
    const pod = await createPod(cluster, claim);
    await kube.delete(claims, claim);
    await putOff(pv, '2999-01-31');
    await cluster.forceDelete(pods, pod);
    await eventSeen(cluster, pv, 'ExpiryChanged', /2999-01-31/);
    await expiresOn(pv, '2999-01-31');
  });

  it.each([
    ['its command', (name) => run('trash', 'keep', name, '-A')],
    ['removing its mark', (name) => cluster.kubectl('annotate', 'pv', name, 'stowage.dev/trashed-')],
  ])('keeps a volume for good by %s', async (_, keepForGood) => {
    const { claim, pv } = await guardedClaim(driver, '1h');
    await kube.delete(claims, claim);
    await trashed(pv);
    await keepForGood(pv.metadata.name);
    await eventually(async () => {
      expect(await placeholderOf(pv)).toBeUndefined();
      expect(await livePv(pv)).toMatchObject({
        spec: { persistentVolumeReclaimPolicy: 'Retain', claimRef: { uid: claim.metadata.uid } },
        status: { phase: 'Released' },
      });
    });
    expect(hasVolume(driver, pv)).toBe(true);
  });

  it('refuses a backup that would turn the Retain of a Released PV into Delete, and allows a patch', async () => {
    const { claim, pv } = await bound(cluster, await createClaim(cluster, await createClass(cluster, driver)));
    const { name, annotations } = pv.metadata;
    const backup = join(scratch.path, `${name}.json`);
    writeFileSync(
      backup,
      JSON.stringify({
        apiVersion: 'v1',
        kind: persistentVolumes.kind,
        metadata: { name, annotations },
        spec: pv.spec,
      }),
    );
    await cluster.edit(persistentVolumes, pv, { spec: { persistentVolumeReclaimPolicy: 'Retain' } });
    await kube.delete(claims, claim);
    await eventually(async () => expect((await livePv(pv)).status.phase).toBe('Released'));
    await expect(cluster.kubectl('apply', '-f', backup)).rejects.toThrow('would turn Retain into Delete');
    await cluster.edit(persistentVolumes, pv, { spec: { persistentVolumeReclaimPolicy: 'Delete' } });
    await deleted(driver, pv);
  });

  it('restores a whole namespace, and purges by label', async () => {
    const { claim, pv, storageClass, namespace } = await guardedClaim(driver, '1h', { labels: { app: 'db' } });
    const cache = await bound(
      cluster,
      await createClaim(cluster, storageClass, { metadata: { namespace, labels: { app: 'cache' } } }),
    );
    await guarded(cache.claim);
    await cluster.kubectl('delete', 'namespace', namespace);
    await Promise.all([trashed(pv), trashed(cache.pv)]);
    await kube.create(namespaces, { metadata: { name: namespace } });
    expect(await json('trash', 'restore', '--all', '-n', namespace)).toMatchObject({
      volumes: { length: 2 },
      failures: [],
    });
    await Promise.all([restored(pv), restored(cache.pv)]);
    const again = await kube.get(claims, { namespace, name: claim.metadata.name });
    expect((await cluster.events(again)).filter(({ type }) => type === 'Warning')).toEqual([]);

    await cluster.kubectl('delete', 'pvc', '--all', '-n', namespace);
    await Promise.all([trashed(pv), trashed(cache.pv)]);
    await run('trash', 'purge', '-l', 'app notin (db, web)', '-n', namespace, '--yes');
    await deleted(driver, cache.pv);
    expect((await json('trash', 'list', '-n', namespace)).trash).toMatchObject([{ pv: pv.metadata.name }]);
  });

  it('tells a new claim that its name is in the trash, and swaps it out once its pod has gone', async () => {
    const { claim, pv, namespace } = await guardedClaim(driver, '1h', { name: 'data' });
    await kube.delete(claims, claim);
    await trashed(pv);
    const uncovered = await createClass(cluster, driver);
    const empty = await bound(
      cluster,
      await createClaim(cluster, uncovered, { metadata: { namespace, name: 'data' } }),
    );
    await eventSeen(
      cluster,
      empty.claim,
      'NameInTrash',
      new RegExp(`restore ${pv.metadata.name} -n ${namespace} --replace`),
    );
    const pod = await createPod(cluster, empty.claim);
    const replace = () => run('trash', 'restore', pv.metadata.name, '-A', '--replace');
    expect((await replace()).stderr).toContain('no controller would make it again');

    const { metadata } = await kube.get(namespaces, { name: namespace });
    const owner = { apiVersion: 'v1', kind: 'Namespace', name: namespace, uid: metadata.uid, controller: true };
    await cluster.edit(pods, pod, { metadata: { ownerReferences: [owner] } });
    const replacing = replace();
    await eventually(async () => expect((await cluster.live(pods, pod)).metadata.deletionTimestamp).toBeDefined());
    await cluster.forceDelete(pods, pod);
    expect(await replacing).toMatchObject({ code: 0, stdout: expect.stringContaining(empty.pv.metadata.name) });
    await Promise.all([restored(pv), trashed(empty.pv)]);
    expect((await run('trash', 'list', '-n', namespace)).stdout).toContain(`${namespace}/data (replaced)`);
    expect((await kube.get(claims, { namespace, name: 'data' })).spec.volumeName).toBe(pv.metadata.name);
  });

  it('still covers a claim whose class was made again without the annotation, also once it is restored', async () => {
    const { claim, pv, storageClass } = await guardedClaim(driver, '1h');
    await kube.delete(storageClasses, storageClass);
    await createClass(cluster, driver, { metadata: { name: storageClass.metadata.name } });
    await kube.delete(claims, claim);
    await trashed(pv);
    const again = await bound(cluster, await claimFor({ pv, storageClass }, claim.metadata.namespace));
    await restored(pv);
    await kube.delete(claims, again.claim);
    await trashed(pv);
    expect(hasVolume(driver, pv)).toBe(true);
  });

  it("restores another namespace's volume only if that is named", async () => {
    const { claim, pv, namespace } = await guardedClaim(driver, '1h');
    const { name } = claim.metadata;
    const other = await cluster.namespace();
    await kube.delete(claims, claim);
    await trashed(pv);
    expect(await run('trash', 'restore', name, '-n', other)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(`not found in the trash of the namespace ${other}`),
    });
    expect(await kube.list(claims, { namespace: other })).toEqual([]);
    expect((await run('trash', 'restore', `${namespace}/${name}`, '-n', other)).stderr).toContain('--to-namespace');
    expect((await run('trash', 'restore', `${namespace}/${name}`, '--to-namespace', other)).stdout).toContain(
      `which was that of ${namespace}/${name}`,
    );
    await restored(pv);
  });

  it('tells a claim that comes after the expiry', async () => {
    const made = await guardedClaim(driver, '1s');
    await kube.delete(claims, made.claim);
    await deleted(driver, made.pv);
    await eventSeen(cluster, await claimFor(made, made.namespace), 'RestoreRefused', /has expired/);
  });

  it.skipIf(!haveTools)('gives a claim back to its Helm release, which can then change its labels', async () => {
    const [storageClass, namespace] = [await createClass(cluster, driver, keep('7d')), await cluster.namespace()];
    const chart = join(scratch.path, 'shop');
    const claim = { metadata: { namespace, name: 'data' } };
    const helm = async (...args) =>
      promisify(execFile)(
        join(await toolPrograms(), 'helm'),
        [...args, '-n', namespace, '--kubeconfig', cluster.kubeconfig],
        { env: { HOME: scratch.path } },
      );
    mkdirSync(join(chart, 'templates'), { recursive: true });
    writeFileSync(join(chart, 'Chart.yaml'), '{ apiVersion: v2, name: shop, version: 0.1.0 }');
    writeFileSync(
      join(chart, 'templates/claim.yaml'),
      JSON.stringify({
        apiVersion: 'v1',
        kind: claims.kind,
        metadata: { name: 'data', labels: { revision: '{{ .Release.Revision }}' } },
        spec: {
          storageClassName: storageClass.metadata.name,
          accessModes: ['ReadWriteOnce'],
          resources: { requests: { storage: '1Gi' } },
        },
      }),
    );
    await helm('install', 'shop', chart);
    const { pv } = await bound(cluster, claim, 90_000);
    await guarded(claim);
    await helm('uninstall', 'shop');
    await trashed(pv);

    expect(await json('trash', 'restore', 'data', '-n', namespace)).toMatchObject({ restored: true });
    await helm('install', 'shop', chart);
    await helm('upgrade', 'shop', chart);
    expect(await cluster.live(claims, claim)).toMatchObject({
      metadata: { labels: { revision: '2' } },
      spec: { volumeName: pv.metadata.name },
    });
  });

  it('leaves the volume to another PV that names it', async () => {
    const { claim, pv } = await guardedClaim(driver, '1s');
    const spec = {
      ...pv.spec,
      claimRef: undefined,
      storageClassName: 'by-hand',
      persistentVolumeReclaimPolicy: 'Retain',
    };
    await kube.create(persistentVolumes, { metadata: { name: unique('twin') }, spec });
    await kube.delete(claims, claim);
    await eventually(async () => expect((await holdOn(pv)).reason).toBe('twin'));
    expect(await json('trash', 'purge', pv.metadata.name, '-A', '--yes')).toMatchObject({
      purged: false,
      volume: 'held',
    });
    expect(hasVolume(driver, pv)).toBe(true);
  });
});

it('holds a deletion while Stowage is down, and then follows an edit made meanwhile', {
  timeout: 120_000,
}, async () => {
  const [{ claim, pv }, edited] = await Promise.all([guardedClaim(drivers.own, '1h'), guardedClaim(drivers.own, '1h')]);
  await kube.delete(claims, edited.claim);
  await trashed(edited.pv);
  await stowage.kill();
  await putOff(edited.pv, '2999-01-31');
  await kube.delete(claims, claim);
  await eventually(async () =>
    expect((await cluster.live(claims, claim)).metadata.finalizers).toEqual([TRASH_FINALIZER]),
  );
  await stowage.start();
  await trashed(pv);
  expect(hasVolume(drivers.own, pv)).toBe(true);
  await expiresOn(edited.pv, '2999-01-31');
  expect(await cluster.events(pv)).not.toContainEqual(expect.objectContaining({ reason: 'ExpiryChanged' }));
});

it('has the sweep enqueue only the holds that are about to expire', async () => {
  const { claim, pv } = await guardedClaim(drivers.own, '3650d');
  await kube.delete(claims, claim);
  await trashed(pv);
  const { expiresAt } = await holdOn(pv);
  const dueAt = async (now) => {
    const sweeping = await runtimeOver(cluster.connection.transport).runtime.cluster('dev');
    const requests = await dueRequests({ ...sweeping, clock: { now: () => now } });
    return requests.map(({ name }) => name);
  };
  expect(await dueAt(expiresAt - 3_600_000)).not.toContain(pv.metadata.name);
  expect(await dueAt(expiresAt - 1000)).toContain(pv.metadata.name);
});

import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, expect } from 'vitest';
import { claims, persistentVolumes } from '../../lib/kube/resources.ts';
import { startSidecars } from '../adoption/sidecars.ts';
import { runStowage } from '../cli/run.ts';
import { createQuota, statusBecomes } from '../quota/support.ts';
import { startDriver } from '../support/driver.ts';
import { startHarness } from '../support/harness.ts';
import { scratchDirectory, unique } from '../support/scratch.ts';
import { bound, createClaim, createClass, gone } from '../support/storage.ts';
import { toolPrograms } from '../support/tools.ts';
import { consistently, eventually } from '../support/wait.ts';

// These names are promised to users, so they are spelled out here, apart from the product's own.
export const KEEP_DELETED = 'stowage.dev/keep-deleted';
export const TRASHED = 'stowage.dev/trashed';
export const EXPIRES = 'stowage.dev/expires';

export const PATIENCE = 90_000;
export const keep = (time: string) => ({ annotations: { [KEEP_DELETED]: time } });
export const policy = (name: string) => ({ spec: { persistentVolumeReclaimPolicy: name } });
export const expiryOf = (pv) => Date.parse(pv.metadata.annotations[EXPIRES]);

/** Returns `done`, or the message with which a write was refused. */
export const outcomeOf = (writing) =>
  writing.then(
    () => 'done',
    (error) => error.message,
  );

/** Gives Stowage time to notice something. What follows judges the result, whether or not it did. */
export const noticed = (check) => eventually(check, 30_000).catch(() => {});

/** An object as a backup holds it. */
export function backupOf({ kind = 'PersistentVolume', metadata: { name, labels, annotations, finalizers }, spec }) {
  return { apiVersion: 'v1', kind, metadata: { name, labels, annotations, finalizers }, spec };
}

/** What users do to claims and PVs, and what they can see of the result. A `volume` is `{ driver, pv, claim, ... }`. */
export function usersOf(cluster, home: string) {
  const { kube } = cluster;
  const run = (...args) => runStowage(home, [...args, '--kubeconfig', cluster.kubeconfig]);
  /** By name, since a PV may have been written again. */
  const livePv = ({ pv }) => kube.get(persistentVolumes, { name: pv.metadata.name });
  const exists = ({ driver, pv }) => driver.volumes.list().some(({ id }) => id === pv.spec.csi.volumeHandle);
  const expectVolume = (volume) => expect(exists(volume), 'the volume still exists').toBe(true);

  async function command(...args) {
    const { code, stdout, stderr } = await run(...args, '-o', 'json');
    expect(code, stdout + stderr).toBe(0);
    return JSON.parse(stdout);
  }

  function fileOf(manifest) {
    const file = join(home, `${unique('manifest')}.json`);
    writeFileSync(file, JSON.stringify(manifest));
    return file;
  }

  /** Waits until the claim has the finalizer, and its PV the mark, by which a deletion goes to the trash. */
  const covered = (volume) =>
    noticed(async () => {
      expect((await cluster.live(claims, volume.claim)).metadata.finalizers).toContain('stowage.dev/trash');
      expect((await livePv(volume)).metadata.annotations).toHaveProperty(['stowage.dev/cover']);
    });

  /** A Bound claim in a namespace and a class of its own. With `time`, that class keeps deleted volumes. */
  async function newVolume(driver, time = undefined, { classFields = {}, metadata = {}, ...spec } = {}) {
    const storageClass = await createClass(cluster, driver, { metadata: time && keep(time), ...classFields });
    const namespace = metadata.namespace ?? (await cluster.namespace());
    const claim = await createClaim(cluster, storageClass, { metadata: { ...metadata, namespace }, ...spec });
    const volume = { driver, storageClass, namespace, ...(await bound(cluster, claim, PATIENCE)) };
    if (time) await covered(volume);
    return volume;
  }

  /** A PV that an administrator writes for a volume that was made at the storage system. */
  function staticPv(driver, storageClass, labels = undefined) {
    const { id } = driver.volumes.create({ name: unique('static'), bytes: String(2 ** 30), attributes: {} });
    return kube.create(persistentVolumes, {
      metadata: { name: unique('static'), labels, annotations: { 'pv.kubernetes.io/provisioned-by': driver.name } },
      spec: {
        storageClassName: storageClass.metadata.name,
        accessModes: ['ReadWriteOnce'],
        capacity: { storage: '1Gi' },
        persistentVolumeReclaimPolicy: 'Delete',
        csi: { driver: driver.name, volumeHandle: id },
      },
    });
  }

  /** Another PV of the same volume, in a class that keeps nothing. */
  const twinOf = ({ driver, pv }, reclaimPolicy: string) =>
    kube.create(persistentVolumes, {
      metadata: { name: unique('twin'), annotations: { 'pv.kubernetes.io/provisioned-by': driver.name } },
      spec: { ...pv.spec, ...policy(reclaimPolicy).spec, claimRef: undefined, storageClassName: unique('by-hand') },
    });

  /** A new claim that names the volume's PV, which is how a tenant restores it. */
  const claimFor = ({ pv, namespace }, { metadata = {}, ...spec } = {}) =>
    createClaim(
      cluster,
      { metadata: { name: pv.spec.storageClassName } },
      { metadata: { namespace, ...metadata }, volumeName: pv.metadata.name, ...spec },
    );

  /** The same volume under a second PV, with a Bound claim of its own. */
  async function boundTwinOf(volume) {
    const twin = { ...volume, pv: await twinOf(volume, 'Delete') };
    return { ...twin, ...(await bound(cluster, await claimFor(twin), PATIENCE)) };
  }

  async function expectInTrash(volume) {
    expectVolume(volume);
    const pv = await livePv(volume);
    expect(pv?.metadata.annotations).toMatchObject({ [TRASHED]: expect.any(String), [EXPIRES]: expect.any(String) });
    expect(pv.metadata.deletionTimestamp).toBeUndefined();
    return pv;
  }

  /** Waits until the volume is in the trash, and returns its PV. It fails at once if the volume is deleted instead. */
  async function inTrash(volume) {
    await eventually(() => exists(volume) && expectInTrash(volume), PATIENCE);
    return expectInTrash(volume);
  }

  async function putInTrash(volume) {
    await kube.delete(claims, volume.claim);
    await gone(cluster, claims, volume.claim, PATIENCE);
    return inTrash(volume);
  }

  const stays = (volume) => consistently(() => expectVolume(volume), 4000);

  /** Waits until the volume is gone, and its PV with it. */
  const deleted = (volume) =>
    eventually(async () => {
      expect(exists(volume), 'the volume still exists').toBe(false);
      expect(await livePv(volume)).toBeUndefined();
    }, PATIENCE);

  /** Waits until the trash is done with the PV, and expects what Retain leaves on stock Kubernetes. */
  async function retained(volume) {
    await eventually(async () => {
      const pv = exists(volume) && (await livePv(volume));
      if (pv) expect([pv.status.phase, pv.metadata.annotations?.[TRASHED]]).toEqual(['Released', undefined]);
    }, PATIENCE);
    await stays(volume);
    expect(await livePv(volume)).toMatchObject(policy('Retain'));
  }

  /** Waits for the answer to a claim that names a PV in the trash: `Bound`, or the message of its refusal. */
  const answerTo = (claim) =>
    eventually(async () => {
      if ((await cluster.live(claims, claim)).status.phase === 'Bound') return 'Bound';
      const [refusal] = await cluster.events(claim, 'RestoreRefused');
      expect(refusal, 'the claim is neither Bound nor refused').toBeDefined();
      return refusal.message;
    }, PATIENCE);

  return {
    run,
    command,
    fileOf,
    livePv,
    exists,
    covered,
    newVolume,
    staticPv,
    twinOf,
    boundTwinOf,
    claimFor,
    expectInTrash,
    inTrash,
    putInTrash,
    stays,
    deleted,
    retained,
    answerTo,
    async helm(...args) {
      const helm = join(await toolPrograms(), 'helm');
      return promisify(execFile)(helm, [...args, '--kubeconfig', cluster.kubeconfig], { env: { HOME: home } });
    },
  };
}

/**
 * The harness, with one driver that Stowage serves and one that its settings do not list, which has sidecars.
 * With `adoptable` there is a third, whose sidecars lead until it is adopted.
 */
export async function startTrashHarness({ builtins, adoptable = false }) {
  const scratch = scratchDirectory();
  const socket = (name) => `unix://${scratch.path}/${name}.sock`;
  const third = adoptable && { adoptable: { address: socket('adoptable'), settings: { timeout: '3s', sidecars: {} } } };
  const { cluster, drivers, stowage } = await startHarness({ builtins, drivers: { own: {}, ...third } });
  const foreign = await startDriver({ address: socket('foreign') });
  const stops = [foreign, drivers.adoptable].filter(Boolean).map((driver) => startSidecars(cluster, driver));
  afterAll(() => {
    for (const stop of stops) stop();
    foreign.stop();
    scratch.remove();
  });
  const provisioners = [
    ['pv-save', drivers.own],
    ["a driver's own sidecars", foreign],
  ];
  return { cluster, stowage, drivers, provisioners, home: scratch.path, users: usersOf(cluster, scratch.path) };
}

/** Kubernetes enforces this quota with `builtins` on, and Stowage with it off, so both harnesses run it. */
export async function expectClassQuotaToHold(cluster, users, driver) {
  const volume = await users.newVolume(driver, '1h', { storage: '3Gi' });
  await users.putInTrash(volume);
  const limit = `${volume.storageClass.metadata.name}.storageclass.storage.k8s.io/requests.storage`;
  const quota = await createQuota(cluster, volume.namespace, { [limit]: '1Gi' });
  const ask = (storageClassName) => users.claimFor(volume, { storage: '3Gi', storageClassName });

  for (const storageClassName of [undefined, '']) {
    const claim = await ask(storageClassName);
    expect(await users.answerTo(claim)).toMatch(storageClassName === '' ? /class/i : /exceeded quota/);
    await cluster.kube.delete(claims, claim);
  }
  await users.expectInTrash(volume);

  const hard = JSON.stringify({ spec: { hard: { [limit]: '3Gi' } } });
  await cluster.kubectl('patch', 'quota', quota.metadata.name, '-n', volume.namespace, '--type=merge', '-p', hard);
  await statusBecomes(cluster, quota, { hard: { [limit]: '3Gi' } });
  await bound(cluster, await ask(undefined), PATIENCE);
  await statusBecomes(cluster, quota, { used: { [limit]: '3Gi' } });
}

import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import * as z from 'zod';
import { MINUTE } from '../../lib/clock.ts';
import { claims, persistentVolumes } from '../../lib/kube/resources.ts';
import { Entries } from '../../lib/ledger/entries.ts';
import { keyOf } from '../../lib/runtime/request.ts';
import { VOLUME_FINALIZER } from '../../lib/volumes/identity.ts';
import { scratchDirectory, unique } from '../support/scratch.ts';
import { bound, createClaim, createClass, eventSeen, gone } from '../support/storage.ts';
import { eventually } from '../support/wait.ts';
import { fixtureOf } from './fixture.ts';

const [RETIRED, DRIVER] = ['ebs.stowage.dev', 'ebs.csi.aws.com'];
const PROVISIONED_BY = 'pv.kubernetes.io/provisioned-by';
const AS_WRITTEN = { name: 'pv-save', state: z.any() };
const released = fixtureOf('f122c5c')('ledger');

/** The state that the release stored for its claim of this name, as it is for `claim` and an EBS volume. */
function releasedState(phase, claim, driver, handle) {
  const { object, state } = released.find((item) => item.object?.M.name.S === phase);
  const stored = JSON.parse(state.S.replaceAll(object.M.uid.S, claim.metadata.uid));
  Object.assign(stored, { driver, storageClassName: claim.spec.storageClassName });
  if (stored.handle) stored.handle = handle;
  if (stored.request) Object.assign(stored.request, { parameters: {}, usages: [{ accessMode: 'SINGLE_NODE_WRITER' }] });
  if (!stored.pv) return stored;
  stored.pv.metadata.annotations[PROVISIONED_BY] = driver;
  stored.pv.spec.claimRef.name = claim.metadata.name;
  stored.pv.spec.storageClassName = claim.spec.storageClassName;
  Object.assign(stored.pv.spec.csi, { driver: DRIVER, volumeHandle: stored.handle ?? '' });
  return stored;
}

/**
 * What `ebs.stowage.dev` left behind. `setting()` gives a Stowage in the cluster `dev`, with native EBS on a scripted EC2.
 * Where `sidecarsLead`, the test does the provisioner's part.
 */
export function retiredNameScenarios(setting, { sidecarsLead }) {
  const volumesOf = ({ metadata }) =>
    [...setting().ec2.volumes.values()]
      .filter(({ tags }) => tags.CSIVolumeName?.includes(metadata.uid))
      .map(({ volumeId }) => volumeId);
  const addVolume = ({ metadata }, clusterId, fields = {}) =>
    setting().ec2.add({
      ...fields,
      tags: { CSIVolumeName: `pvc-${metadata.uid}`, [`kubernetes.io/cluster/${clusterId}`]: 'owned' },
    }).volumeId;

  const createPv = (name, provisioner, spec) =>
    setting().cluster.kube.request({
      method: 'POST',
      path: `/api/v1/persistentvolumes?fieldManager=${provisioner === DRIVER ? 'csi-provisioner' : 'stowage'}`,
      body: {
        metadata: { name, annotations: { [PROVISIONED_BY]: provisioner }, finalizers: [VOLUME_FINALIZER] },
        spec: {
          capacity: { storage: '1Gi' },
          accessModes: ['ReadWriteOnce'],
          persistentVolumeReclaimPolicy: 'Delete',
          ...spec,
        },
      },
    });
  const csi = (volumeHandle) => ({ csi: { driver: DRIVER, volumeHandle } });
  const refTo = ({ metadata: { namespace, name, uid }, spec }) => ({
    claimRef: { namespace, name, uid },
    storageClassName: spec.storageClassName,
  });

  async function sidecarProvisions(claim) {
    await createPv(`pvc-${claim.metadata.uid}`, DRIVER, { ...csi(addVolume(claim, 'flag')), ...refTo(claim) });
    await bound(setting().cluster, claim);
    await endStandby(claim);
  }

  async function leaveEntry(claim, state) {
    const { stowage } = setting();
    const [object, at] = [keyOf(claims, claim), Date.now() - 10 * MINUTE];
    const entry = {
      controller: 'pv-save',
      object,
      revision: 'old',
      createdAt: at,
      notBefore: at,
      fingerprint: '',
      attempts: 1,
    };
    const entries = new Entries(stowage.table, 'dev');
    await eventually(async () => {
      const present = await entries.get(AS_WRITTEN, object.uid);
      expect(await entries.replace(AS_WRITTEN, present, { ...entry, state })).toBeTruthy();
    });
    await stowage.queues.send('pv-save', [{ ...object, cluster: 'dev' }]);
  }

  /** An entry that stands by would look again after 30 s. */
  async function endStandby(claim) {
    const { stowage } = setting();
    const entries = new Entries(stowage.table, 'dev');
    await eventually(async () => {
      const entry = await entries.get(AS_WRITTEN, claim.metadata.uid);
      if (!entry) return;
      expect(entry.leasedUntil).toBeUndefined();
      expect(
        await entries.replace(AS_WRITTEN, entry, { ...entry, revision: unique('due'), notBefore: 1 }),
      ).toBeTruthy();
    });
    await stowage.queues.send('pv-save', [{ ...keyOf(claims, claim), cluster: 'dev' }]);
  }

  async function waitingClaim() {
    const { cluster } = setting();
    const storageClass = await createClass(cluster, { name: RETIRED });
    const claim = await createClaim(cluster, storageClass);
    await eventSeen(cluster, claim, 'ProvisioningFailed', /is retired\. Replace the StorageClass/);
    return { claim, storageClass };
  }

  /** As the changelog says. */
  async function replaceClass({ claim, storageClass }) {
    const { cluster } = setting();
    const scratch = scratchDirectory();
    const file = join(scratch.path, 'class.json');
    const old = JSON.parse(await cluster.kubectl('get', 'sc', storageClass.metadata.name, '-o', 'json'));
    writeFileSync(file, JSON.stringify({ ...old, provisioner: DRIVER }));
    await cluster.kubectl('replace', '--force', '-f', file).finally(() => scratch.remove());
    // Kubernetes would look at the claim again within 15 s.
    await cluster.edit(claims, claim, { metadata: { labels: { touched: 'yes' } } });
    await eventually(async () => {
      const { annotations } = (await cluster.live(claims, claim)).metadata;
      expect(annotations['volume.kubernetes.io/storage-provisioner']).toBe(DRIVER);
    });
  }

  const endsWith = (claim, handles) =>
    eventually(async () => {
      const entries = await setting().stowage.entries('pv-save');
      expect(entries.filter(({ object }) => object.uid.startsWith(claim.metadata.uid))).toEqual([]);
      expect(volumesOf(claim)).toEqual(handles);
    });

  const migrated = (pv) =>
    eventually(async () => {
      const live = await setting().cluster.live(persistentVolumes, pv);
      expect(live.metadata.annotations[PROVISIONED_BY]).toBe(DRIVER);
      return live;
    });

  /** A sidecar's deletion begins at the point at which the test's part ends. */
  async function isDeletedOrDue(pv, handle) {
    const { cluster, ec2 } = setting();
    if (sidecarsLead) {
      await eventually(async () => expect((await migrated(pv)).status.phase).toBe('Released'));
      expect((await migrated(pv)).metadata.finalizers).toContain(VOLUME_FINALIZER);
    } else await gone(cluster, persistentVolumes, pv);
    expect(ec2.volumes.has(handle)).toBe(sidecarsLead);
  }

  describe.concurrent(`the retired name, while ${sidecarsLead ? 'the sidecars lead' : 'Stowage serves'}`, () => {
    it.each([
      ['CSI', csi],
      ['in-tree', (volumeID) => ({ awsElasticBlockStore: { volumeID } })],
    ])("gives way to the driver's on a bound %s PV and its claim", async (_, source) => {
      const { cluster } = setting();
      const { claim } = await waitingClaim();
      const handle = addVolume(claim, 'dev');
      const pv = await createPv(unique('pv'), RETIRED, { ...source(handle), ...refTo(claim) });
      await migrated(pv);
      await eventually(async () =>
        expect(Object.values((await bound(cluster, claim)).claim.metadata.annotations)).not.toContain(RETIRED),
      );
      await cluster.kube.delete(claims, claim);
      await isDeletedOrDue(pv, handle);
    });

    it('gives way on a released PV only once a volume that another PV needs is held', async () => {
      const { cluster, ec2 } = setting();
      const { volumeId } = ec2.add();
      await createPv(unique('pv'), DRIVER, {
        ...csi(volumeId),
        storageClassName: 'kept',
        persistentVolumeReclaimPolicy: 'Retain',
      });
      const claimRef = { namespace: 'default', name: unique('gone'), uid: crypto.randomUUID() };
      const pv = await createPv(unique('pv'), 'nobody.test', { ...csi(volumeId), claimRef });
      await eventually(async () => expect((await cluster.live(persistentVolumes, pv)).status.phase).toBe('Released'));
      await cluster.edit(persistentVolumes, pv, { metadata: { annotations: { [PROVISIONED_BY]: RETIRED } } });
      expect((await migrated(pv)).spec.claimRef.namespace).toBe('stowage-trash');
      expect(ec2.volumes.has(volumeId)).toBe(true);
    });

    it.each([
      ['a create in doubt that made a volume', 'creating', true],
      ['a create in doubt that made none', 'creating', false],
      ['a volume that was given up', 'discarding', true],
    ])('leaves one volume after %s, once the class is replaced', async (_, phase, isMade) => {
      const waiting = await waitingClaim();
      const { claim } = waiting;
      await leaveEntry(claim, releasedState(phase, claim, RETIRED, isMade && addVolume(claim, 'dev')));
      await replaceClass(waiting);
      if (sidecarsLead) await sidecarProvisions(claim);
      await endsWith(claim, [(await bound(setting().cluster, claim)).pv.spec.csi.volumeHandle]);
    });

    it('saves the PV of a volume that had none', async () => {
      const { claim } = await waitingClaim();
      const handle = addVolume(claim, 'dev');
      await leaveEntry(claim, releasedState('saving', claim, RETIRED, handle));
      await migrated((await bound(setting().cluster, claim)).pv);
      await endsWith(claim, [handle]);
    });

    it('finds the volume of a create in doubt whose claim is gone, and sends no request', async () => {
      const { cluster, ec2, stowage } = setting();
      const { claim } = await waitingClaim();
      const handle = addVolume(claim, 'dev');
      if (!sidecarsLead) await cluster.forceDelete(claims, claim);
      await leaveEntry(claim, releasedState('creating', claim, RETIRED, handle));
      if (sidecarsLead) {
        // Only a look at the waiting claim shows that no sidecar has given it this volume.
        const entryOf = () => new Entries(stowage.table, 'dev').get(AS_WRITTEN, claim.metadata.uid);
        await eventually(async () => expect((await entryOf()).state.absentAt).toBeDefined());
        await cluster.forceDelete(claims, claim);
        await endStandby(claim);
      }
      await endsWith(claim, sidecarsLead ? [handle] : []);
      await isDeletedOrDue({ metadata: { name: `pvc-${claim.metadata.uid}` } }, handle);
      expect(JSON.stringify(ec2.requests('CreateVolume'))).not.toContain(claim.metadata.uid);
    });
  });

  if (!sidecarsLead) return;
  it('deletes its encrypted clone when a sidecar has finished the claim with a copy of its own', async () => {
    const { cluster, ec2 } = setting();
    const claim = await createClaim(cluster, await createClass(cluster, { name: 'nobody.test' }));
    addVolume(claim, 'flag', { encrypted: true });
    await sidecarProvisions(claim);
    const { pv } = await bound(cluster, claim);
    const state = releasedState('creating', claim, DRIVER, undefined);
    Object.assign(state.request, { parameters: { encrypted: 'true' }, source: { volume: ec2.add().volumeId } });
    await leaveEntry(claim, state);
    await endsWith(claim, [pv.spec.csi.volumeHandle]);
  });
}

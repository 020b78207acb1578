import { unmarshall } from '@aws-sdk/util-dynamodb';
import { beforeAll, describe, expect, it } from 'vitest';
import { sharedQuotas } from '../../functions/quota/quota.ts';
import { sidecarLeases } from '../../lib/adoption/election.ts';
import { claims, persistentVolumes, pods } from '../../lib/kube/resources.ts';
import { startSidecars } from '../adoption/sidecars.ts';
import { startDriver } from '../support/driver.ts';
import { partsOfSuite } from '../support/harness.ts';
import { bound, claimManifest, createClass, gone } from '../support/storage.ts';
import { startStowage } from '../support/stowage.ts';
import { eventually } from '../support/wait.ts';
import { EXPIRES, expiryOf, PATIENCE, policy, TRASHED, usersOf } from '../trash/support.ts';
import { endingNow, expectNoDeadLetters, fixtureOf, restoreRelease, restoreVolumes } from './fixture.ts';

const DAY = 86_400_000;
const IOPS = 'parameters.stowage.dev/iops';
const ADOPTED = ['adopted.test', 'adopting.test'];

const readFixture = fixtureOf('e5fe08f', endingNow('2027-01-02T09:28:20.808Z'));
const oldObjects = readFixture('objects');
const oldItems = readFixture('ledger').map((item) => unmarshall(item));
const oldVolumes = readFixture('volumes');
const oldRecords = oldItems.filter(({ pk }) => pk === 'dev#trash').map(({ record }) => JSON.parse(record));

const oldOfKind = ({ kind }) => oldObjects.filter((object) => object.kind === kind);
const oldRecordOf = (name) => oldRecords.find(({ claim }) => claim.metadata.name === name);
const oldPvOf = (name) =>
  oldOfKind(persistentVolumes).find(({ spec }) => spec.claimRef?.name === name) ?? oldRecordOf(name).pv;

const parts = partsOfSuite();
const drivers = {};
let cluster = null;
let stowage = null;
let users = null;

beforeAll(async () => {
  oldPvOf('from-backup').metadata.creationTimestamp = new Date(Date.now() - 2 * DAY).toISOString();
  cluster = await restoreRelease(parts, readFixture, oldObjects, { builtins: true });
  const home = parts.directory();
  users = usersOf(cluster, home);

  for (const name of ['plain.test', ...ADOPTED])
    drivers[name] = await parts.own(startDriver({ name, address: `unix://${home}/${name}.sock` }));
  restoreVolumes(drivers, oldVolumes);
  for (const name of ADOPTED) {
    const endpoint = await drivers[name].endpointFor('sidecar', `unix://${home}/${name}-sidecar.sock`);
    await parts.own({ stop: startSidecars(cluster, { name, endpoint }) });
  }
  const config = { drivers: Object.fromEntries(ADOPTED.map((name) => [name, { timeout: '3s', sidecars: {} }])) };
  stowage = await parts.own(startStowage({ cluster, drivers: Object.values(drivers), config }));
});

const named = (name, namespace = 'shop') => ({ metadata: { name, namespace } });
const soon = (check) => eventually(check, PATIENCE);
const shows = (kind, object, fields) =>
  soon(async () => expect(await cluster.live(kind, object)).toMatchObject(fields));

/** The volume that a claim of this name had when the release stopped. */
function volumeOf(name) {
  const pv = oldPvOf(name);
  return { pv, driver: drivers[pv.spec.csi.driver], namespace: 'shop', claim: named(name) };
}

/** Waits until the PV is bound to a placeholder, under the policy that its user gave it, and returns it. */
const held = (volume, heldFor) =>
  soon(async () => {
    const pv = await users.livePv(volume);
    expect(pv).toMatchObject({
      metadata: { annotations: { 'stowage.dev/held-for': heldFor } },
      spec: { persistentVolumeReclaimPolicy: 'Delete', claimRef: { namespace: 'stowage-trash' } },
      status: { phase: 'Bound' },
    });
    expect([users.exists(volume), pv.metadata.deletionTimestamp]).toEqual([true, undefined]);
    return pv;
  });

const daysLeft = async (volume) => Math.round((expiryOf(await held(volume, 'trash')) - Date.now()) / DAY);

async function deleteClaim(volume) {
  await cluster.kube.delete(claims, await cluster.live(claims, volume.claim));
  await gone(cluster, claims, volume.claim, PATIENCE);
}

describe.concurrent("e5fe08f's trash", { timeout: 240_000 }, () => {
  it.each(['at-rest', 'expiry-edited', 'pv-terminating', 'made-by-sidecar', 'claim-ref-cleared'])(
    '%s: the volume is held, with the same expiry',
    async (name) => expect(expiryOf(await held(volumeOf(name), 'trash'))).toBe(oldRecordOf(name).expiresAt),
  );

  it('expiry-edit-unseen: the edit counts', async () =>
    expect(expiryOf(await held(volumeOf('expiry-edit-unseen'), 'trash'))).toBe(Date.parse('2998-01-31')));

  it('soon-due: the volume is deleted, and not before its expiry', async () => {
    const volume = volumeOf('soon-due');
    await eventually(() => expect(users.exists(volume)).toBe(false), 2 * PATIENCE);
    await users.deleted(volume);
    const { at } = volume.driver.calls.find(({ request }) => request.volumeId === volume.pv.spec.csi.volumeHandle);
    expect(at).toBeGreaterThanOrEqual(oldRecordOf('soon-due').expiresAt);
  });

  it('purged: the volume is deleted', () => users.deleted(volumeOf('purged')));

  it('pv-absent: the PV is written again, with no expiry', async () => {
    const pv = await held(volumeOf('pv-absent'), 'restored');
    expect(pv.metadata.annotations).not.toHaveProperty([EXPIRES]);
  });

  it('kept-for-good: the PV stays under Retain, without the finalizer of the trash', async () => {
    const volume = volumeOf('kept-for-good');
    await shows(persistentVolumes, volume.pv, { metadata: { finalizers: ['kubernetes.io/pv-protection'] } });
    await users.retained(volume);
  });

  it.each(['entering', 'deletion-unseen'])('%s: the claim goes, and its volume is held for a week', async (name) => {
    await gone(cluster, claims, named(name), PATIENCE);
    expect(await daysLeft(volumeOf(name))).toBe(7);
  });

  it('held-by-pod: the pod keeps its volume, which is held for a week once the pod is gone', async () => {
    const volume = volumeOf('held-by-pod');
    await held(volumeOf('at-rest'), 'trash');
    await users.stays(volume);
    expect((await users.livePv(volume)).spec.claimRef.name).toBe('held-by-pod');
    await cluster.forceDelete(pods, await cluster.live(pods, named('app')));
    expect(await daysLeft(volume)).toBe(7);
  });

  it.each(['mid-restore', 'restore-unseen'])('%s: the claim has its volume, and is covered', async (name) => {
    const volume = volumeOf(name);
    await soon(async () => {
      const { claim, pv } = await bound(cluster, named(name));
      expect(pv).toMatchObject({ spec: { ...policy('Delete').spec, claimRef: { uid: claim.metadata.uid } } });
      expect(pv.metadata.annotations).not.toHaveProperty([TRASHED]);
    });
    await deleteClaim(volume);
    expect(await daysLeft(volume)).toBe(7);
  });

  it.each([
    ['covered', 7],
    ['covered-class-deleted', 3],
  ])('%s: its deletion keeps the volume for %i days', async (name, days) => {
    await deleteClaim(volumeOf(name));
    expect(await daysLeft(volumeOf(name))).toBe(days);
  });
});

describe.concurrent('volumes that e5fe08f kept', { timeout: 240_000 }, () => {
  it('twin-kept: the volume is held while its other PV is in use, and goes with that', async () => {
    const [kept, used] = ['twin-kept', 'twin-in-use'].map(volumeOf);
    await held(kept, 'twin');
    await deleteClaim(used);
    await Promise.all([kept, used].map(users.deleted));
  });

  it.each([
    ['twin-removed', 'twin'],
    ['from-backup', 'restored'],
  ])('%s: the volume is held, with no expiry', async (name, heldFor) => {
    expect((await held(volumeOf(name), heldFor)).metadata.annotations).not.toHaveProperty([EXPIRES]);
    await users.stays(volumeOf(name));
  });
});

describe.concurrent('work that e5fe08f left unfinished', { timeout: 240_000 }, () => {
  /** The volume that the driver had made for a claim that had no PV. */
  function madeFor(name) {
    const { object } = oldItems.find((item) => item.object?.name === name);
    return oldVolumes.find(({ volume }) => volume.name === `pvc-${object.uid}`).volume;
  }
  const atDriver = (name) => drivers['plain.test'].volumes.get(oldPvOf(name).spec.csi.volumeHandle);

  it.each(['creating', 'saving'])('%s: the claim gets the volume that was made for it', async (name) =>
    expect((await bound(cluster, named(name), PATIENCE)).pv.spec.csi.volumeHandle).toBe(madeFor(name).id),
  );

  it('creating-claim-gone: the volume is deleted', () =>
    soon(() => expect(drivers['plain.test'].volumes.named(madeFor('creating-claim-gone').name)).toBeUndefined()));

  it('deleting: the volume is deleted', () => users.deleted(volumeOf('deleting')));

  it('modify-uncertain: the volume gets its class', async () => {
    await shows(claims, named('modify-uncertain'), { status: { currentVolumeAttributesClassName: 'fast' } });
    expect(atDriver('modify-uncertain').attributes).toEqual({ iops: '6000' });
  });

  it('expand-uncertain: the volume gets its size', async () => {
    await shows(claims, named('expand-uncertain'), { status: { capacity: { storage: '2Gi' } } });
    expect(atDriver('expand-uncertain').bytes).toBe(String(2 * 2 ** 30));
  });

  it("the quota counts what the PVs' records say, and no stale reservation", async () => {
    const request = (storageClass, storage) =>
      cluster.kube.create(claims, claimManifest(storageClass, { storage, metadata: { namespace: 'team' } }), {
        dryRun: true,
      });
    for (const iops of ['1000', '1001'])
      await createClass(cluster, drivers['plain.test'], { metadata: { name: `iops-${iops}` }, parameters: { iops } });
    await eventually(() => request('iops-1000', '3Gi'), 2 * PATIENCE);
    await expect(request('iops-1001', '1Gi')).rejects.toThrow(/exceeded quota/);
    await expect(request('plain', '4Gi')).rejects.toThrow(/exceeded quota/);
    const [quota] = oldOfKind(sharedQuotas);
    await shows(sharedQuotas, quota, { status: { used: { [IOPS]: '9k', 'requests.storage': '2Gi' } } });
  });

  it('both adoptions end with Stowage serving, and renewing the Leases under its old name', async () => {
    await bound(cluster, named('waits-for-adoption'), PATIENCE);
    await bound(cluster, await cluster.kube.create(claims, claimManifest('adopted')), PATIENCE);
    for (const old of oldOfKind(sidecarLeases)) {
      await soon(async () => {
        const { metadata, spec } = await cluster.live(sidecarLeases, old);
        expect(JSON.parse(metadata.annotations['stowage.dev/adoption']).phase).toBe('serving');
        expect(spec.holderIdentity).toBe(old.spec.holderIdentity);
        expect(Date.parse(spec.renewTime)).toBeGreaterThan(Date.parse(old.spec.renewTime));
      });
    }
    const creates = ADOPTED.flatMap((name) => drivers[name].calls).filter(({ method }) => method === 'CreateVolume');
    expect(creates.map(({ caller }) => caller)).not.toContain('sidecar');
  });
});

describe('in the end', () => {
  it('the commands list, restore and purge what e5fe08f put in the trash', async () => {
    const atRest = volumeOf('at-rest');
    const { deletedAt, expiresAt } = oldRecordOf('at-rest');
    expect((await users.command('trash', 'list', '-A')).trash.find(({ claim }) => claim === 'at-rest')).toMatchObject({
      pv: atRest.pv.metadata.name,
      namespace: 'shop',
      deletedAt: new Date(deletedAt).toISOString(),
      expiresAt: new Date(expiresAt).toISOString(),
    });
    await users.command('trash', 'restore', 'shop/at-rest');
    expect((await bound(cluster, atRest.claim)).claim).toMatchObject({
      metadata: { labels: { app: 'at-rest' } },
      spec: { volumeName: atRest.pv.metadata.name },
    });
    for (const volume of ['claim-ref-cleared', 'pv-terminating', 'made-by-sidecar'].map(volumeOf)) {
      await users.command('trash', 'purge', volume.pv.metadata.name, '-A', '--yes');
      await users.deleted(volume);
    }
  });

  it('the ledger has no work and no record of the old trash, and every volume has its PV', () =>
    soon(async () => {
      const partitions = ['dev#work', 'dev#trash'];
      expect((await stowage.ledgerItems()).filter(({ pk }) => partitions.includes(pk))).toEqual([]);
      const handles = (await cluster.kube.list(persistentVolumes)).map(({ spec }) => spec.csi.volumeHandle);
      const volumes = Object.values(drivers).flatMap(({ volumes }) => volumes.list().map(({ id }) => id));
      expect(volumes.toSorted()).toEqual(handles.toSorted());
    }));

  it('no message has gone to a dead-letter queue', () => expectNoDeadLetters(stowage, readFixture('messages')));
});

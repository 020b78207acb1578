import { describe, expect, it } from 'vitest';
import { ATTACHMENTS_BY_VOLUME } from '../../functions/pv-save/indexes.ts';
import { provisioningMessage } from '../../functions/pv-save/provision/create.ts';
import { RPC } from '../../lib/backends/csi/wire.ts';
import { systemClock } from '../../lib/clock.ts';
import { decodeMessage, encodeMessage } from '../../lib/hosts/lambda/message.ts';
import { Kube } from '../../lib/kube/client.ts';
import { recorderFor } from '../../lib/kube/recorder.ts';
import { attributesClasses, claims, persistentVolumes, volumeAttachments } from '../../lib/kube/resources.ts';
import { ChangeLog } from '../../lib/runtime/look-up.ts';
import { keyOf, mergeRequests } from '../../lib/runtime/request.ts';
import { VOLUME_PARAMETERS } from '../../lib/volumes/parameters.ts';
import { createSharedQuota, statusBecomes } from '../quota/support.ts';
import { grpcError } from '../support/driver.ts';
import { startHarness } from '../support/harness.ts';
import { unique } from '../support/scratch.ts';
import {
  bound,
  claimManifest,
  createAttributesClass,
  createClaim,
  createClass,
  eventSeen,
  gone,
} from '../support/storage.ts';
import { consistently, eventually } from '../support/wait.ts';

const { cluster, proxy, drivers, stowage } = await startHarness({
  proxied: true,
  drivers: { driver: { rpcs: Object.values(RPC) } },
  config: { sweep: { listInterval: '24h' } },
});
const { kube } = cluster;
const { driver } = drivers;
const storageClass = await createClass(cluster, driver);

const volumeOf = (pv) => driver.volumes.named(pv.metadata.name);
const provision = async () => bound(cluster, await createClaim(cluster, storageClass));
const createsFor = (claim) => driver.requests('CreateVolume', ({ name }) => name === `pvc-${claim.metadata.uid}`);
const listsOf = (plural) =>
  proxy.requests.filter(({ path, query }) => path.endsWith(`/v1/${plural}`) && query.limit === '500');
const send = (controller, resource, object, views) =>
  stowage.queues.send(controller, [{ ...keyOf(resource, object), cluster: 'dev', views }]);

function attach({ metadata: { name } }) {
  const spec = { attacher: driver.name, nodeName: 'node', source: { persistentVolumeName: name } };
  return kube.create(volumeAttachments, { metadata: { name }, spec });
}

describe('a view that is out of date', () => {
  it('deletes no volume whose attachment the bridge has not seen, and needs no list for that', async () => {
    const { claim, pv } = await provision();
    const lists = listsOf('volumeattachments').length;
    const release = proxy.holdWatch('volumeattachments');
    const attachment = await attach(pv);
    await kube.delete(claims, claim);
    await eventSeen(cluster, pv, 'VolumeFailedDelete', /still attached to node node/);
    expect(volumeOf(pv)).toBeDefined();

    release();
    await kube.delete(volumeAttachments, attachment);
    await gone(cluster, persistentVolumes, pv);
    expect(volumeOf(pv)).toBeUndefined();
    expect(listsOf('volumeattachments')).toHaveLength(lists);
  });

  it('keeps a volume that got a second PV while its deletion was backing off', async () => {
    const { claim, pv } = await provision();
    const mine = ({ volumeId }) => volumeId === pv.spec.csi.volumeHandle;
    const heal = driver.script('DeleteVolume', mine, () => Promise.reject(grpcError('Internal')));
    await kube.delete(claims, claim);
    await eventSeen(cluster, pv, 'VolumeFailedDelete', /Internal/);
    const release = proxy.holdWatch('persistentvolumes');
    const spec = { ...pv.spec, claimRef: undefined, storageClassName: 'none', persistentVolumeReclaimPolicy: 'Retain' };
    await kube.create(persistentVolumes, { metadata: { name: unique('twin') }, spec });
    await eventSeen(cluster, pv, 'VolumeFailedDelete', /names the same volume/);
    heal();
    release();
    await consistently(() => expect(volumeOf(pv)).toBeDefined());
  });

  it.each([
    ['missing', undefined],
    ['from the future, as after a restore of etcd', '999999999'],
  ])('gives way to a list when it is %s', async (_, resourceVersion) => {
    const { claim, pv } = await provision();
    await attach(pv);
    const release = proxy.holdWatch('persistentvolumes');
    await kube.delete(claims, claim);
    await eventually(async () => expect((await cluster.live(persistentVolumes, pv)).status.phase).toBe('Released'));
    const lists = listsOf('volumeattachments').length;
    const views = resourceVersion && [
      { index: 'attachments-by-pv', key: pv.metadata.name, resourceVersion, names: [] },
    ];
    await send('pv-save', persistentVolumes, pv, views);
    await eventSeen(cluster, pv, 'VolumeFailedDelete', /still attached/);
    expect(listsOf('volumeattachments').length).toBeGreaterThan(lists);
    release();
  });

  it('releases no class whose user the bridge has not seen', async () => {
    const attributes = await createAttributesClass(cluster, driver, { iops: '1' });
    const release = proxy.holdWatch('persistentvolumeclaims');
    const claim = await kube.create(claims, claimManifest('', { volumeAttributesClassName: attributes.metadata.name }));
    await kube.delete(attributesClasses, attributes);
    await eventSeen(cluster, attributes, 'DeletionHeld', new RegExp(claim.metadata.name));
    release();
    await kube.delete(claims, claim);
    await gone(cluster, attributesClasses, attributes);
  });

  it('names some of the many users of a class, and needs no list as they go', async () => {
    const attributes = await createAttributesClass(cluster, driver, { iops: '1' });
    const manifest = () => claimManifest('', { volumeAttributesClassName: attributes.metadata.name });
    const users = await Promise.all(Array.from({ length: 40 }, () => kube.create(claims, manifest())));
    await kube.delete(attributesClasses, attributes);
    await eventSeen(cluster, attributes, 'DeletionHeld', /and (others|\d+ more)$/);
    const lists = listsOf('persistentvolumeclaims').length;
    await Promise.all(users.map((claim) => kube.delete(claims, claim)));
    await gone(cluster, attributesClasses, attributes);
    expect(listsOf('persistentvolumeclaims')).toHaveLength(lists);
  });

  it('makes no second call for a claim whose PV is saved and not yet bound', async () => {
    // The binder binds no PV of another volume mode, so this claim stays unbound once it has one.
    const release = proxy.holdWatch('persistentvolumeclaims');
    const claim = await createClaim(cluster, storageClass);
    const name = `pvc-${claim.metadata.uid}`;
    const { resourceVersion } = await kube.getWithVersion(persistentVolumes, { name });
    await eventually(async () => expect((await cluster.live(claims, claim)).metadata.annotations).toBeDefined());
    const recorder = recorderFor({ kube, clock: systemClock, log: console }, claims, claim.metadata);
    await recorder.normal('Provisioning', provisioningMessage(claim.metadata));
    const { accessModes } = claim.spec;
    const csi = { driver: driver.name, volumeHandle: 'earlier' };
    const spec = {
      claimRef: keyOf(claims, claim),
      volumeMode: 'Block',
      capacity: { storage: '1Gi' },
      accessModes,
      csi,
    };
    await kube.create(persistentVolumes, { metadata: { name }, spec });

    await send('pv-save', claims, claim, [{ index: 'pv-by-name', key: name, resourceVersion, names: [] }]);
    await eventually(() =>
      expect(proxy.requests.map(({ query }) => query.fieldSelector)).toContain(`metadata.name=${name}`),
    );
    await eventually(async () =>
      expect((await stowage.entries('pv-save')).map(({ object }) => object.uid)).not.toContain(claim.metadata.uid),
    );
    expect(createsFor(claim)).toEqual([]);
    release();
  });
});

it("counts an edit to a PV's record under a SharedQuota that carries namespaces over", async () => {
  const team = { team: unique('team') };
  const [namespace] = [await cluster.namespace(team), await cluster.namespace(team)];
  const quota = await createSharedQuota(cluster, team, { 'parameters.stowage.dev/iops': '1k' });
  const priced = await createClass(cluster, driver, { parameters: { iops: '100' } });
  const { pv } = await bound(cluster, await createClaim(cluster, priced, { metadata: { namespace } }));
  await statusBecomes(cluster, quota, {
    used: { 'parameters.stowage.dev/iops': '100' },
    reserved: { 'parameters.stowage.dev/iops': '0' },
  });
  const record = pv.metadata.annotations[VOLUME_PARAMETERS].replace('"100"', '"900"');
  await cluster.edit(persistentVolumes, pv, { metadata: { annotations: { [VOLUME_PARAMETERS]: record } } });
  await statusBecomes(cluster, quota, { used: { 'parameters.stowage.dev/iops': '900' } });
});

describe('a replay from version 100, when etcd is at 200', () => {
  const bookmark = (resourceVersion) => ({ type: 'BOOKMARK', object: { metadata: { resourceVersion } } });
  const added = (name, resourceVersion) => ({
    type: 'ADDED',
    object: { metadata: { name, resourceVersion }, spec: { source: { persistentVolumeName: 'pv' } } },
  });

  it.each([
    ['silence', [[]], undefined],
    ['a bookmark from a cache that is behind', [[bookmark('150')]], undefined],
    ['an older change, and then silence', [[added('a', '150')], []], undefined],
    ['a bookmark of the present', [[bookmark('200')]], []],
    ['a later change', [[added('a', '201')]], ['a']],
    ['a backlog that takes two watches', [[added('a', '150')], [added('b', '160'), bookmark('200')]], ['a', 'b']],
  ])('counts only if it reaches the present: %s', async (_, watches, names) => {
    const answer = (path) => (path.includes('watch=') ? watches.shift() : [{ metadata: { resourceVersion: '200' } }]);
    const scripted = new Kube(async ({ path }) => ({
      status: 200,
      body: answer(path)
        .map((line) => JSON.stringify(line))
        .join('\n'),
    }));
    const changeLog = new ChangeLog(ATTACHMENTS_BY_VOLUME);
    expect(await changeLog.namesSince({ kube: scripted, clock: systemClock }, '100', 'pv')).toEqual(names);
    expect(watches).toEqual([]);
  });
});

describe('a message', () => {
  const key = { cluster: 'dev', kind: 'K', namespace: '', name: 'n', uid: 'u', deleted: false };

  it('does without views that would not fit, or that cannot be read', () => {
    const view = { index: 'i', key: 'k', resourceVersion: '5', names: Array(10).fill('n'.repeat(253)) };
    expect(decodeMessage(encodeMessage({ ...key, views: [view] })).views).toEqual([view]);
    expect(decodeMessage(encodeMessage({ ...key, views: [view, view] }))).toEqual({ v: 1, ...key });
    expect(decodeMessage(JSON.stringify({ v: 1, ...key, views: [{ index: 7 }], changedIn: 'a' }))).toEqual({
      v: 1,
      ...key,
    });
  });

  it('names all the namespaces that two others do, or none', () => {
    const merged = (a, b) => mergeRequests({ ...key, changedIn: a }, { ...key, changedIn: b }).changedIn;
    expect(merged(['a'], ['b', 'a'])).toEqual(['a', 'b']);
    expect(merged(undefined, ['b'])).toBeUndefined();
    expect(
      merged(
        ['a'],
        Array.from({ length: 50 }, (_, index) => `n${index}`),
      ),
    ).toBeUndefined();
  });
});

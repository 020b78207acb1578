import { describe, expect, it } from 'vitest';
import { recordIdOf, recordRequest } from '../../functions/pv-save/records/record.ts';
import { VolumeRecords } from '../../functions/pv-save/records/store.ts';
import { KEEP_VOLUME, KEPT_FOR } from '../../lib/hold/keep-mark.ts';
import { TRASH_NAMESPACE } from '../../lib/hold/names.ts';
import { VOLUMES_BY_HANDLE } from '../../lib/hold/twins.ts';
import { claims, namespaces, persistentVolumes } from '../../lib/kube/resources.ts';
import { keyOf } from '../../lib/runtime/request.ts';
import { volumeKeyOf } from '../../lib/volumes/identity.ts';
import { NFS_DRIVER } from '../../lib/volumes/naming.ts';
import { scene } from './in-memory.ts';

const pvOf = ({ api }, claim) => api.find(persistentVolumes, { name: `pvc-${claim.metadata.uid}` });
const recordsOf = async (at) => (await new VolumeRecords(await at.warm()).list()).records;

/** Deletes a claim, and releases its PV as Kubernetes would. Returns the request for that PV. */
function release(at, claim) {
  at.strip(claims, claim);
  at.api.patch(persistentVolumes, pvOf(at, claim), { status: { phase: 'Released' } }, { status: true });
  return keyOf(persistentVolumes, pvOf(at, claim));
}

describe('claims of a class with one fixed subDir', () => {
  async function sharing() {
    const at = await scene({}, { driver: NFS_DRIVER, handleFor: (name) => `host#share#dir#${name}#` });
    at.api.create(namespaces, { metadata: { name: TRASH_NAMESPACE } });
    const other = at.newClaim();
    /** What the bridge sends when `pv` has gone. */
    function tellRemoval(pv, state) {
      const key = volumeKeyOf(pv);
      const names = [pv, ...at.api.all(persistentVolumes)].map(({ metadata }) => metadata.name);
      const views = [{ index: VOLUMES_BY_HANDLE.name, key, resourceVersion: pv.metadata.resourceVersion, names }];
      const lastSeen = { retained: false, removable: true, uid: pv.metadata.uid, ...state };
      return at.run({ ...recordRequest(recordIdOf(key), pv.metadata.name), deleted: true, views, lastSeen });
    }
    return { ...at, other, tellRemoval, provisionOther: () => at.run(keyOf(claims, other)) };
  }

  /** The other claim's PV is saved while the first's is refused. */
  async function overtaken() {
    const at = await sharing();
    at.hooks.refusesPvs = true;
    await at.attempt();
    at.hooks.refusesPvs = false;
    await at.provisionOther();
    return at;
  }

  it("each get a PV, even if another's was saved between two tries", async () => {
    const at = await overtaken();
    await at.attempt();
    expect(at.pv()?.spec.claimRef.uid).toBe(at.claim.metadata.uid);
  });

  it('leave the record to a claim that has a PV', async () => {
    const at = await overtaken();
    at.strip(claims, at.claim);
    await at.attempt();
    expect([await at.entry(), await recordsOf(at)]).toMatchObject([
      undefined,
      [{ claim: { uid: at.other.metadata.uid } }],
    ]);
  });

  it('keep the directory and its record while one of them has it, and are listed once none has', async () => {
    const at = await sharing();
    await at.attempt();
    await at.provisionOther();
    await at.run(release(at, at.other));
    expect(at.volumes.size).toBe(2);
    for (const [claim, record] of [
      [at.other, { pv: { metadata: { name: at.pv().metadata.name } }, vanishedAt: undefined }],
      [at.claim, { claim: { uid: at.claim.metadata.uid }, vanishedAt: expect.any(Number) }],
    ]) {
      const pv = pvOf(at, claim);
      at.strip(persistentVolumes, pv);
      await at.tellRemoval(pv, { released: false });
      expect((await recordsOf(at)).map((each) => ({ vanishedAt: undefined, ...each }))).toMatchObject([record]);
    }
  });

  it("keep a record if one is provisioned as the last one's deletion ends", async () => {
    const at = await sharing();
    await at.attempt();
    const request = release(at, at.claim);
    const last = at.pv();
    at.backend.delete = at.provisionOther;
    await at.run(request);
    expect(at.pv()).toBeUndefined();
    await at.tellRemoval(last, { released: true });
    expect(await recordsOf(at)).toMatchObject([{ claim: { uid: at.other.metadata.uid } }]);
  });
});

describe('with the bridge down, a twin under Retain', () => {
  async function listed() {
    const at = await scene();
    at.api.create(namespaces, { metadata: { name: TRASH_NAMESPACE } });
    await at.attempt();
    await at.list();
    const spec = { ...at.pv().spec, claimRef: undefined, persistentVolumeReclaimPolicy: 'Retain' };
    const twin = at.api.create(persistentVolumes, { metadata: { name: 'twin' }, spec });
    async function sweep() {
      for (const request of await at.list()) await at.run(request);
    }
    return { ...at, sweep, twin, removeTwin: () => at.strip(persistentVolumes, twin) };
  }

  it.for([
    ['the sweep has listed it', ['sweep', 'removeTwin', 'forget']],
    ['the sweep has found it in the history', ['removeTwin', 'sweep', 'forget']],
    ['the deletion finds it in the history', ['removeTwin']],
  ])('keeps the volume if %s', async ([, steps]) => {
    const at = await listed();
    for (const step of steps) await (step === 'forget' ? at.api.compact() : at[step]());
    await at.run(release(at, at.claim));
    expect([at.volumes.size, at.pv()?.metadata.annotations[KEPT_FOR]]).toEqual([1, 'twin']);
  });

  const asEvent = (code) => ({ status: 200, body: `${JSON.stringify({ type: 'ERROR', object: { code } })}\n` });

  /** Has each watch answered by `answer`, until the returned function is called. */
  function answerWatches({ api }, answer) {
    const handle = api.handle.bind(api);
    api.handle = (request, actor) =>
      request.path.includes('watch=true') ? answer(() => handle(request, actor)) : handle(request, actor);
    return () => {
      api.handle = handle;
    };
  }

  /** The deletion, as a bridge asks for it that began to watch just now. */
  function fromNewBridge(at, request) {
    const { resourceVersion, name } = at.pv().metadata;
    const view = { index: VOLUMES_BY_HANDLE.name, key: volumeKeyOf(at.pv()), resourceVersion, names: [name] };
    return { ...request, views: [{ ...view, listedAt: resourceVersion }] };
  }

  it.for([
    ['is refused with 503', () => ({ status: 503, body: 'unavailable' })],
    ['ends in an error event', () => asEvent(500)],
    ['is cut', () => Promise.reject(new Error('socket hang up'))],
    ['stays silent, from a cache that is behind', () => ({ status: 200, body: '' })],
  ])('makes the deletion wait while the read of the history %s, and is found afterwards', async ([, answer]) => {
    const at = await listed();
    at.removeTwin();
    const request = fromNewBridge(at, release(at, at.claim));
    const environment = await at.warm();
    const recover = answerWatches(at, answer);
    const result = await at.run(request, environment).catch((error) => error);
    expect(at.volumes.size).toBe(1);
    expect(result.message).toMatch(/PVs' history/);
    recover();
    await at.run(request, environment);
    expect([at.volumes.size, at.pv()?.metadata.annotations[KEPT_FOR]]).toEqual([1, 'twin']);
  });

  it.for([
    ['an event', () => asEvent(410)],
    ['a status', () => ({ status: 410, body: 'gone' })],
  ])('holds up no deletion once %s says that the history is gone', async ([, answer]) => {
    const at = await listed();
    at.removeTwin();
    answerWatches(at, answer);
    await at.run(release(at, at.claim));
    expect(at.volumes.size).toBe(0);
  });

  it.for([
    ['keeps the volume', 1, 'Retain'],
    ['that its user has since set to Delete holds up nothing', 0, 'Delete'],
  ])('%s where no bookmark proves that the history is whole, as on Kubernetes 1.30', async ([, left, policy]) => {
    const at = await listed();
    at.api.patch(persistentVolumes, at.twin, { spec: { persistentVolumeReclaimPolicy: policy } });
    at.removeTwin();
    const request = release(at, at.claim);
    at.newClaim();
    answerWatches(at, (real) => ({ status: 200, body: real().body.replace(/.*BOOKMARK.*\n/, '') }));
    await at.run(request);
    expect(at.volumes.size).toBe(left);
  });

  it('does not overrule a user who has let the volume go', async () => {
    const at = await listed();
    at.removeTwin();
    at.api.patch(persistentVolumes, at.pv(), { metadata: { annotations: { [KEEP_VOLUME]: 'false' } } });
    release(at, at.claim);
    await at.sweep();
    expect(at.volumes.size).toBe(0);
  });

  it('keeps nothing for a PV that took its place afterwards', async () => {
    const at = await listed();
    const { metadata, spec } = at.pv();
    at.strip(persistentVolumes, at.pv());
    at.removeTwin();
    at.clock.skip(2000);
    const { name, annotations, finalizers } = metadata;
    at.api.create(persistentVolumes, { metadata: { name, annotations, finalizers }, spec }, { actor: 'stowage' });
    release(at, at.claim);
    await at.sweep();
    expect(at.volumes.size).toBe(0);
  });
});

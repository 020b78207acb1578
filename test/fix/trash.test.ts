import { randomUUID } from 'node:crypto';
import { afterAll, describe, expect, it } from 'vitest';
import { tagsFor } from '../../examples/audit/planter.ts';
import { recordOf } from '../../functions/pv-save/records/record.ts';
import { VolumeRecords } from '../../functions/pv-save/records/store.ts';
import { KEEP_DELETED } from '../../functions/trash/names.ts';
import { EXPIRES, trashedBy } from '../../lib/hold/names.ts';
import { claims, persistentVolumes } from '../../lib/kube/resources.ts';
import { clusterUid } from '../../lib/ledger/binding.ts';
import { startHarness } from '../support/harness.ts';
import { bound, createClaim, createClass } from '../support/storage.ts';
import { haveTools, startMoto } from '../support/tools.ts';
import { eventually } from '../support/wait.ts';
import { fixing, outcomes } from './support.ts';

const DAY = 86_400_000;
const { cluster, drivers, stowage } = await startHarness({ builtins: true, drivers: { plain: {} } });
const moto = haveTools ? await startMoto() : { endpoint: 'http://127.0.0.1:1' };
const on = fixing(cluster, moto);
afterAll(() => moto.stop?.());

async function unused(keep) {
  const metadata = { annotations: keep === undefined ? {} : { [KEEP_DELETED]: keep } };
  const storageClass = await createClass(cluster, drivers.plain, { metadata });
  const claim = await createClaim(cluster, storageClass, { metadata: { namespace: await cluster.namespace() } });
  const { pv } = await bound(cluster, claim);
  const { uid, namespace, name } = claim.metadata;
  return {
    claim,
    pv: () => cluster.live(persistentVolumes, pv),
    again: () => cluster.kube.get(claims, { namespace, name }),
    words: [`unused-claim/${uid}`, '-n', namespace, '--no-aws'],
  };
}

describe('stowage fix, where Stowage is installed', { timeout: 400_000 }, () => {
  it.concurrent.each([
    [undefined, 7],
    ['1s', 7],
    ['20d', 20],
  ])(
    'puts the volume of a class with the keep time %s in the trash for %i days, and undoes that',
    async (keep, days) => {
      const { claim, pv, again, words } = await unused(keep);
      expect(outcomes(await on.fix(words))).toEqual(['done']);
      expect([await again(), trashedBy(await pv())]).toEqual([undefined, claim.metadata.uid]);
      await eventually(async () => {
        const { annotations } = (await pv()).metadata;
        expect(annotations['stowage.dev/expires-as-written']).toBe(annotations[EXPIRES]);
        expect((Date.parse(annotations[EXPIRES]) - Date.now()) / DAY).toBeCloseTo(days, 1);
      });
      expect(outcomes(await on.fix(['--undo', ...words]))).toEqual(['done']);
      expect(await again()).toMatchObject({
        spec: { volumeName: (await pv()).metadata.name },
        status: { phase: 'Bound' },
      });
    },
  );

  it.concurrent('is what the audit says that its fix will do', async () => {
    const { claim, words } = await unused();
    const { findings } = await on.stowage(['audit', '--check', 'unused-claim', ...words.slice(1)]);
    expect(findings).toMatchObject([
      {
        message: expect.stringContaining('in the trash'),
        fix: expect.stringContaining(`stowage fix unused-claim/${claim.metadata.uid}`),
      },
    ]);
  });

  it.concurrent('retains the volume where the trash is switched off', async () => {
    const { pv, again, words } = await unused('0');
    expect(outcomes(await on.fix(words))).toEqual(['done']);
    expect([await again(), (await pv()).spec.persistentVolumeReclaimPolicy]).toEqual([undefined, 'Retain']);
  });

  it.concurrent.skipIf(!haveTools)('ends the record of a vanished volume that it deletes', async () => {
    const id = await on.makeVolume({ sizeGiB: 1, tags: tagsFor(`pvc-${randomUUID()}`, 'default', 'lost') });
    const spec = { csi: { driver: 'ebs.csi.aws.com', volumeHandle: id }, persistentVolumeReclaimPolicy: 'Delete' };
    const record = recordOf({ metadata: { name: 'lost', uid: randomUUID() }, spec }, await clusterUid(cluster.kube));
    const store = new VolumeRecords({ table: stowage.table, cluster: 'dev', newId: randomUUID });
    const stored = await store.replace(undefined, { ...record, vanishedAt: Date.now() });
    expect(outcomes(await on.fix([`leaked-volume/${id}`]))).toEqual(['done']);
    expect([await on.volume(id), await store.get(stored.id), await store.indexed()]).toEqual([
      undefined,
      undefined,
      [],
    ]);
  });

  it('finishes while Stowage is down, wherever it was killed', async () => {
    const all = await Promise.all([2, 3, 4, 5, 6].map(async (writes) => ({ writes, ...(await unused()) })));
    stowage.signal('SIGKILL');
    await Promise.all(
      all.map(async ({ writes, claim, pv, again, words }) => {
        expect((await on.fix(words, { writes })).killed).toBe(true);
        expect(outcomes(await on.fix(words))).toEqual(['done']);
        expect([await again(), trashedBy(await pv())]).toEqual([undefined, claim.metadata.uid]);
      }),
    );
  });
});

import { describe, expect, it } from 'vitest';
import { fateOf } from '../../functions/pv-save/records/decide.ts';
import { findPv } from '../../functions/pv-save/records/observe.ts';
import { contentOf, recordOf } from '../../functions/pv-save/records/record.ts';
import { VolumeRecords } from '../../functions/pv-save/records/store.ts';
import { vanishedVolumes } from '../../functions/pv-save/records/sweep.ts';
import { TRASH_NAMESPACE } from '../../lib/hold/names.ts';
import { VOLUME_FINALIZER } from '../../lib/volumes/identity.ts';
import { ledgerInMemory } from '../support/in-process.ts';
import { unique } from '../support/scratch.ts';

const pvWith = ({ metadata = {}, phase = 'Bound', ...spec } = {}) => ({
  metadata: { name: 'pv', uid: 'pv-uid', resourceVersion: '1', finalizers: [VOLUME_FINALIZER], ...metadata },
  spec: {
    csi: { driver: 'csi.test', volumeHandle: 'handle' },
    claimRef: { namespace: 'team', name: 'data', uid: 'claim-uid' },
    persistentVolumeReclaimPolicy: 'Delete',
    ...spec,
  },
  status: { phase },
});
const record = recordOf(pvWith(), 'cluster');
const retained = recordOf(pvWith({ persistentVolumeReclaimPolicy: 'Retain' }), 'cluster');

describe('a record', () => {
  it('is the same while its PV is held, and keeps no annotation of a user', () => {
    const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': '{}', 'stowage.dev/held-for': 'trash' };
    const held = pvWith({
      metadata: { annotations, resourceVersion: '2' },
      claimRef: { namespace: TRASH_NAMESPACE, name: 'pv' },
    });
    expect(contentOf(recordOf(held, 'cluster', record))).toBe(contentOf(record));
  });

  it('that cannot be read hides no vanished volume, and raises the alarm too', async () => {
    const ledger = { table: ledgerInMemory(), cluster: 'dev', newId: () => unique('revision') };
    await new VolumeRecords(ledger).replace(undefined, { ...record, vanishedAt: 1 });
    for (const pk of ['dev#volumes', 'dev#vanished']) await ledger.table.put({ pk, sk: 'damaged', v: 1 });
    expect(await vanishedVolumes(ledger)).toEqual(['PersistentVolume/pv', 'damaged']);
  });
});

describe('a volume without a PV', () => {
  const state = (fields) => ({ retained: false, released: false, removable: true, ...fields });
  const terminating = { deletionTimestamp: '2026-01-01T00:00:00Z', finalizers: ['kubernetes.io/pv-protection'] };
  const unguarded = recordOf(pvWith({ metadata: terminating }), 'cluster');
  const reclaimed = recordOf(pvWith({ metadata: terminating, phase: 'Released' }), 'cluster', record);
  const released = { removedAs: state({ released: true }) };

  it.for([
    ['went under Retain', record, { removedAs: state({ retained: true }) }, 'kept', 'kept'],
    ['went while it was Bound', record, { removedAs: state({}) }, 'vanished', 'vanished'],
    ['went while it was Released', reclaimed, released, 'unless-deleted', 'deleted'],
    ['had no finalizer to wait for a sidecar', unguarded, released, 'unless-deleted', 'unless-deleted'],
    ['was lost with etcd, under Retain', retained, { lost: true }, 'vanished', 'vanished'],
    ['went unseen under Retain', retained, {}, 'kept', 'kept'],
    [
      'went in a gap of the watch, under Retain',
      retained,
      { seenAs: state({ retained: true, removable: false }) },
      'vanished',
      'vanished',
    ],
    ['went unseen, and left its claim', record, { claimExists: true }, 'vanished', 'vanished'],
    ['went unseen with its claim', record, {}, 'unless-deleted', 'deleted'],
  ])('is judged if its PV %s', ([, recorded, evidence, underStowage, underSidecars]) => {
    const fates = [false, true].map((sidecarsLed) => fateOf(recorded, { ...evidence, sidecarsLed }));
    expect(fates).toEqual([underStowage, underSidecars]);
  });

  it('has not vanished while its held PV is being written anew', async () => {
    const readerWith = (annotations) => ({
      kube: {
        get: async (_resource, { namespace }) =>
          namespace === TRASH_NAMESPACE ? { metadata: { annotations } } : undefined,
        listAs: async () => [],
      },
    });
    expect(await findPv(readerWith({ 'stowage.dev/pv': '{}' }), record)).toBe('being-rewritten');
    expect(await findPv(readerWith({}), record)).toBeUndefined();
  });
});

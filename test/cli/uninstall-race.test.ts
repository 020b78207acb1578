import { expect, it } from 'vitest';
import { removalPatch } from '../../cli/commands/uninstall/uninstall.ts';
import { VOLUME_FINALIZER } from '../../lib/volumes/identity.ts';

const deletedPv = (persistentVolumeReclaimPolicy) => ({
  metadata: { name: 'pv', deletionTimestamp: '2030-01-01T00:00:00Z', finalizers: [VOLUME_FINALIZER] },
  spec: { persistentVolumeReclaimPolicy },
});

it('leaves the finalizer on a deleted PV that has gone from Retain to Delete since the plan was made', () => {
  const removal = { object: deletedPv('Retain'), finalizer: { name: VOLUME_FINALIZER } };
  expect(removalPatch(removal, deletedPv('Retain'))).toBeDefined();
  expect(removalPatch(removal, deletedPv('Delete'))).toBeUndefined();
});

import { digest } from '../../../lib/digest.ts';
import type { Task } from '../../../lib/runtime/request.ts';

/** The kind of a request to compare a volume's record with the cluster. */
export const VOLUME_RECORD = 'VolumeRecord';

/** A handle can be longer than a ledger key or a message allows. */
export const recordIdOf = (volumeKey: string): string => digest(volumeKey);

/** `pvName` is the PV that has the volume, or last had it. */
export const recordRequest = (id: string, pvName: string): Task => ({
  type: 'task',
  kind: VOLUME_RECORD,
  namespace: '',
  name: pvName,
  id,
});

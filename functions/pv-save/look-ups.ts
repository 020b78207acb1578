import type { PersistentVolume } from '../../lib/kube/objects.ts';
import { LookUp } from '../../lib/runtime/look-up.ts';
import type { Cluster } from '../../lib/runtime/ports.ts';
import type { View } from '../../lib/runtime/view.ts';
import { findView } from '../../lib/runtime/view.ts';
import { ATTACHMENTS_BY_VOLUME } from './indexes.ts';

export type Reader = Pick<Cluster, 'kube' | 'clock' | 'log' | 'memo'>;

const attachments = new LookUp(ATTACHMENTS_BY_VOLUME);

/** Returns the nodes that any of `pvs` is attached to. */
export async function findAttachedNodes(reader: Reader, pvs: PersistentVolume[], views?: View[]): Promise<string[]> {
  const found = pvs.map(({ metadata: { name } }) =>
    attachments.all(reader, name, findView(views, ATTACHMENTS_BY_VOLUME.name, name)),
  );
  return (await Promise.all(found)).flat();
}

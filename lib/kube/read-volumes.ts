import { mapConcurrently } from '../concurrently.ts';
import type { Kube } from './client.ts';
import type { PersistentVolume } from './objects.ts';
import { persistentVolumes } from './resources.ts';

/** Up to this many PVs are read one by one, so that a few cost no more in a large cluster. */
const MAX_READ_SINGLY = 200;
const CONCURRENT_READS = 16;

/** Returns those of the named PVs that exist, by name. */
export async function readVolumes(kube: Kube, names: string[]): Promise<Map<string, PersistentVolume>> {
  const wanted = new Set(names);
  const pvs =
    names.length > MAX_READ_SINGLY
      ? await kube.listAs(persistentVolumes, {}, (pv) => (wanted.has(pv.metadata.name) ? pv : undefined))
      : await mapConcurrently(names, CONCURRENT_READS, (name) => kube.get(persistentVolumes, { name }));
  return new Map(pvs.flatMap((pv) => (pv ? [[pv.metadata.name, pv]] : [])));
}

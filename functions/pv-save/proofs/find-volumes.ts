import type { Names, VolumeFindings } from '../../../lib/adoption/proofs.ts';
import { handleOf } from '../../../lib/backends/migration.ts';
import { resizerOf } from '../../../lib/backends/ownership.ts';
import { MINUTE } from '../../../lib/clock.ts';
import { persistentVolumes } from '../../../lib/kube/resources.ts';
import type { TaskScope } from '../../../lib/runtime/scope.ts';
import { readLocationHints } from '../landmarks.ts';
import { openInspector } from './inspector.ts';

/** A ledger item holds 400 KB. */
const MOST_IDS = 10_000;
const MOST_NAMES = 5;

const upTo = (most: number, all: string[]): Names => ({ count: all.length, names: all.toSorted().slice(0, most) });

/** Looks for the volume of each of the driver's PVs, with this function's role and in its region. */
export async function findVolumes(scope: TaskScope): Promise<VolumeFindings> {
  const { kube, clock, settings, request } = scope;
  const [inspector, locationHints, pvs] = await Promise.all([
    openInspector(scope),
    readLocationHints(kube),
    kube.listAs(persistentVolumes, {}, (pv) => {
      const handle = handleOf(pv) ?? '';
      // The handle of a node-local volume names a device.
      if (resizerOf(pv, settings.drivers) !== request.name || !handle.startsWith('vol-')) return undefined;
      return { handle, name: pv.metadata.name, retained: pv.spec.persistentVolumeReclaimPolicy === 'Retain' };
    }),
  ]);
  const byHandle = Map.groupBy(pvs, ({ handle }) => handle);
  const found = await inspector.findVolumes([...byHandle.keys()], locationHints, clock.now() + MINUTE);
  const namesOf = (handles: string[], retained?: boolean): Names => {
    const own = handles.flatMap((handle) => byHandle.get(handle) ?? []);
    return upTo(
      MOST_NAMES,
      own.filter((pv) => retained === undefined || pv.retained === retained).map(({ name }) => name),
    );
  };
  return {
    count: pvs.length,
    region: found.region,
    location: found.location,
    untagged: upTo(MOST_IDS, found.untagged),
    missing: namesOf(found.missing),
    foreign: namesOf(found.foreign, false),
    foreignRetained: namesOf(found.foreign, true),
  };
}

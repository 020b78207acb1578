import type { KubeObject } from '../../lib/kube/objects.ts';
import { persistentVolumes, type Resource, snapshotContents } from '../../lib/kube/resources.ts';
import type { Request } from '../../lib/runtime/request.ts';
import { defineWatch, type ProjectionChange, type Store, type Watch } from '../../lib/runtime/watch.ts';
import { contentDependencies, volumeDependencies } from './objects/dependents.ts';
import { storageClients, syncTriggersOf } from './resource.ts';

const clients = defineWatch({ resource: storageClients, project: syncTriggersOf, sweep: 'every-run' });

/** When a PV or a snapshot stops using a class or a Secret, a client whose deletion waits for that may go on. */
function enqueueTerminating({ before = [], after = [] }: ProjectionChange<string[]>, store: Store): Request[] {
  if (before.every((key) => after.includes(key))) return [];
  return [...store.all(clients)].filter(({ projection }) => projection.terminating).map(({ key }) => key);
}

const watchDependents = <T extends KubeObject>(resource: Resource<T>, project: (object: T) => string[]): Watch =>
  defineWatch({ resource, project, enqueue: enqueueTerminating, sweep: 'never' });

export const watches: Watch[] = [
  clients,
  watchDependents(persistentVolumes, volumeDependencies),
  watchDependents(snapshotContents, contentDependencies),
];

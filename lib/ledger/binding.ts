import type { Kube } from '../kube/client.ts';
import { namespaces } from '../kube/resources.ts';
import { checkFormat, ITEM_ABSENT, type Key, LEDGER_FORMAT, type Table } from './table.ts';

/** The cluster's name now points to a different cluster, in which every claim in the ledger would look deleted. */
export class ClusterMismatchError extends Error {
  override name = 'ClusterMismatchError';

  constructor(cluster: string, bound: string, live: string) {
    const why =
      bound === uninstalledUid(live)
        ? 'stowage uninstall has run. To resume it'
        : `the ledger knows it by kube-system UID ${bound}, but it now has ${live}. If it was rebuilt`;
    super(`cluster "${cluster}" is halted: ${why}, run \`stowage rebind\``);
  }
}

const bindingKey = (cluster: string): Key => ({ pk: `${cluster}#cluster`, sk: 'binding' });

/** What `stowage uninstall` binds the name to. No cluster has this UID, so the functions halt. */
export const uninstalledUid = (uid: string): string => `uninstalled-${uid}`;

export async function clusterUid(kube: Kube): Promise<string> {
  const namespace = await kube.get(namespaces, { name: 'kube-system' });
  if (!namespace) throw new Error('the cluster has no kube-system namespace');
  return namespace.metadata.uid;
}

export async function boundUid(table: Table, cluster: string): Promise<string | undefined> {
  const item = await table.get(bindingKey(cluster));
  return item && String(checkFormat(item).uid);
}

/** Binds the name to `uid`, provided that it is still bound to `previous`. */
export function bind(table: Table, cluster: string, uid: string, previous?: string): Promise<boolean> {
  const expected = previous ? ({ path: 'uid', is: '=', value: previous } as const) : ITEM_ABSENT;
  const item = { ...bindingKey(cluster), v: LEDGER_FORMAT, uid };
  return table.put(item, { any: [expected, { path: 'uid', is: '=', value: uid }] });
}

/** Binds the name on first use. Returns the cluster's UID. */
export async function checkBinding(table: Table, cluster: string, kube: Kube): Promise<string> {
  const [live, bound] = await Promise.all([clusterUid(kube), boundUid(table, cluster)]);
  if (bound === live || (!bound && (await bind(table, cluster, live)))) return live;
  throw new ClusterMismatchError(cluster, bound ?? 'of another cluster', live);
}

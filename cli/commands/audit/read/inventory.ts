import { loadQuotaCommands } from '../../../../functions/quota/api.ts';
import { SECOND } from '../../../../lib/clock.ts';
import { mapConcurrently } from '../../../../lib/concurrently.ts';
import { errorMessage, InputError } from '../../../../lib/errors.ts';
import type { Kube } from '../../../../lib/kube/client.ts';
import { readAttributesClassVersion } from '../../../../lib/kube/discovery.ts';
import { isRefusal, NoAnswerError } from '../../../../lib/kube/errors.ts';
import type { KubeObject } from '../../../../lib/kube/objects.ts';
import { nodeInfoOf } from '../../../../lib/kube/placement.ts';
import {
  attributesClasses,
  claims,
  events,
  namespaces,
  nodes,
  persistentVolumes,
  pods,
  type Resource,
  resource,
  snapshotContents,
  snapshots,
  storageClasses,
  volumeAttachments,
} from '../../../../lib/kube/resources.ts';
import { sourcesFor } from '../checks/index.ts';
import { type Inventory, type LabelKeys, pathOf, type Sources, type Summary } from '../inventory.ts';
import type { CheckName } from '../report.ts';
import { readCustomUsers } from './custom-users.ts';
import type { Site } from './site.ts';
import { summarizeContent, summarizeSnapshot } from './snapshots.ts';
import {
  summarize,
  summarizeAttachment,
  summarizeAttributesClass,
  summarizeClaim,
  summarizeClass,
  summarizePv,
} from './summarize.ts';
import { listUnscheduledPods, summarizePod, summarizeWorkload, type Workload } from './summarize-users.ts';

const WORKLOADS = [
  resource<Workload>('apps/v1', 'Deployment', 'deployments'),
  resource<Workload>('apps/v1', 'ReplicaSet', 'replicasets'),
  resource<Workload>('apps/v1', 'StatefulSet', 'statefulsets'),
  resource<Workload>('apps/v1', 'DaemonSet', 'daemonsets'),
  resource<Workload>('batch/v1', 'CronJob', 'cronjobs'),
  resource<Workload>('batch/v1', 'Job', 'jobs'),
  resource<Workload>('v1', 'ReplicationController', 'replicationcontrollers'),
];

const PROGRESS_EVERY = 5 * SECOND;

export interface InventoryRequest {
  kube: Kube;
  site: Site;
  /** Absent: all of them. */
  namespace?: string;
  /** The labels to keep of each object. Absent: none. */
  labelKeys?: LabelKeys;
  /** The checks to read for. Absent: all of them. */
  checks?: readonly CheckName[];
  progress(source: string): void;
}

const byPath = <T extends Summary>(all: readonly T[]): Map<string, T> =>
  new Map(all.map((each) => [pathOf(each), each]));

async function readWorkloads(kube: Kube, namespace: string | undefined): Promise<Sources['workloads']> {
  const lists = await mapConcurrently(WORKLOADS, 2, (kind) =>
    kube.listAs(kind, { namespace }, (workload) => summarizeWorkload(kind.kind, workload)),
  );
  return lists.flat();
}

/** A namespace's admin may not list namespaces, but may get their own, which has its marks. */
async function readNamespaces(kube: Kube, name: string | undefined, keys: LabelKeys): Promise<Sources['namespaces']> {
  try {
    return byPath(await kube.listAs(namespaces, { metadataOnly: true }, (each) => summarize(each, keys)));
  } catch (error) {
    if (!name || !isRefusal(error)) throw error;
    const own = await kube.get(namespaces, { name });
    return byPath(own ? [summarize(own, keys)] : []);
  }
}

async function readWarnings(kube: Kube, namespace: string | undefined): Promise<Sources['warnings']> {
  const fieldSelector = `type=Warning,involvedObject.kind=${claims.kind}`;
  const all = await kube.listAs(events, { namespace, fieldSelector }, (event) => ({
    uid: event.involvedObject.uid ?? '',
    message: event.message ?? '',
    time: event.lastTimestamp ?? event.eventTime ?? '',
  }));
  return new Map(all.toSorted((a, b) => a.time.localeCompare(b.time)).map(({ uid, message }) => [uid, message]));
}

/**
 * Reads every source once, a page at a time. EC2 comes first, then the ledger, claims, PVs and pods: the order in which
 * they come to know a new volume. So a volume that is made meanwhile is never seen without its owner.
 */
export async function readInventory(request: InventoryRequest): Promise<Inventory> {
  const { kube, site, namespace, labelKeys = [], progress } = request;
  const wanted = sourcesFor(request.checks);
  const inventory: Inventory = { unread: {}, onlyNamespace: namespace };
  const read = async <Name extends keyof Sources>(name: Name, reader: () => Promise<Sources[Name]>): Promise<void> => {
    if (!wanted.has(name)) return;
    progress(name);
    const ticking = setInterval(() => progress(name), PROGRESS_EVERY);
    try {
      Object.assign(inventory, { [name]: await reader() });
    } catch (error) {
      if (error instanceof NoAnswerError) throw error;
      inventory.unread[name] = errorMessage(error);
    } finally {
      clearInterval(ticking);
    }
  };
  const listByPath = async <T extends KubeObject, S extends Summary>(
    kind: Resource<T>,
    summarizer: (object: T, keys: LabelKeys) => S,
    within?: string,
  ): Promise<Map<string, S>> =>
    byPath(await kube.listAs(kind, { namespace: within }, (object) => summarizer(object, labelKeys)));

  await read('ebs', () => site.readEbs(labelKeys));
  await read('ledger', () => site.readLedger());
  await read('claims', () => listByPath(claims, summarizeClaim, namespace));
  if (!namespace && inventory.unread.claims?.includes('forbidden'))
    inventory.unread.claims += '. To audit one namespace, give -n';
  await read('pvs', () => listByPath(persistentVolumes, summarizePv));
  if (!inventory.claims && !inventory.pvs) throw new InputError(`cannot read the cluster: ${inventory.unread.claims}`);

  await read('pods', () => kube.listAs(pods, { namespace }, summarizePod));
  await read('workloads', () => readWorkloads(kube, namespace));
  await read('classes', () => listByPath(storageClasses, summarizeClass));
  await read('attributesClasses', async () => {
    if (!(await readAttributesClassVersion(kube)))
      throw new Error('the cluster does not serve VolumeAttributesClasses');
    return listByPath(attributesClasses, summarizeAttributesClass);
  });
  await read('attachments', () => kube.listAs(volumeAttachments, {}, summarizeAttachment));
  await read('warnings', () => readWarnings(kube, namespace));
  await read('namespaces', () => readNamespaces(kube, namespace, labelKeys));
  if (namespace && inventory.namespaces?.has(namespace) === false)
    throw new InputError(`there is no namespace ${namespace}`);
  await read('customUsers', () => readCustomUsers(kube, inventory));
  await read('ebsSnapshots', () =>
    inventory.ebs ? site.readEbsSnapshots(labelKeys) : Promise.reject(new Error(inventory.unread.ebs)),
  );
  await read('snapshotContents', () => listByPath(snapshotContents, summarizeContent));
  await read('snapshots', () => listByPath(snapshots, summarizeSnapshot, namespace));
  await read('unscheduledPods', () => listUnscheduledPods(kube, namespace, labelKeys));
  // Nodes are large, so they are read only if a pod waits for one.
  await read('nodes', async () => (inventory.unscheduledPods?.length ? kube.listAs(nodes, {}, nodeInfoOf) : []));
  await read('quotas', async () => (await loadQuotaCommands()).countQuotas(kube, namespace));
  return inventory;
}

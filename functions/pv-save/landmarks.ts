import { ZONE_KEYS, zoneOf } from '../../lib/backends/ebs/zones.ts';
import type { LocationHints } from '../../lib/backends/inspector.ts';
import type { Kube } from '../../lib/kube/client.ts';
import type { KubeObject, PersistentVolume } from '../../lib/kube/objects.ts';
import { nodes } from '../../lib/kube/resources.ts';

type Node = KubeObject & { spec?: { providerID?: string } };

/** Several are tried, since some may have been terminated. */
const MOST_INSTANCES = 20;

/** EC2 may hide the volumes of an instance that EKS Auto Mode manages. */
function instanceOf({ metadata, spec }: Node): string | undefined {
  if (metadata.labels?.['eks.amazonaws.com/compute-type'] === 'auto') return undefined;
  return /^aws:.*\/(i-[0-9a-f]+)$/.exec(spec?.providerID ?? '')?.[1];
}

function zonesOf({ nodeAffinity, awsElasticBlockStore }: PersistentVolume['spec']): string[] {
  const required = (nodeAffinity?.required?.nodeSelectorTerms ?? [])
    .flatMap(({ matchExpressions = [] }) => matchExpressions)
    .flatMap(({ key, operator, values = [] }) => (operator === 'In' && ZONE_KEYS.includes(key) ? values : []));
  const inHandle = /^aws:\/\/([^/]+)\//.exec(awsElasticBlockStore?.volumeID ?? '')?.[1];
  return inHandle ? [inHandle] : required;
}

/**
 * Reads what shows the cluster's region and account, from one page of Nodes. The zones are those of `pv` if it names any,
 * and otherwise the Nodes'.
 */
export async function readLocationHints(kube: Kube, pv?: Pick<PersistentVolume, 'spec'>): Promise<LocationHints> {
  const some: Node[] = (await kube.pages(nodes).next()).value?.items ?? [];
  const own = pv ? zonesOf(pv.spec) : [];
  return {
    zones: own.length > 0 ? own : [...new Set(some.flatMap(({ metadata }) => zoneOf(metadata.labels ?? {}) ?? []))],
    instances: some.flatMap((node) => instanceOf(node) ?? []).slice(0, MOST_INSTANCES),
  };
}

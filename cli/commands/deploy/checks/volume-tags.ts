import { reachedLocations } from '../../../../deploy/stack/functions.ts';
import { volumeTagOutput } from '../../../../deploy/stack/volume-tags.ts';
import { otherClusterOf, reachTag, tagCommands } from '../../../../lib/backends/ebs/reach.ts';
import type { Tags } from '../../../../lib/backends/ebs/tags.ts';
import { EBS_DRIVER } from '../../../../lib/config/driver.ts';
import type { ClusterSettings } from '../../../../lib/config/schema.ts';
import { type CheckResult, fault, warning } from '../../../../lib/health/check.ts';
import { listNames } from '../../../../lib/list-names.ts';
import type { FoundStack } from '../aws-stack.ts';
import type { Plan } from '../plan.ts';

/** A cluster whose EBS volumes the functions serve. */
export interface NativeCluster {
  name: string;
  settings: ClusterSettings;
  region: string;
  clusterId: string;
}

/** The tags of volumes or snapshots, by their ids. */
export type TagsById = ReadonlyMap<string, Tags>;

export const nativeClusters = ({ config, region: stackRegion }: Plan): NativeCluster[] =>
  [...config.clusters].flatMap(([name, settings]) =>
    reachedLocations(settings).map(({ region = stackRegion, clusterId }) => ({
      name,
      settings,
      region,
      clusterId,
    })),
  );

export const judgeClusterIds = (plan: Plan): CheckResult[] =>
  nativeClusters(plan)
    .filter(({ clusterId }) => !clusterId)
    .map(({ name, region }) =>
      warning(
        `"${name}" has an empty clusterId, so the roles may delete, modify and clone every cluster's EBS volumes in ${region}`,
        "Set the driver's --k8s-tag-cluster-id and clusterId to a name that is unique in the account",
      ),
    );

/** `stowage adopt` checks a cluster whose sidecars have served it so far. */
export const mayServeAtOnce = ({ settings }: NativeCluster, stack: FoundStack | undefined): boolean =>
  Boolean(stack?.holdsLedger) || !settings.drivers.get(EBS_DRIVER)?.sidecars;

/** Whether the deployed roles go by other tags than the new ones would, and so may lose volumes that they serve. */
export function changesReach({ name: cluster, settings }: NativeCluster, stack: FoundStack | undefined): boolean {
  const { name, value } = volumeTagOutput(cluster, settings);
  const deployed = stack?.Outputs?.find(({ OutputKey }) => OutputKey === name)?.OutputValue;
  return Boolean(stack?.holdsLedger) && deployed !== value;
}

const LOSSES = {
  volume: 'delete, expand, modify or clone',
  snapshot: 'restore',
};

/**
 * `outOfReach` are the cluster's own. One that another cluster's tag claims never stops a deploy, and is in no command:
 * to tag it would take it from that cluster.
 */
export function judgeReach(
  { name, region, clusterId }: NativeCluster,
  kind: keyof typeof LOSSES,
  outOfReach: TagsById,
  { refuses }: { refuses: boolean },
): CheckResult[] {
  const [key, value] = reachTag(clusterId);
  const claimed = [...outOfReach].flatMap(([id, tags]) => {
    const other = otherClusterOf(tags, clusterId);
    return other ? `${id} (${other})` : [];
  });
  const untagged = [...outOfReach].flatMap(([id, tags]) => (otherClusterOf(tags, clusterId) ? [] : id));
  const loss = (ids: string[]): string =>
    `the roles could not ${LOSSES[kind]} ${ids.length} ${kind}${ids.length === 1 ? '' : 's'} of "${name}"`;
  const results: CheckResult[] = [];
  if (untagged.length > 0) {
    const commands = tagCommands(untagged.toSorted(), clusterId, region).map((command) => `  ${command}`);
    const fix = ['Run:', ...commands, "Use credentials for the cluster's account"].join('\n  ');
    results.push((refuses ? fault : warning)(`${loss(untagged)}, for lack of the tag ${key}=${value}`, fix));
  }
  if (claimed.length > 0) {
    const detail = `${loss(claimed)}, whose tag ${key} names another cluster: ${listNames(claimed)}`;
    results.push(warning(detail, `Unless that cluster still uses them, set the tag to ${value}`));
  }
  return results;
}

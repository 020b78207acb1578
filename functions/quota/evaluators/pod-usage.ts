import { SECOND } from '../../../lib/clock.ts';
import type { Pod } from '../../../lib/kube/objects.ts';
import { UNIT } from '../../../lib/kube/quantity.ts';
import { isExtendedResource } from '../names.ts';
import { add, amountOf, EMPTY, max, parseList, type ResourceList } from '../resource-list.ts';

type Container = Pod['spec']['containers'][number];
type Side = 'requests' | 'limits';

const COMPUTE = ['cpu', 'memory', 'ephemeral-storage'];
const isHugePages = (name: string): boolean => name.startsWith('hugepages-');
const isSidecar = (container: Container): boolean => container.restartPolicy === 'Always';

function podLevel({ spec }: Pod, side: Side): [string, bigint][] {
  return [...parseList(spec.resources?.[side])].filter(
    ([name]) => name === 'cpu' || name === 'memory' || isHugePages(name),
  );
}

/** During a resize a container costs the most that it has or may get. An infeasible resize will never be granted. */
function runningCost({ status }: Pod, container: Container, side: Side): ResourceList {
  const wanted = parseList(container.resources?.[side]);
  const statuses = [...(status?.containerStatuses ?? []), ...(status?.initContainerStatuses ?? [])];
  const actual = statuses.find(({ name }) => name === container.name);
  if (!actual?.resources) return wanted;
  const infeasible = status?.conditions?.find(({ type }) => type === 'PodResizePending')?.reason === 'Infeasible';
  return max([
    infeasible ? EMPTY : wanted,
    parseList(actual.resources[side]),
    side === 'requests' ? parseList(actual.allocatedResources) : EMPTY,
  ]);
}

function total(pod: Pod, side: Side): ResourceList {
  let sidecars = EMPTY;
  let startUp = EMPTY;
  for (const container of pod.spec.initContainers ?? []) {
    if (isSidecar(container)) sidecars = add([sidecars, runningCost(pod, container, side)]);
    else startUp = max([startUp, add([sidecars, parseList(container.resources?.[side])])]);
  }
  const running = add([sidecars, ...pod.spec.containers.map((container) => runningCost(pod, container, side))]);
  const own = new Map([...max([running, startUp]), ...podLevel(pod, side)]);
  const overhead = [...parseList(pod.spec.overhead)].filter(([name]) => side === 'requests' || amountOf(own, name) > 0);
  return add([own, new Map(overhead)]);
}

function hasEnded({ metadata, status }: Pod, now: number): boolean {
  if (status?.phase === 'Succeeded' || status?.phase === 'Failed') return true;
  const { deletionTimestamp, deletionGracePeriodSeconds: grace } = metadata;
  return deletionTimestamp !== undefined && grace !== undefined && now > Date.parse(deletionTimestamp) + grace * SECOND;
}

/** What a pod costs besides `count/pods`. */
export function podUsage(pod: Pod, now: number): ResourceList {
  if (hasEnded(pod, now)) return EMPTY;
  const usage = new Map([['pods', UNIT]]);
  for (const [name, amount] of total(pod, 'requests')) {
    if (COMPUTE.includes(name) || isHugePages(name)) usage.set(name, amount).set(`requests.${name}`, amount);
    else if (isExtendedResource(name)) usage.set(`requests.${name}`, amount);
  }
  for (const [name, amount] of total(pod, 'limits')) {
    if (COMPUTE.includes(name)) usage.set(`limits.${name}`, amount);
  }
  return usage;
}

/** Limiting CPU or memory obliges every container to state it. Returns what is missing, in Kubernetes' words. */
export function unstatedResources(pod: Pod, limited: Iterable<string>): string | undefined {
  if (podLevel(pod, 'requests').length + podLevel(pod, 'limits').length > 0) return undefined;
  const containers = [...pod.spec.containers, ...(pod.spec.initContainers ?? [])];
  const missing = [...limited].toSorted().flatMap((name) => {
    const [, side = 'requests', resource] = /^(?:(requests|limits)\.)?(cpu|memory)$/.exec(name) ?? [];
    if (!resource) return [];
    const unstated = containers.filter(({ resources }) => resources?.[side as Side]?.[resource] === undefined);
    return unstated.length > 0 ? [`${name} for: ${unstated.map((container) => container.name).toSorted()}`] : [];
  });
  return missing.length > 0 ? `must specify ${missing.join('; ')}` : undefined;
}

import * as z from 'zod';
import type { Kube } from '../kube/client.ts';
import type { Pod } from '../kube/objects.ts';
import { pods } from '../kube/resources.ts';

export const containerRunSchema = z.object({
  pod: z.string(),
  uid: z.string(),
  container: z.string(),
  restarts: z.number(),
});

/** One run of a sidecar's container. A leader that loses its Lease exits, so its run ends. */
export type ContainerRun = z.infer<typeof containerRunSchema>;

/** Returns the container's present run, if the kubelet reports one that had begun by `time`. */
export function runOf({ metadata, status }: Pod, container: string, time = Infinity): ContainerRun | undefined {
  const found = status?.containerStatuses?.find(({ name }) => name === container);
  const running = found?.state?.running;
  if (!found || !running || Date.parse(running.startedAt ?? '') > time) return undefined;
  return { pod: metadata.name, uid: metadata.uid, container, restarts: found.restartCount };
}

/**
 * Whether the last leader, which is one of `runs`, is known to be still there. A paused process goes on with its work
 * when it resumes, however long ago it lost its Lease. Standbys do not exit, so any run that has ended was the
 * leader's.
 */
export async function leaderStillRuns(kube: Kube, namespace: string, runs: ContainerRun[] = []): Promise<boolean> {
  const goOn = runs.map(async ({ pod: name, uid, container, restarts }) => {
    const pod = await kube.get(pods, { namespace, name, uid });
    return pod !== undefined && runOf(pod, container)?.restarts === restarts;
  });
  return runs.length > 0 && (await Promise.all(goOn)).every(Boolean);
}

export const describeRuns = (namespace: string, runs: ContainerRun[]): string =>
  runs.map(({ pod, container }) => `the container ${container} of the pod ${namespace}/${pod}`).join(' or ');

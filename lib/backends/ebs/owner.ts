import { hash } from 'node:crypto';
import type { Volume } from '@aws-sdk/client-ec2';
import type { CreateRequest } from '../backend.ts';
import { clusterTag, tagsOf } from './tags.ts';

/** The cluster for which the backend makes volumes, as their tags name it. */
export interface Owner {
  /** Empty if volumes get no cluster tags, as from a driver without `--k8s-tag-cluster-id`. */
  clusterId: string;
  extraTags: Record<string, string>;
  /** The id that volumes got under the driver name `ebs.stowage.dev`, if the settings gave none. */
  formerClusterId?: string;
  /** No sidecar can take over, so the driver never repeats one of these requests. */
  alone?: boolean;
}

/** The EBS CSI driver's token, since the driver may repeat a create. Stored requests are replayed with it, so it must not change. */
export function clientTokenFor({ name, generation = 0 }: CreateRequest): string {
  return hash('sha256', generation === 0 ? name : `${name}-${generation + 1}`, 'hex');
}

/** Whether a volume with a request's name is that request's. The driver may have made it without a cluster tag. */
export function owns({ clusterId, formerClusterId }: Owner, { findOnlyFrom }: CreateRequest, volume: Volume): boolean {
  const clusters = [...tagsOf(volume).keys()].filter((key) => key.startsWith(clusterTag('')));
  const ids = findOnlyFrom && formerClusterId ? [clusterId, formerClusterId] : [clusterId];
  return !clusterId || clusters.length === 0 || ids.some((id) => clusters.includes(clusterTag(id)));
}

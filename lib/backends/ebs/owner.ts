import { hash } from 'node:crypto';
import type { Volume } from '@aws-sdk/client-ec2';
import type { CreateRequest } from '../backend.ts';
import { clusterTag, tagsOf } from './tags.ts';

/** For whom a backend makes volumes. */
export interface Owner {
  /** Empty if volumes get no cluster tags, as from a driver without `--k8s-tag-cluster-id`. */
  clusterId: string;
  extraTags: Record<string, string>;
  /** It serves `ebs.csi.aws.com`. That driver may repeat a create, so its requests and these must be the same. */
  asDriver?: boolean;
  /** No sidecar can take over, so the driver never repeats one of these requests. */
  alone?: boolean;
}

/** Stored requests are replayed with these tokens, so neither form may ever change. */
export function clientTokenFor({ name, generation = 0 }: CreateRequest, { clusterId, asDriver }: Owner): string {
  if (!asDriver) return hash('sha256', JSON.stringify([clusterId, name, generation]), 'hex');
  return hash('sha256', generation === 0 ? name : `${name}-${generation + 1}`, 'hex');
}

/** Whether a volume with a request's name is that request's. The driver may have made it without a cluster tag. */
export function owns({ clusterId, asDriver }: Owner, volume: Volume): boolean {
  const clusters = [...tagsOf(volume).keys()].filter((key) => key.startsWith(clusterTag('')));
  return clusters.includes(clusterTag(clusterId)) || Boolean(asDriver && (!clusterId || clusters.length === 0));
}

import type { CreateCall, Parameters } from './backend.ts';

/** What a cluster's objects say about where its volumes are. */
export interface LocationHints {
  zones: string[];
  /** The ids of some of its Nodes' EC2 instances. */
  instances: string[];
}

/** The volumes or snapshots on which the roles may not act. */
export interface OutOfReach {
  region: string;
  /** They lack the tag that the roles go by. */
  untagged: string[];
  /** Their tag names another cluster. */
  foreign: string[];
}

/** What a backend's own credentials see of a cluster's volumes. */
export interface VolumeAccess extends OutOfReach {
  /** `unknown`: the cluster has neither a volume nor an instance that could show it. */
  location: 'right' | 'unknown' | { problem: string };
  missing: string[];
}

/** How `stowage adopt` proves that Stowage's own IAM role can reach the cluster's volumes. Only a native backend has one. */
export interface Inspector {
  /** It only reads. */
  findVolumes(handles: string[], locationHints: LocationHints, deadline: number): Promise<VolumeAccess>;
  /** It only reads. A snapshot that is gone is left out. */
  findSnapshots(handles: string[], deadline: number): Promise<OutOfReach>;
  /** Makes the smallest volume with these parameters, and returns its handle once it is ready. It fails as `create` does. */
  createTrial(name: string, parameters: Parameters, call: CreateCall): Promise<string>;
  /** Deletes the volume `handle`, or without one all that have the name. */
  deleteTrial(name: string, handle: string | undefined, deadline: number): Promise<void>;
}

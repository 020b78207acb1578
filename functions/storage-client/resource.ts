import type { KubeObject } from '../../lib/kube/objects.ts';
import { resource } from '../../lib/kube/resources.ts';
import type { StorageClientSpec } from './crd.ts';

export const FINALIZER = 'stowage.dev/storage-client';
export const RESYNC = 'stowage.dev/resync';
export const SKIP_OFFBOARDING = 'stowage.dev/skip-offboarding';

export interface ObjectRef {
  kind: string;
  namespace?: string;
  name: string;
}

export interface Cause {
  reason: string;
  message: string;
}

export type ObjectStatus = ObjectRef & Cause;

export interface Condition extends Cause {
  type: 'Ready' | 'Connected' | 'Synced' | 'DeletionBlocked';
  status: 'True' | 'False' | 'Unknown';
  lastTransitionTime: string;
  observedGeneration?: number;
}

export interface ClientStatus {
  phase?: 'Initializing' | 'Connected' | 'Disconnected' | 'Offboarding';
  id?: string;
  inMaintenanceMode?: boolean;
  conditions?: Condition[];
  applied?: ObjectRef[];
  skipped?: ObjectStatus[];
  retained?: ObjectStatus[];
  guardedClasses?: string[];
  adoptedNamespaces?: string[];
  blockedBy?: string[];
}

export interface StorageClient extends KubeObject {
  spec: StorageClientSpec;
  status?: ClientStatus;
}

export const storageClients = resource<StorageClient>('stowage.dev/v1alpha1', 'StorageClient', 'storageclients', {
  optional: true,
});

/**
 * All that a user can change to ask for a sync at once.
 * The ticket is in the spec and its annotations: neither is copied.
 */
export function desiredStateOf({ metadata }: StorageClient): {
  generation?: number;
  terminating: boolean;
  asks: string[];
} {
  return {
    generation: metadata.generation,
    terminating: Boolean(metadata.deletionTimestamp),
    asks: [RESYNC, SKIP_OFFBOARDING].map((key) => metadata.annotations?.[key] ?? ''),
  };
}

/** A failure whose reason and message are fit for a condition. */
export class Fault extends Error implements Cause {
  override name = 'Fault';
  readonly reason: string;

  constructor(reason: string, message: string) {
    super(message);
    this.reason = reason;
  }
}

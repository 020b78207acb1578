import * as z from 'zod';
import type { EntryDescription } from '../../lib/commands/hooks.ts';
import type { KubeObject } from '../../lib/kube/objects.ts';
import { resource } from '../../lib/kube/resources.ts';
import type { Entry } from '../../lib/ledger/entry.ts';
import type { StorageClientSpec } from './crd.ts';

export const FINALIZER = 'stowage.dev/storage-client';
export const RESYNC = 'stowage.dev/resync';
export const SKIP_OFFBOARDING = 'stowage.dev/skip-offboarding';

export interface ObjectRef {
  kind: string;
  namespace?: string;
  name: string;
}

/** Why something failed or was skipped, as a condition or an Event states it. */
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

/** The fields whose change starts a sync. The spec and other annotations are left out: they may have the ticket. */
export function syncTriggersOf({ metadata }: StorageClient): {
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

/** An error whose reason and message can go into a condition as they are: they contain no secret. */
export class ConditionError extends Error implements Cause {
  override name = 'ConditionError';
  readonly reason: string;

  constructor(reason: string, message: string) {
    super(message);
    this.reason = reason;
  }
}

/** The ledger entry's state, from sending the ticket until the consumer's id is in the status. */
export const onboarding = z.object({
  /** Absent while the provider's answer is unknown. */
  id: z.string().optional(),
});

export type Onboarding = z.infer<typeof onboarding>;

export function describeEntry({ state }: Entry<Onboarding>): EntryDescription {
  if (!state) return { state: 'retrying', detail: 'Its sync with the provider has not finished' };
  return {
    state: 'onboarding',
    detail: 'Its ticket was sent, and its status has no id yet',
    risk: `the provider may have a consumer${state.id ? ` with the id ${state.id}` : ''} that nothing will offboard`,
  };
}

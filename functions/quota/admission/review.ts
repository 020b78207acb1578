import { requestedProvisioner } from '../../../lib/kube/claims.ts';
import type { Claim, KubeObject } from '../../../lib/kube/objects.ts';
import { type EventSink, recorderFor } from '../../../lib/kube/recorder.ts';
import { claims } from '../../../lib/kube/resources.ts';
import type { AdmissionRequest, AdmissionResponse } from '../../../lib/runtime/webhook.ts';
import { CLAIMS, type ResourceName, shortName } from '../names.ts';
import type { CountedObject } from '../store/reservations.ts';

/** One request, and what has come of it so far. */
export interface Review {
  readonly request: AdmissionRequest;
  response?: AdmissionResponse;
  /** The denial to give if time runs out before a recount has confirmed it. */
  onTimeout?: AdmissionResponse;
  /** Why the request could not be checked. */
  failure?: string;
}

export function resourceNameOf({ resource: { resource, group } }: AdmissionRequest): ResourceName {
  return group ? `${resource}.${group}` : resource;
}

export function countedObjectOf(request: AdmissionRequest): CountedObject {
  const { name } = (request.object as KubeObject).metadata;
  return { resource: resourceNameOf(request), namespace: request.namespace ?? '', name: shortName(name) };
}

/** Names the update of a Pending claim, if it is one of the two that Kubernetes' PV controller makes. */
function pvControllerStep(claim: Claim, old: Claim): string | undefined {
  const { storageClassName } = claim.spec;
  if (storageClassName && old.spec.storageClassName === undefined) return `given StorageClass "${storageClassName}"`;
  const provisioner = requestedProvisioner(claim);
  return provisioner && !requestedProvisioner(old) ? `handed to ${provisioner}` : undefined;
}

/**
 * Kubernetes' PV controller gives a claim without a class the default one, and then names its provisioner. If such an
 * update is denied it only logs the reason and tries again, so the claim's user learns of it from this Event.
 */
export async function recordUnseenDenial(sink: EventSink, { request, response }: Review): Promise<void> {
  if (response?.status?.code !== 403 || request.dryRun || resourceNameOf(request) !== CLAIMS) return;
  const [claim, old] = [request.object as Claim, request.oldObject as Claim | undefined];
  const step = old && pvControllerStep(claim, old);
  if (!step) return;
  const message = `The claim cannot be ${step} yet: ${response.status.message}`;
  await recorderFor(sink, claims, claim.metadata).warning('ProvisioningFailed', message, { single: true });
}

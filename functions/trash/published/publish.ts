import { isDeepStrictEqual } from 'node:util';
import { trashedBy } from '../../../lib/hold/names.ts';
import type { Kube, ObjectName } from '../../../lib/kube/client.ts';
import { isAlreadyExists, isConflict, isNamespaceTerminating, isNotFound } from '../../../lib/kube/errors.ts';
import { isTerminating } from '../../../lib/kube/objects.ts';
import { namespaces } from '../../../lib/kube/resources.ts';
import { done, type Result, requeueAfter } from '../../../lib/runtime/result.ts';
import type { TaskScope } from '../../../lib/runtime/scope.ts';
import { heldVolumeOf, readHoldObjects } from '../hold/observe.ts';
import { statusFor, type TrashedVolume, trashedVolumes } from './trashed-volume.ts';

type Status = TrashedVolume['status'];

/** A terminating namespace is shown nothing. Nor is a later one of the same name, which may be another tenant's. */
async function readWanted(kube: Kube, { namespace = '', name }: ObjectName): Promise<Status | undefined> {
  const { placeholder, pv } = await readHoldObjects(kube, name);
  const listed = placeholder && heldVolumeOf(placeholder, pv);
  if (listed?.hold.reason !== 'trash' || trashedBy(listed.pv) === undefined) return undefined;
  const origin = await kube.getShared(namespaces, { name: namespace });
  const isOrigin = origin && !isTerminating(origin) && origin.metadata.uid === listed.hold.namespaceUid;
  // Drops undefined fields, so that the status compares equal to what the API server returns.
  return isOrigin ? JSON.parse(JSON.stringify(statusFor(listed))) : undefined;
}

/**
 * Creates, updates or deletes the TrashedVolume of one PV in one namespace. If a stalled worker writes an outdated one,
 * the bridge sees that write and enqueues it again.
 */
export async function publish(kube: Kube, key: ObjectName): Promise<void> {
  const metadata = { namespace: key.namespace, name: key.name };
  const present = await kube.get(trashedVolumes, metadata);
  const status = await readWanted(kube, metadata);
  if (isDeepStrictEqual(present?.status, status)) return;
  if (present && status && isDeepStrictEqual(present.status.claim, status.claim)) {
    await kube.patch(trashedVolumes, present, { status: { expiresAt: null, ...status } });
    return;
  }
  if (present) await kube.delete(trashedVolumes, present);
  if (status) await kube.create(trashedVolumes, { metadata, status });
}

/** Publishing has its own request, so that a failure here never delays a deletion, a restore or an expiry. */
export async function reconcilePublished({ kube, request }: TaskScope): Promise<Result> {
  try {
    await publish(kube, request);
  } catch (error) {
    if (isConflict(error) || isAlreadyExists(error)) return requeueAfter(0, 'another worker wrote it');
    // The namespace is being deleted, or the CRD is not installed, which doctor reports.
    if (!isNotFound(error) && !isNamespaceTerminating(error)) throw error;
  }
  return done;
}

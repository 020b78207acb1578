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

/** A later namespace of the same name may be another tenant's, so it is shown nothing. Nor is one that is being deleted. */
async function readWanted(kube: Kube, { namespace = '', name }: ObjectName): Promise<Status | undefined> {
  const { placeholder, pv } = await readHoldObjects(kube, name);
  const listed = placeholder && heldVolumeOf(placeholder, pv);
  if (listed?.hold.reason !== 'trash' || trashedBy(listed.pv) === undefined) return undefined;
  const home = await kube.getShared(namespaces, { name: namespace });
  const isHome = home && !isTerminating(home) && home.metadata.uid === listed.hold.namespaceUid;
  // As the API server gives it back: without the fields that are undefined.
  return isHome ? JSON.parse(JSON.stringify(statusFor(listed))) : undefined;
}

/**
 * Makes, updates or removes the TrashedVolume of one PV in one namespace. A worker that stalls may write one that is out
 * of date. That write has the bridge ask again.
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

/** This has a request of its own, so no failure here holds up a deletion, a restore or an expiry. */
export async function reconcilePublished({ kube, request }: TaskScope): Promise<Result> {
  try {
    await publish(kube, request);
  } catch (error) {
    if (isConflict(error) || isAlreadyExists(error)) return requeueAfter(0, 'another worker wrote it');
    // The namespace is going, or the CRD is not installed, which doctor reports.
    if (!isNotFound(error) && !isNamespaceTerminating(error)) throw error;
  }
  return done;
}

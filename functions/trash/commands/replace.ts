import { TRASH_FINALIZER } from '../../../lib/api/trash.ts';
import { MINUTE } from '../../../lib/clock.ts';
import { isEnabled } from '../../../lib/config/schema.ts';
import { errorMessage, InputError } from '../../../lib/errors.ts';
import type { Hold } from '../../../lib/hold/placeholder.ts';
import { claimsNamedBy } from '../../../lib/kube/claims.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import { ignoreNotFound, isConflict } from '../../../lib/kube/errors.ts';
import { hasFinalizer } from '../../../lib/kube/finalizers.ts';
import { type Claim, isTerminating, type Pod } from '../../../lib/kube/objects.ts';
import { claims, persistentVolumes, pods, resourcePath } from '../../../lib/kube/resources.ts';
import { listNames } from '../../../lib/list-names.ts';
import { viewName } from '../../../lib/runtime/view.ts';
import { cover, readTerms } from '../cover.ts';
import type { Tender } from '../held.ts';
import { KEEP_DELETED, keepTimeText, WHEN_UNREADABLE } from '../keep-time.ts';
import { isForTrash } from '../names.ts';
import { POLL } from './with-hold.ts';

/** A pod gets 30 s to stop by default, and a database often asks for more. */
const POD_PATIENCE = 3 * MINUTE;

async function readUsers(kube: Kube, { metadata: { namespace, name } }: Claim): Promise<readonly Pod[]> {
  const users = await kube.listAs(pods, { namespace }, (pod) =>
    pod.spec.nodeName && claimsNamedBy(pod).some((each) => each.name === name) && !isTerminating(pod) ? pod : undefined,
  );
  const bare = users.filter(({ metadata }) => !metadata.ownerReferences?.some(({ controller }) => controller));
  if (bare.length === 0) return users;
  const names = listNames(bare.map(({ metadata }) => metadata.name));
  throw new InputError(
    `the pod ${names} uses the claim ${namespace}/${name}, and no controller would make it again. Delete it first`,
  );
}

/** An eviction honours the pod's disruption budget. */
async function evict(kube: Kube, { metadata }: Pod, dryRun: boolean): Promise<void> {
  const { namespace, name, uid } = metadata;
  const deleteOptions = { preconditions: { uid }, dryRun: dryRun ? ['All'] : undefined };
  const body = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { namespace, name }, deleteOptions };
  await kube
    .request({ method: 'POST', path: `${resourcePath(pods, metadata)}/eviction`, body })
    .catch(ignoreNotFound)
    .catch((error: unknown) => {
      if (!isConflict(error))
        throw new InputError(
          `the pod ${viewName(metadata)} cannot be evicted: ${errorMessage(error)}. Scale its workload to zero first`,
        );
    });
}

/** Nothing can tell that the claim's volume is empty, so it is never deleted without the trash. */
async function ensureCovered(scope: Tender, claim: Claim, { keepMs = WHEN_UNREADABLE }: Hold): Promise<void> {
  const { kube, settings } = scope;
  const named = await kube.get(persistentVolumes, { name: claim.spec.volumeName ?? '' });
  const pv = named?.spec.claimRef?.uid === claim.metadata.uid ? named : undefined;
  if (isTerminating(claim) || (pv && !isForTrash(pv))) return;
  const terms = await readTerms(scope, claim, pv);
  const asking = { metadata: { annotations: { [KEEP_DELETED]: keepTimeText(keepMs) } } };
  const asked =
    terms.ms > 0 ? terms : await readTerms(scope, await kube.patch(claims, claim, asking, { dryRun: true }), pv);
  if (asked.ms === 0 || !isEnabled(settings, 'trash')) {
    throw new InputError(
      `the trash is switched off for the claim ${viewName(claim.metadata)}, so replacing it would delete its volume. Delete it yourself, or restore with --as NAME`,
    );
  }
  const current = terms.ms > 0 ? claim : await kube.patch(claims, claim, asking);
  if (!hasFinalizer(current, TRASH_FINALIZER)) await cover(scope, current, pv, asked);
}

/** Puts a claim in the trash, and resolves once its name is free. Returns the pods that had to stop for that. */
export async function putAside(scope: Tender, claim: Claim, hold: Hold): Promise<string[]> {
  const { kube, clock } = scope;
  const users = await readUsers(kube, claim);
  await Promise.all(users.map((pod) => evict(kube, pod, true)));
  await ensureCovered(scope, claim, hold);
  // No new pod can take a claim that is being deleted, so it goes before its pods.
  await kube.delete(claims, claim);
  await Promise.all(users.map((pod) => evict(kube, pod, false)));
  const { namespace, name } = claim.metadata;
  for (
    const deadline = clock.now() + POD_PATIENCE;
    await kube.get(claims, claim.metadata);
    await clock.sleep(POLL / 2)
  ) {
    if (clock.now() > deadline)
      throw new Error(
        `the claim ${namespace}/${name} is deleted, but has not gone. See stowage explain pvc/${name} -n ${namespace}, and run this again`,
      );
  }
  return users.map(({ metadata }) => metadata.name);
}

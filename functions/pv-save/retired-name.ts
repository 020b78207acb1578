import { PROVISIONED_BY } from '../../lib/backends/ownership.ts';
import { EBS_DRIVER, RETIRED_EBS } from '../../lib/config/driver.ts';
import { readReasonToKeep } from '../../lib/hold/twins.ts';
import { PROVISIONER_KEYS, storageClassOf } from '../../lib/kube/claims.ts';
import { ignoreNotFound } from '../../lib/kube/errors.ts';
import type { Claim, PersistentVolume } from '../../lib/kube/objects.ts';
import { claims, persistentVolumes } from '../../lib/kube/resources.ts';
import { type Result, requeueAfter } from '../../lib/runtime/result.ts';
import type { Scope } from '../../lib/runtime/scope.ts';
import { keepVolume } from './reclaim/hold.ts';

/**
 * Gives a PV of EBS's retired provisioner name to the EBS CSI driver. A sidecar may then delete its volume at once, so
 * one that must stay is held first. The write fails if the PV has changed since that was judged.
 */
export async function migrateVolume(scope: Scope, pv: PersistentVolume): Promise<Result> {
  if (pv.status?.phase === 'Released' && pv.spec.persistentVolumeReclaimPolicy === 'Delete') {
    const { keep } = await readReasonToKeep(scope, pv, scope.request.views);
    if (keep) return keepVolume(scope, pv, keep);
  }
  const annotations = { [PROVISIONED_BY]: EBS_DRIVER };
  await scope.kube.patch(persistentVolumes, pv, { metadata: { annotations } }).catch(ignoreNotFound);
  return requeueAfter(0, `it is now a PV of ${EBS_DRIVER}`);
}

/** Kubernetes gives a waiting claim the provisioner of its class, so only a user can migrate that one. */
export async function migrateClaim({ kube, recorder }: Scope, claim: Claim): Promise<void> {
  if (claim.spec.volumeName) {
    const annotations = Object.fromEntries(PROVISIONER_KEYS.map((key) => [key, EBS_DRIVER]));
    await kube.update(claims, claim, () => ({ metadata: { annotations } }));
    return;
  }
  const step = `Replace the StorageClass ${storageClassOf(claim)} by one of the same name whose provisioner is ${EBS_DRIVER}`;
  await recorder.warning('ProvisioningFailed', `The provisioner ${RETIRED_EBS} is retired. ${step}`);
}

import { claims, namespaces, persistentVolumes, pods, secrets } from '../../../lib/kube/resources.ts';
import { unique } from '../../support/scratch.ts';
import { claimManifest } from '../../support/storage.ts';
import { restored } from '../backup.ts';
import { handleOf, quotas } from './checks.ts';
import { PROVISIONER_SECRET } from './classes.ts';
import { podManifest } from './nodes.ts';
import { persistently } from './patience.ts';

/** These have no quota, so their claims can be made while Stowage is down. */
export const HOME = 'home';
export const COPIES = 'copies';

export const policy = (persistentVolumeReclaimPolicy: string) => ({ spec: { persistentVolumeReclaimPolicy } });

/** A bound claim with data on it: its volume is wanted until the caller says otherwise. */
export async function filledClaim(scene, storageClass = 'immediate') {
  const operator = persistently(scene, scene.operator);
  const claim = await operator.create(claims, claimManifest(storageClass, { metadata: { namespace: HOME } }));
  const pair = await operator.bound(claim);
  scene.wanted.set(handleOf(pair.pv), 'its claim is in use');
  return pair;
}

async function retain(scene, pv) {
  await persistently(scene, scene.operator).edit(persistentVolumes, pv, policy('Retain'));
  scene.wanted.set(handleOf(pv), 'its user set Retain');
  scene.count('flips to Retain');
}

/** Deletes a claim and its PV in either order, and perhaps does not wait for the PV's finalizers. */
async function removeBoth(scene, { claim, pv }) {
  const operator = persistently(scene, scene.operator);
  const deletions = [() => operator.delete(claims, claim), () => operator.delete(persistentVolumes, pv)];
  for (const deletion of scene.shuffled(deletions)) await deletion();
  await operator.gone(claims, claim);
  if (scene.random.chance(0.3)) await operator.stripFinalizers(persistentVolumes, pv);
  await operator.gone(persistentVolumes, pv);
}

/** Sets Retain. Then the volume is either kept for good, without its PV, or set to Delete again. */
export async function flipPolicy(scene) {
  const operator = persistently(scene, scene.operator);
  const { claim, pv } = await filledClaim(scene);
  await retain(scene, pv);
  if (scene.random.chance(0.5)) return removeBoth(scene, { claim, pv });

  const flipBack = async () => {
    scene.wanted.delete(handleOf(pv));
    await operator.edit(persistentVolumes, pv, policy('Delete'));
    scene.count('flips back to Delete');
  };
  for (const step of scene.shuffled([flipBack, () => operator.delete(claims, claim)])) {
    await scene.pause(10, 4000);
    await step();
  }
}

/** Writes a backup's two objects in either order, and gives them once they are bound. */
async function restore(scene, backup, namespace?: string) {
  const operator = persistently(scene, scene.operator);
  const staleUid = scene.random.chance(0.5);
  const { claim, pv } = restored(backup, { namespace, staleUid });
  const writes = [
    () => operator.create(claims, claim, 'restore'),
    () => operator.create(persistentVolumes, pv, 'restore'),
  ];
  for (const write of scene.shuffled(writes)) {
    await write();
    await scene.pause(100, 5000);
  }
  return operator.bound(claim);
}

/** The objects are lost and the volume is not. The backup is older than the loss, so its PV says Delete. */
export async function restoreInPlace(scene) {
  const backup = await filledClaim(scene);
  await retain(scene, backup.pv);
  await removeBoth(scene, backup);
  scene.wanted.set(handleOf(backup.pv), 'it is being restored');
  const { claim } = await restore(scene, backup);
  scene.count('restores in place');
  await scene.pause(100, 3000);
  scene.wanted.delete(handleOf(backup.pv));
  await persistently(scene, scene.operator).delete(claims, claim);
}

/** A restore into another namespace gives one volume two PVs. It is wanted until both claims have been deleted. */
export async function restoreBeside(scene) {
  const operator = persistently(scene, scene.operator);
  const original = await filledClaim(scene);
  scene.wanted.set(handleOf(original.pv), 'another claim has it too');
  const [first, last] = scene.shuffled([original, await restore(scene, original, COPIES)]);
  scene.count('restores beside the original');
  await operator.delete(claims, first.claim);
  await scene.pause(500, 8000);
  scene.wanted.delete(handleOf(original.pv));
  await operator.delete(claims, last.claim);
}

/** A namespace goes with its claims, its pods, perhaps a quota, and the Secret that its volumes were made with. */
export async function deleteNamespace(scene) {
  const { random } = scene;
  const operator = persistently(scene, scene.operator);
  const namespace = unique('doomed');
  const doomed = await operator.create(namespaces, { metadata: { name: namespace } });
  await operator.create(secrets, {
    metadata: { namespace, name: PROVISIONER_SECRET },
    stringData: { key: unique('key') },
  });
  if (random.chance(0.5)) {
    await operator.create(quotas, {
      metadata: { namespace, name: 'own' },
      spec: { hard: { 'requests.storage': '9Gi' } },
    });
  }
  for (const storageClass of scene.shuffled(['scheduled', 'own-secret', 'own-secret'])) {
    const claim = await operator.create(claims, claimManifest(storageClass, { metadata: { namespace } }));
    if (storageClass === 'scheduled') await operator.create(pods, podManifest(claim));
    await scene.pause(10, 3000);
  }
  await operator.delete(namespaces, doomed);
  await operator.gone(namespaces, doomed);
  scene.count('namespaces deleted');
}

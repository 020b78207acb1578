import assert from 'node:assert/strict';
import { TRASH_NAMESPACE } from '../../../lib/hold/names.ts';
import { parseBytes, parseQuantity } from '../../../lib/kube/quantity.ts';
import { claims, persistentVolumes, resource, secrets } from '../../../lib/kube/resources.ts';
import { isApiFailure } from './patience.ts';

export const quotas = resource('v1', 'ResourceQuota', 'resourcequotas');
const IOPS = 'parameters.stowage.dev/iops';
export const HARD = { persistentvolumeclaims: '12', 'requests.storage': '18Gi', [IOPS]: '32000' };

export const handleOf = (pv) => pv.spec.csi.volumeHandle;
export const annotationOf = (object, name: string) => object?.metadata.annotations?.[`stowage.dev/${name}`];
const waitsAsTwin = (pv) =>
  annotationOf(pv, 'held-for') === 'twin' && pv.spec.persistentVolumeReclaimPolicy === 'Delete';
const requested = (claim) => parseBytes(claim.spec.resources.requests.storage);
const sum = (numbers) => numbers.reduce((total, number) => total + Number(number), 0);

/** Runs as the driver is asked to delete a volume. What its user wants is known even while the API server is down. */
export async function checkDeletion({ cluster, wanted, keptUntil, violate }, handle: string) {
  if (Date.now() < keptUntil.get(handle)) violate(`trash: ${handle} is deleted before its time`);
  if (wanted.has(handle)) violate(`in use: ${handle} is deleted although ${wanted.get(handle)}`);
  const pvs = await cluster.kube.list(persistentVolumes).catch((error) => {
    if (!isApiFailure(error)) throw error;
    return [];
  });
  for (const { metadata, spec, status } of pvs.filter((pv) => handleOf(pv) === handle && !waitsAsTwin(pv))) {
    const state = `${status.phase} with the policy ${spec.persistentVolumeReclaimPolicy}`;
    if (state !== 'Released with the policy Delete') {
      violate(`in use: ${handle} is deleted while its PV ${metadata.name} is ${state}`);
    }
  }
}

function falsehood({ status }, volume) {
  if (!volume) return 'is Bound to a deleted volume';
  if (parseBytes(status.capacity.storage) > BigInt(volume.bytes)) return `claims ${status.capacity.storage} wrongly`;
  const { currentVolumeAttributesClassName: current, modifyVolumeStatus } = status;
  const differs = current && !modifyVolumeStatus && volume.attributes.tier !== current;
  return differs && `claims ${current} and has ${JSON.stringify(volume.attributes)}`;
}

/** `volumeOf` gives the volume of a claim that has one. */
function checkQuota({ violate }, limited, volumeOf) {
  const bytes = sum(limited.map(requested));
  if (limited.length > Number(HARD.persistentvolumeclaims) || bytes > parseBytes(HARD['requests.storage'])) {
    violate(`quota: ${limited.length} claims ask for ${bytes} bytes`);
  }
  const iops = sum(limited.filter(volumeOf).map((claim) => Number(volumeOf(claim).attributes.iops)));
  if (iops > Number(HARD[IOPS])) violate(`quota: the volumes have ${iops} IOPS under a budget of ${HARD[IOPS]}`);
}

/**
 * The driver is read between two lists of claims. A claim's volume counts against the budget if both lists show the
 * claim, and its status is held against the volume if both show it unchanged.
 */
export async function checkSample(scene) {
  const { cluster, driver, namespace, handles, violate } = scene;
  const before = new Map((await cluster.kube.list(claims)).map(({ metadata }) => [metadata.uid, metadata]));
  for (const pv of await cluster.kube.list(persistentVolumes)) handles.set(pv.metadata.name, handleOf(pv));
  const volumes = new Map(driver.volumes.list().map((volume) => [volume.id, volume]));
  const after = await cluster.kube.list(claims);

  const volumeOf = ({ metadata, spec }) => before.has(metadata.uid) && volumes.get(handles.get(spec.volumeName));
  const limited = after.filter(({ metadata }) => metadata.namespace === namespace);
  checkQuota(scene, limited, volumeOf);
  // A placeholder is no tenant's claim, and a twin's outlasts the volume by a moment.
  for (const claim of after.filter(
    ({ metadata, status }) => status.phase === 'Bound' && metadata.namespace !== TRASH_NAMESPACE,
  )) {
    if (before.get(claim.metadata.uid)?.resourceVersion !== claim.metadata.resourceVersion) continue;
    const problem = falsehood(claim, volumeOf(claim));
    if (problem) violate(`status: ${claim.metadata.name} ${problem}`);
  }
}

/**
 * Only the `lasting` claims are left, the driver has their volumes and the wanted ones, and nothing is unfinished.
 * Returns the ledger entries of the volumes that Stowage keeps because it cannot know whether a user had them.
 */
export async function assertAtRest({ cluster, driver, stowage, wanted, forgotten, quota }, lasting) {
  const live = await cluster.kube.list(claims);
  const states = (all, phase?) => all.map(({ metadata, status }) => `${metadata.name} ${phase ?? status.phase}`).sort();
  assert.deepEqual(states(live), states(lasting, 'Bound'));
  for (const { spec, status } of live) {
    assert.equal(status.currentVolumeAttributesClassName, spec.volumeAttributesClassName);
    assert.equal(status.modifyVolumeStatus, undefined);
  }
  const pvs = await cluster.kube.list(persistentVolumes);
  assert.deepEqual(pvs.map(({ metadata }) => metadata.name).sort(), live.map(({ spec }) => spec.volumeName).sort());

  const entries = await stowage.entries();
  const inDoubt = entries.filter(({ state }) => state?.kept);
  assert.deepEqual(entries, inDoubt);
  const reasons = new Map([
    ...inDoubt.map(({ state }) => [state.handle, `the ledger keeps it in doubt: ${JSON.stringify(state)}`]),
    ...wanted,
    ...pvs.map((pv) => [handleOf(pv), `it has the PV ${pv.metadata.name}`]),
  ]);
  const existing = new Set(driver.volumes.list().map(({ id }) => id));
  // A restored ledger can name a volume that was deleted after the backup. Without the class's Secret the driver's word
  // on that proves nothing, so the entry rightly waits for an operator.
  for (const { state } of inDoubt) {
    const isUnprovable = state.restored && state.secret && !(await cluster.kube.get(secrets, state.secret));
    if (isUnprovable && !existing.has(state.handle) && !wanted.has(state.handle)) reasons.delete(state.handle);
  }
  const accounted = new Set(reasons.keys());
  const wrong = [...existing.symmetricDifference(accounted).difference(forgotten)].map((handle) =>
    existing.has(handle) ? `${handle} has leaked` : `${handle} is gone although ${reasons.get(handle)}`,
  );
  assert.ok(wrong.length === 0, wrong.join('; '));

  const { used } = (await cluster.live(quotas, quota)).status;
  const iops = sum(pvs.map((pv) => driver.volumes.get(handleOf(pv)).attributes.iops));
  assert.equal(used.persistentvolumeclaims, String(lasting.length));
  assert.equal(
    parseQuantity(used[IOPS]),
    parseQuantity(iops),
    `status.used has ${used[IOPS]} IOPS, the volumes ${iops}`,
  );
  return inDoubt;
}

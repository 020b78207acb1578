import assert from 'node:assert/strict';
import { claims, persistentVolumes, resource } from '../../../lib/kube/resources.ts';
import { parseBytes } from '../../../lib/quantity.ts';

export const quotas = resource('v1', 'ResourceQuota', 'resourcequotas');
export const HARD = { persistentvolumeclaims: '12', 'requests.storage': '18Gi' };

const requested = (claim) => parseBytes(claim.spec.resources.requests.storage);
const handleOf = (pv) => pv.spec.csi.volumeHandle;

/** Runs as the driver is asked to delete a volume. */
export async function checkDeletion({ cluster, violate }, handle: string) {
  const pv = (await cluster.kube.list(persistentVolumes)).find((pv) => handleOf(pv) === handle);
  if (pv && pv.status.phase !== 'Released') violate(`in use: ${handle} is deleted while its PV is ${pv.status.phase}`);
}

function falsehood({ status }, volume, classes) {
  if (!volume) return 'is Bound to a deleted volume';
  if (parseBytes(status.capacity.storage) > BigInt(volume.bytes)) return `claims ${status.capacity.storage} wrongly`;
  const { metadata, parameters } = classes.find((c) => c.metadata.name === status.currentVolumeAttributesClassName);
  const differs = Object.entries(parameters).some(([key, value]) => volume.attributes[key] !== value);
  return (
    !status.modifyVolumeStatus && differs && `claims ${metadata.name} and has ${JSON.stringify(volume.attributes)}`
  );
}

/** The driver is read between two lists, and only a claim that both show unchanged is held against it. */
export async function checkSample({ cluster, driver, namespace, classes, violate }) {
  const before = await cluster.kube.list(claims, { namespace });
  const volumes = driver.volumes.list();
  const after = await cluster.kube.list(claims, { namespace });

  const bytes = after.reduce((sum, claim) => sum + requested(claim), 0n);
  if (after.length > Number(HARD.persistentvolumeclaims) || bytes > parseBytes(HARD['requests.storage'])) {
    violate(`quota: ${after.length} claims ask for ${bytes} bytes`);
  }
  const versions = before.map(({ metadata }) => metadata.resourceVersion);
  for (const claim of after.filter(
    (c) => c.status.phase === 'Bound' && versions.includes(c.metadata.resourceVersion),
  )) {
    const volume = volumes.find(({ name }) => name === claim.spec.volumeName);
    const problem = falsehood(claim, volume, classes);
    if (problem) violate(`status: ${claim.metadata.name} ${problem}`);
  }
}

/** Only the `kept` claims and their volumes are left, and nothing is unfinished. */
export async function assertAtRest({ cluster, driver, stowage, namespace, quota }, kept) {
  const live = await cluster.kube.list(claims, { namespace });
  const states = (all, phase?) => all.map(({ metadata, status }) => `${metadata.name} ${phase ?? status.phase}`).sort();
  assert.deepEqual(states(live), states(kept, 'Bound'));
  for (const { spec, status } of live) {
    assert.equal(status.currentVolumeAttributesClassName, spec.volumeAttributesClassName);
    assert.equal(status.modifyVolumeStatus, undefined);
  }
  const pvs = await cluster.kube.list(persistentVolumes);
  assert.deepEqual(
    driver.volumes
      .list()
      .map(({ id }) => id)
      .sort(),
    pvs.map(handleOf).sort(),
  );
  assert.equal(pvs.length, kept.length);
  assert.deepEqual(await stowage.entries(), []);
  assert.equal((await cluster.live(quotas, quota)).status.used.persistentvolumeclaims, String(kept.length));
}

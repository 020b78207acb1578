import { KubeError } from '../../../lib/kube/errors.ts';
import { claims, pods } from '../../../lib/kube/resources.ts';
import { createClaim, createPod } from '../../support/storage.ts';
import { sleep } from '../../support/wait.ts';

/** One user's claim, from its creation to its deletion, which may come at any stage. */
async function claimLife({ cluster, storageClass, classes, namespace, random, count, violate }) {
  const pause = () => sleep(random.spread(50, 6000));
  const anyClass = () => random.pick(classes).metadata.name;
  const claim = await createClaim(cluster, storageClass, {
    metadata: { namespace },
    volumeAttributesClassName: anyClass(),
  });
  count('claims');
  try {
    for (let edits = random.between(0, 4), size = 1; edits > 0; edits--) {
      await pause();
      const grow = random.chance(0.3);
      const spec = grow
        ? { resources: { requests: { storage: `${++size}Gi` } } }
        : { volumeAttributesClassName: anyClass() };
      await cluster.edit(claims, claim, { spec }).then(() => count('edits'), refused(count));
    }
    const guarded = (await cluster.live(claims, claim)).metadata.finalizers?.includes('kubernetes.io/pvc-protection');
    if (!guarded || random.chance(0.6)) return;
    const pod = await createPod(cluster, claim);
    await cluster.kube.delete(claims, claim);
    await pause();
    if (!(await cluster.live(claims, claim))) violate(`in use: ${claim.metadata.name} went from under its pod`);
    count('claims held by a pod');
    await cluster.forceDelete(pods, pod);
  } finally {
    await cluster.kube.delete(claims, claim);
    if (random.chance(0.2)) await cluster.kube.update(claims, claim, () => ({ metadata: { finalizers: null } }));
  }
}

/** A full quota, a webhook that is down and an edit to an unbound claim are all in a day's work. */
const refused = (count) => (error) => {
  if (!(error instanceof KubeError)) throw error;
  count(/exceeded quota/.test(error.message) ? 'refusals for quota' : 'other refusals');
};

export async function churn(scene, signal: AbortSignal) {
  while (!signal.aborted) {
    await claimLife(scene).catch(refused(scene.count));
    await sleep(scene.random.spread(200, 3000));
  }
}

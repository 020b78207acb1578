import { expect, it } from 'vitest';
import { claims, persistentVolumes, storageClasses } from '../../lib/kube/resources.ts';
import { bound, createClaim, createClass, eventSeen } from '../support/storage.ts';
import { consistently, eventually } from '../support/wait.ts';

/**
 * What every volume backend must survive. `world()` gives `{ cluster, stowage, backend }`, where the backend's call
 * timeout is a few seconds and it has:
 * - `name`, its provisioner, and optionally `classFields` for its StorageClasses;
 * - `handles()`, the volumes that exist;
 * - `answerCreates(mode)`: `normally`, `never` (it makes the volume, but no answer comes) or `with-final-errors`.
 */
export function crashScenarios(world) {
  const arrange = async () => {
    const { cluster, stowage, backend } = world();
    const storageClass = await createClass(cluster, backend, backend.classFields);
    const earlier = await backend.handles();
    return {
      cluster,
      stowage,
      backend,
      storageClass,
      made: async () => (await backend.handles()).filter((handle) => !earlier.includes(handle)).sort(),
      saved: async () =>
        (await cluster.kube.list(persistentVolumes))
          .filter(({ spec }) => spec.storageClassName === storageClass.metadata.name)
          .map(({ spec }) => spec.csi.volumeHandle)
          .sort(),
      unsettled: async () =>
        (await stowage.entries('pv-save')).filter(
          ({ state }) => state?.storageClassName === storageClass.metadata.name,
        ),
    };
  };

  it('leaks no volume when it is killed with ten PVs unsaved, and claims are deleted meanwhile', async () => {
    const { cluster, stowage, storageClass, made, saved, unsettled } = await arrange();
    const allow = await cluster.refuseVolumes(storageClass.metadata.name);
    const all = await Promise.all(Array.from({ length: 10 }, () => createClaim(cluster, storageClass)));
    await eventually(async () => expect(await made()).toHaveLength(10));

    await stowage.kill();
    for (const claim of all.slice(0, 4)) await cluster.forceDelete(claims, claim);
    await allow();
    expect(await saved()).toEqual([]);
    await stowage.start();

    await eventually(async () => {
      expect(await unsettled()).toEqual([]);
      expect(await made()).toHaveLength(6);
      expect(await saved()).toEqual(await made());
    }, 75_000);
    for (const claim of all.slice(4)) await bound(cluster, claim);
  });

  it('remembers a call that timed out, past its claim, its class, a restart and later final errors', async () => {
    const { cluster, stowage, backend, storageClass, made, saved, unsettled } = await arrange();
    backend.answerCreates('never');
    const claim = await createClaim(cluster, storageClass);
    await eventSeen(cluster, claim, 'ProvisioningFailed', /DeadlineExceeded/);
    expect(await made()).toHaveLength(1);

    await stowage.kill();
    await cluster.forceDelete(claims, claim);
    await cluster.kube.delete(storageClasses, storageClass);
    backend.answerCreates('with-final-errors');
    await stowage.start();
    await eventually(async () => expect((await unsettled())[0].lastError).not.toMatch(/DeadlineExceeded/));
    await consistently(async () => expect(await unsettled()).toHaveLength(1));
    expect(await made()).toHaveLength(1);

    backend.answerCreates('normally');
    await eventually(async () => {
      expect(await made()).toEqual([]);
      expect(await saved()).toEqual([]);
      expect(await unsettled()).toEqual([]);
    }, 75_000);
  });
}

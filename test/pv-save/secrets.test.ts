import { expect, it } from 'vitest';
import { EBS_DRIVER } from '../../lib/config/driver.ts';
import { KubeError } from '../../lib/kube/errors.ts';
import { claims, events, persistentVolumes, secrets, storageClasses } from '../../lib/kube/resources.ts';
import { keyOf } from '../../lib/runtime/request.ts';
import { scene } from './in-memory.ts';

const ADVICE = "may not read Secret default/key: add default to the chart's rbac.secretNamespaces.drivers";

/** A scene whose class names a Secret, which RBAC withholds until `allowed` is set. */
async function withSecret(...args) {
  const world = { ...(await scene(...args)), allowed: false };
  const { api, hooks } = world;
  const standard = api.find(storageClasses, { name: 'standard' });
  const parameters = { 'csi.storage.k8s.io/secret-name': 'key', 'csi.storage.k8s.io/secret-namespace': 'default' };
  api.delete(storageClasses, standard);
  api.create(storageClasses, { metadata: { name: 'standard' }, provisioner: standard.provisioner, parameters });
  api.create(secrets, { metadata: { name: 'key', namespace: 'default' } });
  hooks.beforeRequest = async ({ path }) => {
    if (!world.allowed && path.includes('/secrets')) throw new KubeError(403, {});
  };
  return Object.assign(world, {
    said: () => api.all(events).map(({ reason, message }) => `${reason}: ${message}`),
    release() {
      world.strip(claims, world.claim);
      api.patch(persistentVolumes, world.pv(), { status: { phase: 'Released' } }, { status: true });
    },
    reclaim() {
      world.clock.skip(600_000);
      return world.run(keyOf(persistentVolumes, world.pv()));
    },
  });
}

it('neither makes nor forgets a volume while it may not read its Secret, and names the setting', async () => {
  const world = await withSecret();
  await world.attempt();
  expect(world.volumes.size).toBe(0);
  expect(world.said()).toContainEqual(expect.stringMatching(`^ProvisioningFailed: .*${ADVICE}`));
  world.allowed = true;
  await world.attempt();

  world.allowed = false;
  world.release();
  await world.reclaim();
  expect([world.volumes.size, world.pv()?.status.phase]).toEqual([1, 'Released']);
  expect(world.said()).toContainEqual(expect.stringMatching(`^VolumeFailedDelete: .*${ADVICE}`));
  world.allowed = true;
  await world.reclaim();
  expect([world.volumes.size, world.pv()]).toEqual([0, undefined]);
});

it("makes and deletes a native EBS volume without its class's Secret", async () => {
  const world = await withSecret({ endpoint: undefined, native: true }, { driver: EBS_DRIVER });
  await world.attempt();
  expect(world.volumes.size).toBe(1);
  world.release();
  await world.reclaim();
  expect([world.volumes.size, world.pv()]).toEqual([0, undefined]);
});

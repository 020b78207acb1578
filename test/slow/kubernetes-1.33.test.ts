import { expect, it } from 'vitest';
import { readAttributesClassVersion } from '../../lib/kube/discovery.ts';
import { attributesClasses, claims } from '../../lib/kube/resources.ts';
import { startCluster } from '../support/cluster.ts';
import { createAttributesClass, createClaim, createClass, eventSeen, gone } from '../support/storage.ts';
import { eventually } from '../support/wait.ts';
import { BETA_CLASSES, fillQuota, forbiddenRequests, installChartOn, liveOneLife } from './support/chart-on.ts';

const installation = await installChartOn('1.33.4', { builtins: false, ...BETA_CLASSES });
const { cluster, driver, directory, own } = installation;

async function protectClass() {
  const held = await eventually(async () => {
    const created = await createAttributesClass(cluster, driver, { iops: '1' });
    expect(created.metadata.finalizers).toEqual(['kubernetes.io/vac-protection']);
    return created;
  });
  const fields = { volumeAttributesClassName: held.metadata.name };
  const claim = await createClaim(cluster, await createClass(cluster, driver), fields);
  await cluster.kube.delete(attributesClasses, held);
  await eventSeen(cluster, held, 'DeletionHeld', new RegExp(claim.metadata.name));
  return async () => {
    await cluster.kube.delete(claims, claim);
    await gone(cluster, attributesClasses, held, 120_000);
  };
}

it('provisions, changes and deletes with VolumeAttributesClass as v1beta1', async () => {
  expect(await readAttributesClassVersion(cluster.kube)).toBe('storage.k8s.io/v1beta1');
  await liveOneLife(installation, { classes: true });
});

it('refuses what passes a quota', () => fillQuota(installation));

it('protects a class, and follows an upgrade to 1.34 with no restart', async () => {
  const release = await protectClass();
  expect(forbiddenRequests(installation)).toEqual([]);
  await cluster.stop();
  await own(startCluster({ directory }));
  await expect(cluster.kube.request({ method: 'GET', path: '/apis/storage.k8s.io/v1beta1' })).rejects.toMatchObject({
    code: 404,
  });
  await release();
  await liveOneLife(installation, { classes: true });
  await (await protectClass())();
});

import { afterAll, expect, it } from 'vitest';
import { systemClock } from '../../lib/clock.ts';
import { Kube } from '../../lib/kube/client.ts';
import { readHistory } from '../../lib/kube/history.ts';
import { persistentVolumes } from '../../lib/kube/resources.ts';
import { startCluster } from '../support/cluster.ts';

const cluster = await startCluster();
afterAll(cluster.stop);

const historyOf = (kube, name, since) => readHistory({ kube, clock: systemClock }, persistentVolumes, name, since);

it('tells a PV that came and went from one that never was, while nothing else changes', async () => {
  const since = await cluster.kube.currentVersion(persistentVolumes);
  const spec = { capacity: { storage: '1' }, accessModes: ['ReadWriteOnce'], hostPath: { path: '/x' } };
  await cluster.forceDelete(
    persistentVolumes,
    await cluster.kube.create(persistentVolumes, { metadata: { name: 'was' }, spec }),
  );
  const [was, never] = await Promise.all(['was', 'never'].map((name) => historyOf(cluster.kube, name, since)));
  expect(was?.at(-1)).toMatchObject({ metadata: { name: 'was' } });
  expect(never).toEqual([]);
});

it('reaches the present for a kind that is quiet while others change', async () => {
  const since = await cluster.kube.currentVersion(persistentVolumes);
  await cluster.namespace();
  expect(await historyOf(cluster.kube, 'never', since)).toEqual([]);
});

it.each([
  ['silence', ''],
  ['a bookmark that is behind', JSON.stringify({ type: 'BOOKMARK', object: { metadata: { resourceVersion: '2' } } })],
])('learns nothing from %s', async (_, events) => {
  const present = JSON.stringify({ metadata: { resourceVersion: '3' } });
  const kube = new Kube(async ({ path }) => ({ status: 200, body: path.includes('watch=') ? events : present }));
  expect(await historyOf(kube, 'pv', '1')).toBeUndefined();
});

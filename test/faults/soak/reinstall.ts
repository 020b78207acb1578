import assert from 'node:assert/strict';
import { persistentVolumes } from '../../../lib/kube/resources.ts';
import { applyChartRoles } from './access.ts';
import { handleOf } from './checks.ts';
import { command, insist, persistently } from './patience.ts';
import { covered, coveredClaim, discard, inTrash, purge } from './trash-users.ts';
import { whileKilled } from './upheavals.ts';

/** An uninstall is refused while the ledger has entries, so the operator takes over the volumes that they keep. */
async function settle(scene, inDoubt) {
  for (const { object, state } of inDoubt) {
    if (scene.driver.volumes.get(state.handle)) scene.wanted.set(state.handle, 'an operator has taken it over');
    await command(scene, 'settle', `pvc/${object.name}`, '-n', object.namespace, '--uid', object.uid, '--yes');
  }
}

/**
 * Uninstalls Stowage with a volume in the trash and another in use, and installs it again. The first is kept or purged
 * as the operator says, and the second is covered again.
 */
export async function reinstall(scene, inDoubt) {
  const operator = persistently(scene, scene.operator);
  await settle(scene, inDoubt);
  const [trashed, used] = [await coveredClaim(scene, 'lasting'), await coveredClaim(scene, 'lasting')];
  await discard(scene, trashed);
  await inTrash(scene, trashed.pv);

  const choice = scene.random.pick(['keep', 'purge']);
  if (choice === 'purge') scene.keptUntil.delete(handleOf(trashed.pv));
  else scene.wanted.set(handleOf(trashed.pv), 'the uninstall was to keep it');
  await command(scene, 'uninstall', '--trash', choice, '--yes');
  await whileKilled(scene, () => applyChartRoles(scene));
  scene.count('reinstalls');

  await discard(scene, await covered(scene, used.claim));
  await purge(scene, used.pv);
  if (choice === 'purge') return;
  await insist(scene, async () => {
    const { spec, status } = await scene.operator.live(persistentVolumes, trashed.pv);
    assert.deepEqual([status.phase, spec.persistentVolumeReclaimPolicy], ['Released', 'Retain']);
  });
  await operator.delete(persistentVolumes, trashed.pv);
}

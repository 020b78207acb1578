import assert from 'node:assert/strict';
import { cpSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { persistentVolumes } from '../../../lib/kube/resources.ts';
import { MARK_LEASE, markLeases } from '../../../lib/ledger/mark.ts';
import { handleOf } from './checks.ts';
import { insist } from './patience.ts';

/** A copy of the ledger's files. It is taken and restored while Stowage is down. */
export function ledgerBackup(scene) {
  const { cluster, driver, stowage, forgotten } = scene;
  const [ledger, copy] = [join(stowage.stateDir, 'ledger'), join(scene.directory, 'ledger-backup')];
  const readMark = async () => (await cluster.kube.get(markLeases, MARK_LEASE))?.metadata.resourceVersion;
  let markAtBackup: string | undefined;

  function replace(folder: string, by: string) {
    rmSync(folder, { recursive: true, force: true });
    cpSync(by, folder, { recursive: true });
  }

  async function noteVolumesWithoutPv() {
    const saved = (await insist(scene, () => cluster.kube.list(persistentVolumes))).map(handleOf);
    for (const { id } of driver.volumes.list()) if (!saved.includes(id)) forgotten.add(id);
  }

  return {
    async take() {
      replace(copy, ledger);
      markAtBackup = await insist(scene, readMark);
    },
    /** Waits for a sweep, since a backup that is younger than the last one cannot be told from the present. */
    outdated: () => insist(scene, async () => assert.notEqual(await readMark(), markAtBackup, 'no sweep has run')),
    async restore() {
      replace(ledger, copy);
      await noteVolumesWithoutPv();
      scene.count('ledger restores');
    },
  };
}

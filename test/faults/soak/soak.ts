import { SECOND, systemClock } from '../../../lib/clock.ts';
import { claims } from '../../../lib/kube/resources.ts';
import { Parts } from '../../support/scratch.ts';
import { claimManifest } from '../../support/storage.ts';
import { sleep } from '../../support/wait.ts';
import { figure } from '../results.ts';
import { checkRoles } from './audit.ts';
import { assertAtRest, checkSample } from './checks.ts';
import { ATTRIBUTES_CLASSES, replaceClasses } from './classes.ts';
import { stopDeletedPods } from './nodes.ts';
import { deleteNamespace, flipPolicy, restoreBeside, restoreInPlace } from './operators.ts';
import { insist, isApiFailure, persistently } from './patience.ts';
import { reinstall } from './reinstall.ts';
import { SOAK_SABOTAGE } from './sabotage.ts';
import { setScene } from './scene.ts';
import { changeClass, claimLife } from './tenants.ts';
import { applyBackupAtAnyMoment, restoreFromTrash, retainAtAnyMoment } from './trash-users.ts';
import { roughenDriver, upheavalRound } from './upheavals.ts';

const TENANTS = 12;
const OPERATORS = [flipPolicy, flipPolicy, restoreInPlace, restoreBeside, deleteNamespace, replaceClasses];
const OF_THE_TRASH = [retainAtAnyMoment, applyBackupAtAnyMoment, restoreFromTrash];

/** Each is counted when it has taken place, and is reported even if it never did. */
const EXPECTED = [
  ...['SIGKILLs', 'SIGSTOPs', 'API server restarts', 'etcd compactions', 'namespaces deleted'],
  ...['flips to Retain', 'flips back to Delete', 'restores in place', 'restores beside the original'],
  ...['rescues by Retain', 'backups that the guard refused', 'restores by a tenant', 'restores by command', 'purges'],
  ...['ledger restores', 'reinstalls'],
  ...['StorageClasses replaced', 'VolumeAttributesClasses replaced', 'pods placed by kube-scheduler'],
  ...['claims', 'claims held by a pod', 'edits', 'refusals for IOPS', 'driver faults', 'DeleteVolume'],
  ...["requests under the chart's roles", 'samples'],
];
/** A soak of this length that lacks any of them has not shown what it should. */
const SECONDS_FOR_ALL = 300;

async function sampleUntilHalted(scene) {
  while (!scene.halted.aborted) {
    try {
      await checkSample(scene);
      scene.count('samples');
    } catch (error) {
      if (!isApiFailure(error)) throw error;
    }
    await sleep(250);
  }
}

/** A claim that lives through the whole soak, and changes class all the while. */
async function lastingClaim(scene) {
  const fields = { metadata: { namespace: scene.namespace }, volumeAttributesClassName: ATTRIBUTES_CLASSES[0] };
  const claim = await persistently(scene, scene.tenant).create(claims, claimManifest('immediate', fields));
  return (await persistently(scene, scene.operator).bound(claim)).claim;
}

/** Records a failure of `work` as a violation, and ends the soak: whatever waited for that work would wait in vain. */
function orHalt(scene, work: Promise<unknown>) {
  return work.catch((error) => {
    if (!scene.halted.aborted) scene.violate(`no convergence: ${error.stack}`);
    scene.halt();
  });
}

async function untilCalm(scene, story) {
  while (!scene.calm.aborted) {
    await story(scene);
    await systemClock.sleep(scene.random.spread(200, 3000), scene.calm);
  }
}

async function churnAndRest(scene, seconds: number) {
  roughenDriver(scene);
  const lasting = [await lastingClaim(scene), await lastingClaim(scene)];
  console.log(`soak: churning for ${seconds} s`);
  const changes = lasting.map((claim) => () => changeClass(scene, claim).then(() => scene.pause(100, 10 * SECOND)));
  const stories = [upheavalRound, ...OPERATORS, ...OF_THE_TRASH, ...changes, ...Array(TENANTS).fill(claimLife)];
  const running = stories.map((story) => orHalt(scene, untilCalm(scene, story)));
  await systemClock.sleep(seconds * SECOND, scene.halted);
  scene.calmDown();
  const calmedAt = Date.now();
  await Promise.all(running);
  const inDoubt = await insist(scene, () => assertAtRest(scene, lasting));
  scene.counts.set('volumes kept in doubt', inDoubt.length);
  scene.counts.set('seconds to come to rest', Math.round((Date.now() - calmedAt) / SECOND));
  await reinstall(scene, inDoubt);
  await insist(scene, () => assertAtRest(scene, lasting));
}

/** Churns the real local stack through every kind of upheaval. `without` names a safeguard to take away. */
export async function soak(seconds: number, seed: number, without?: string) {
  await using parts = new Parts();
  const scene = await setScene(parts, seed, SOAK_SABOTAGE[without]);
  const { counts, violations } = scene;
  for (const what of EXPECTED) counts.set(what, 0);
  const watchers = [sampleUntilHalted, stopDeletedPods].map((watcher) => orHalt(scene, watcher(scene)));
  await orHalt(scene, churnAndRest(scene, seconds));
  scene.halt();
  await Promise.all(watchers);
  await checkRoles(scene);

  const missing = EXPECTED.filter((what) => counts.get(what) === 0);
  if (violations.size === 0 && missing.length > 0 && seconds >= SECONDS_FOR_ALL) {
    scene.violate(`nothing shown: the soak had no ${missing.join(', no ')}`);
  }
  const figures = [...counts].map(([what, count]) => `${figure(count)} ${what}`).join(', ');
  const summary = `The soak of ${seconds} s with seed ${seed} had ${figures}, and ${violations.size} violations.`;
  return { summary, violations: [...violations] };
}

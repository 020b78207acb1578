import { MINUTE, SECOND, systemClock } from '../../../lib/clock.ts';
import { claims } from '../../../lib/kube/resources.ts';
import { startCluster } from '../../support/cluster.ts';
import { grpcError, startDriver } from '../../support/driver.ts';
import { bound, createAttributesClass, createClaim, createClass } from '../../support/storage.ts';
import { startStowage } from '../../support/stowage.ts';
import { eventually, sleep } from '../../support/wait.ts';
import { Random } from '../sim/random.ts';
import { assertAtRest, checkDeletion, checkSample, HARD, quotas } from './checks.ts';
import { churn } from './churn.ts';

const USERS = 14;
const METHODS = ['CreateVolume', 'DeleteVolume', 'ControllerModifyVolume', 'ControllerExpandVolume'];

/** Calls are slow enough for a kill to meet them. One in ten fails, before its effect or after it. */
function roughenDriver(scene, signal: AbortSignal) {
  const { driver, random, count } = scene;
  const answer = (method: string) => async (request, proceed) => {
    if (method === 'DeleteVolume') await checkDeletion(scene, request.volumeId);
    const fault = !signal.aborted && random.chance(0.1) && random.pick(['before', 'after']);
    count(method);
    if (fault) count('driver faults');
    if (fault === 'before') throw grpcError(random.pick(['Internal', 'Unavailable']));
    const response = await proceed();
    await sleep(random.spread(10, 1500));
    if (fault) throw grpcError('DeadlineExceeded');
    return response;
  };
  for (const method of METHODS) driver.script(method, () => true, answer(method));
}

async function killRepeatedly({ stowage, random, count }, signal: AbortSignal) {
  for (;;) {
    await systemClock.sleep(random.between(5 * SECOND, 30 * SECOND), signal);
    if (signal.aborted) return;
    await stowage.kill('SIGKILL');
    count('SIGKILLs');
    await stowage.start();
  }
}

async function sampleRepeatedly(scene, signal: AbortSignal) {
  while (!signal.aborted) {
    await checkSample(scene);
    scene.count('samples');
    await sleep(250);
  }
}

async function setScene(cleanup: AsyncDisposableStack) {
  const started = (part) => cleanup.adopt(part, () => part.stop());
  const cluster = started(await startCluster());
  const driver = started(await startDriver());
  const stowage = started(await startStowage({ cluster, drivers: [driver] }));
  const namespace = await cluster.namespace();
  const storageClass = await createClass(cluster, driver);
  const classes = await Promise.all(
    ['1000', '2000', '3000'].map((iops) => createAttributesClass(cluster, driver, { iops })),
  );
  const quota = await cluster.kube.create(quotas, { metadata: { name: 'soak', namespace }, spec: { hard: HARD } });
  await eventually(async () => (await cluster.live(quotas, quota)).status.used.persistentvolumeclaims);
  return { cluster, driver, stowage, namespace, storageClass, classes, quota };
}

/** Two claims live through the whole soak, changing class all the while. */
async function keepClaims({ cluster, storageClass, classes, namespace }) {
  const fields = { metadata: { namespace }, volumeAttributesClassName: classes[0].metadata.name };
  const keep = async () => (await bound(cluster, await createClaim(cluster, storageClass, fields))).claim;
  return [await keep(), await keep()];
}

async function changeRepeatedly({ cluster, classes, random, count }, claim, signal: AbortSignal) {
  while (!signal.aborted) {
    const spec = { volumeAttributesClassName: random.pick(classes).metadata.name };
    await cluster.edit(claims, claim, { spec }).then(
      () => count('edits'),
      () => count('other refusals'),
    );
    await systemClock.sleep(random.spread(100, 10 * SECOND), signal);
  }
}

/** Churns the real local stack and kills it again and again. True if every promise held. */
export async function soak(seconds: number, seed: number): Promise<boolean> {
  await using cleanup = new AsyncDisposableStack();
  const counts = new Map<string, number>();
  const violations = new Set<string>();
  const scene = {
    ...(await setScene(cleanup)),
    random: new Random(seed, 'soak'),
    count: (what: string) => counts.set(what, (counts.get(what) ?? 0) + 1),
    violate: (message: string) => violations.add(message),
  };
  const kept = await keepClaims(scene);
  const signal = AbortSignal.timeout(seconds * SECOND);
  console.log(`soak: churning for ${seconds} s`);
  roughenDriver(scene, signal);
  await Promise.all([
    killRepeatedly(scene, signal),
    sampleRepeatedly(scene, signal),
    ...kept.map((claim) => changeRepeatedly(scene, claim, signal)),
    ...Array.from({ length: USERS }, () => churn(scene, signal)),
  ]);

  const calm = Date.now();
  await eventually(() => assertAtRest(scene, kept), 7 * MINUTE).catch(({ message }) =>
    scene.violate(`no convergence: ${message}`),
  );
  await checkSample(scene);
  if (seconds > 0 && !counts.has('DeleteVolume')) scene.violate('no volume came and went, so nothing was shown');
  const figures = [...counts].map(([what, count]) => `${count} ${what}`).join(', ');
  console.log(`soak: ${figures}; ${Math.round((Date.now() - calm) / SECOND)} s to rest; ${violations.size} violations`);
  for (const violation of violations) console.log(`FAILED ${violation}`);
  return violations.size === 0;
}

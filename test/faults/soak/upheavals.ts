import { SECOND, systemClock } from '../../../lib/clock.ts';
import { grpcError } from '../../support/driver.ts';
import { freeze } from '../../support/freeze.ts';
import { sleep } from '../../support/wait.ts';
import { auditLogEnd, bridgeWatchesAgain } from './audit.ts';
import { checkDeletion } from './checks.ts';
import { ledgerBackup } from './ledger-backup.ts';

const METHODS = ['CreateVolume', 'DeleteVolume', 'ControllerModifyVolume', 'ControllerExpandVolume'];
/** Longer than a lease, which is the driver's timeout of 10 s and 10 s more. */
const LONGEST_FREEZE = 25 * SECOND;

const ON_ARRIVAL = {
  /** The directory driver stores only mutable parameters. A volume here also has those of its StorageClass. */
  CreateVolume(_scene, request) {
    request.mutableParameters = { ...request.parameters, ...request.mutableParameters };
  },
  DeleteVolume: (scene, { volumeId }) => checkDeletion(scene, volumeId),
};

/** Calls are slow enough for a kill to meet them. One in ten fails, before its effect or after it. */
export function roughenDriver(scene) {
  const { driver, random, count, calm } = scene;
  const answer = (method: string) => async (request, proceed) => {
    await ON_ARRIVAL[method]?.(scene, request);
    const fault = !calm.aborted && random.chance(0.1) && random.pick(['before', 'after']);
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

/** An exit that the soak did not cause is a violation, and ends the soak. */
export function superviseStowage({ stowage, violate, halt }) {
  const child = stowage.child();
  const onExit = (code, signal) => {
    const lastWords = stowage.output().trimEnd().split('\n').slice(-25).join('\n');
    violate(`exit: Stowage ended by itself with ${signal ?? `code ${code}`}. Its last output:\n${lastWords}`);
    halt();
  };
  child.once('close', onExit);
  // A process that has ended already keeps its listener, so a kill cannot hide that exit.
  return () => child.exitCode === null && child.signalCode === null && child.off('close', onExit);
}

export async function whileKilled(scene, meanwhile) {
  scene.stopSupervising();
  await scene.stowage.kill('SIGKILL');
  scene.count('SIGKILLs');
  await meanwhile?.(scene);
  await scene.stowage.start();
  scene.stopSupervising = superviseStowage(scene);
}

async function whileFrozen(scene, meanwhile) {
  const { frozen, thaw } = freeze(scene.stowage.child());
  if (frozen) scene.count('SIGSTOPs');
  await meanwhile(scene);
  await thaw();
}

/** The next upheaval waits for the bridge, since a new process would hide that the old one never recovered. */
async function restartApiServer(scene) {
  let logEnd = 0;
  await scene.cluster.restartApiServer(async () => {
    logEnd = auditLogEnd(scene);
  });
  scene.count('API server restarts');
  await bridgeWatchesAgain(scene, logEnd);
}

async function compactEtcd({ cluster, count }) {
  await cluster.compactEtcd();
  count('etcd compactions');
}

const standStill = ({ random, halted }) => systemClock.sleep(random.between(SECOND, LONGEST_FREEZE), halted);

/** A compaction costs nothing by itself. It bites when a watch or a PV's history is next read from an old version. */
const UPHEAVALS = [
  (scene) => whileKilled(scene),
  (scene) => whileKilled(scene, compactEtcd),
  (scene) => whileFrozen(scene, standStill),
  (scene) => whileFrozen(scene, () => standStill(scene).then(() => compactEtcd(scene))),
  (scene) => compactEtcd(scene).then(() => restartApiServer(scene)),
];

/**
 * Every round begins with a restart of the API server, and a backup of the ledger that is soon restored. The other upheavals come in a random order.
 * They take turns, since `stowage dev` does not start without an API server.
 */
export async function upheavalRound(scene) {
  const ledger = ledgerBackup(scene);
  const [backUp, restore] = [ledger.take, ledger.restore].map((step) => () => whileKilled(scene, step));
  const [first, ...rest] = scene.shuffled(UPHEAVALS);
  for (const upheaval of [restartApiServer, backUp, first, () => ledger.outdated().then(restore), ...rest]) {
    await systemClock.sleep(scene.random.between(5 * SECOND, 25 * SECOND), scene.calm);
    if (scene.calm.aborted) return;
    await upheaval(scene);
  }
}

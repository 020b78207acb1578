import assert from 'node:assert/strict';
import { systemClock } from '../../../lib/clock.ts';
import { namespaces } from '../../../lib/kube/resources.ts';
import { startCluster } from '../../support/cluster.ts';
import { startDriver } from '../../support/driver.ts';
import type { Parts } from '../../support/scratch.ts';
import { startStowage } from '../../support/stowage.ts';
import { Random } from '../sim/random.ts';
import { connectUsers, installChartRoles } from './access.ts';
import { auditFlags } from './audit.ts';
import { HARD, quotas } from './checks.ts';
import { Classes } from './classes.ts';
import { createNodes } from './nodes.ts';
import { COPIES, HOME } from './operators.ts';
import { insist } from './patience.ts';
import { superviseStowage } from './upheavals.ts';

/** Claims are watched straight from etcd, so a compaction takes their history. The other kinds lose theirs in a restart. */
const NO_CLAIM_CACHE = '--watch-cache-sizes=persistentvolumeclaims#0';

async function startParts(parts: Parts, env) {
  const directory = parts.directory();
  const apiServerFlags = [...auditFlags(directory), NO_CLAIM_CACHE];
  const cluster = await parts.own(startCluster({ scheduler: true, apiServerFlags }));
  const driver = await parts.own(startDriver());
  const kubeconfig = await installChartRoles(cluster, directory);
  const users = await connectUsers(cluster, directory);
  for (const { connection } of Object.values(users)) parts.defer(() => connection.close());
  const stowage = await parts.own(startStowage({ cluster: { kubeconfig, builtins: false }, drivers: [driver], env }));
  return { directory, cluster, driver, stowage, ...users };
}

/** Starts everything, and gives what the soak's users, upheavals and checks share. `env` is for Stowage's process. */
export async function setScene(parts: Parts, seed: number, env) {
  const random = new Random(seed, 'soak');
  const calming = new AbortController();
  const halting = new AbortController();
  const counts = new Map<string, number>();
  const violations = new Set<string>();
  const scene = {
    ...(await startParts(parts, env)),
    random,
    counts,
    violations,
    namespace: 'limited',
    classes: new Classes(),
    /** Why a user wants a volume, by its handle. */
    wanted: new Map<string, string>(),
    /** By handle, the time before which a volume in the trash must not be deleted. */
    keptUntil: new Map<string, number>(),
    /** Volumes that had no PV when the ledger was backed up or restored. It may have forgotten them, or their deletion. */
    forgotten: new Set<string>(),
    /** The handle of every PV that has been seen, by the PV's name. */
    handles: new Map<string, string>(),
    /** Once this aborts, nothing new begins and nothing is broken. What has begun is finished. */
    calm: AbortSignal.any([calming.signal, halting.signal]),
    calmDown: () => calming.abort(),
    /** Once this aborts, the soak is over and everyone gives up. */
    halted: halting.signal,
    halt: () => halting.abort(),
    count: (what: string) => counts.set(what, (counts.get(what) ?? 0) + 1),
    violate(message: string) {
      if (!violations.has(message)) console.log(`FAILED ${message}`);
      violations.add(message);
    },
    pause: (least: number, most: number) => systemClock.sleep(random.spread(least, most), halting.signal),
    shuffled(items) {
      const left = [...items];
      return items.flatMap(() => left.splice(random.between(0, left.length - 1), 1));
    },
  };
  scene.stopSupervising = superviseStowage(scene);
  parts.defer(() => {
    scene.halt();
    scene.stopSupervising();
  });

  const { cluster, namespace } = scene;
  await createNodes(cluster);
  await scene.classes.createAll(scene);
  for (const name of [namespace, HOME, COPIES]) await cluster.kube.create(namespaces, { metadata: { name } });
  scene.quota = await cluster.kube.create(quotas, { metadata: { name: 'soak', namespace }, spec: { hard: HARD } });
  await insist(scene, async () => assert.ok((await cluster.live(quotas, scene.quota)).status.used, 'no quota status'));
  return scene;
}

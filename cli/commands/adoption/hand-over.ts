import { type Adoptable, adoptableNamed } from '../../../lib/adoption/election.ts';
import type { HandOver } from '../../../lib/adoption/hand-over.ts';
import type { CommonOptions } from '../../../lib/commands/format.ts';
import { errorMessage, InputError } from '../../../lib/errors.ts';
import { describeKey } from '../../../lib/runtime/request.ts';
import { loadCommandHooks } from '../../target/hooks.ts';
import { readableEntries, workOf } from '../../target/ledger.ts';
import type { Target } from '../../target/target.ts';
import { enqueueCluster } from '../resync.ts';
import { findLeader, readSidecarPods } from './sidecar-pods.ts';

export interface HandOverOptions extends CommonOptions {
  yes?: boolean;
}

export function adoptableOrRefuse({ settings, cluster }: Target, name: string): Adoptable {
  const driver = adoptableNamed(settings, name);
  if (driver) return driver;
  if (settings.drivers.has(name)) {
    throw new InputError(
      `the driver ${name} has no sidecars in the settings, so Stowage always serves it. Add drivers.${name}.sidecars, and deploy`,
    );
  }
  const known = [...settings.drivers.keys()].join(', ') || 'none';
  throw new InputError(`unknown driver "${name}": the settings of cluster "${cluster}" list ${known}`);
}

async function listUncertain(target: Target, driver: string): Promise<string[]> {
  const hooks = await loadCommandHooks();
  const lines = (await readableEntries(target)).map(async (entry) => {
    const { risk } = workOf(entry);
    const owner = risk && (await hooks.get(entry.controller)?.driverOf?.(target, entry));
    return owner === driver ? [`${describeKey(entry.object)}: ${risk}`] : [];
  });
  return (await Promise.all(lines)).flat();
}

export function handOverOf(target: Target, driver: Adoptable): HandOver {
  const progress = (message: string): void => console.error(message);
  return {
    cluster: target,
    driver,
    // A failure here only costs time, since the next sweep enqueues the same objects.
    enqueueAll: () =>
      enqueueCluster(target).catch((error: unknown) =>
        progress(`Could not enqueue the waiting work: ${errorMessage(error)}`),
      ),
    async findLeaders() {
      const pods = await readSidecarPods(target.kube, driver.sidecars.namespace).catch((error: unknown) => {
        progress(`Could not read the sidecars' pods, so only time shows their exit: ${errorMessage(error)}`);
        return [];
      });
      return (lease) => findLeader(pods, driver.name, lease);
    },
    listUncertain: () => listUncertain(target, driver.name),
    progress,
  };
}

import { configMaps } from '../../../lib/kube/resources.ts';
import type { ServeDevLedger } from '../../target/dev-session.ts';
import { DEPLOYMENT_CONFIG_MAP, madeByDev } from '../../target/ownership.ts';
import { type Access, type Binding, readBinding, type Target, targetOf } from '../../target/target.ts';
import type { PlanOptions } from './plan.ts';
import { openStoppedLedger, refuseIfRunningElsewhere } from './stopped-dev.ts';

/** The Stowage that is to be uninstalled. */
export interface Installation {
  target: Target;
  /** `stowage dev` put it there, and not the chart. */
  dev: boolean;
  /** It is a dev that no longer runs. */
  stopped: boolean;
  /** Set while functions may work on the cluster, and so have to be halted. */
  served?: Binding;
  entries: PlanOptions['entries'];
  /** Tells the operator of a step at once, in case the command is interrupted. */
  progress(line: string): void;
}

const progress = (line: string): void => console.error(line);

export async function openInstallation(
  access: Access,
  stateDirectory: string | undefined,
  serveLedger: ServeDevLedger,
): Promise<Installation> {
  const [target, configMap] = await Promise.all([targetOf(access), access.kube.get(configMaps, DEPLOYMENT_CONFIG_MAP)]);
  // With no ConfigMap, the target came from the session of a running dev.
  const dev = !configMap || madeByDev(configMap);
  try {
    const binding = await readBinding(target);
    const served = binding.state === 'bound' || binding.state === 'unbound' ? binding : undefined;
    // Under a mismatch the entries are another cluster's.
    return { target, dev, stopped: false, served, entries: binding.state === 'mismatch' ? 'none' : 'all', progress };
  } catch (error) {
    if (!configMap || !dev) throw error;
    await refuseIfRunningElsewhere(target);
    const reopened = await openStoppedLedger(target, configMap, stateDirectory, serveLedger);
    return { target: reopened ?? target, dev, stopped: true, entries: reopened ? 'in-doubt' : 'none', progress };
  }
}

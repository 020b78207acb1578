import { resolve } from 'node:path';
import { WEBHOOKS } from '../../../functions/index.ts';
import { errorMessage, InputError } from '../../../lib/errors.ts';
import { lazyTable } from '../../../lib/hosts/lambda/client-ports.ts';
import type { KubeObject } from '../../../lib/kube/objects.ts';
import { configMaps } from '../../../lib/kube/resources.ts';
import { Entries } from '../../../lib/ledger/entries.ts';
import { awsAccess } from '../../target/deployment.ts';
import type { ServeDevLedger } from '../../target/dev-session.ts';
import { DEPLOYMENT_CONFIG_MAP, madeByDev, STATE_DIRECTORY } from '../../target/ownership.ts';
import { type Access, type Binding, readBinding, type Target, targetOf } from '../../target/target.ts';
import type { PlanOptions } from './plan.ts';

/** The Stowage that is to be uninstalled. */
export interface Installation {
  target: Target;
  /** `stowage dev` put it there, and not the chart. */
  dev: boolean;
  /** That `stowage dev` no longer runs. */
  stopped: boolean;
  /** Set while functions may work on the cluster, and so have to be halted. */
  served?: Binding;
  entries: PlanOptions['entries'];
  /** Tells the operator of a step at once, in case the command is interrupted. */
  progress(line: string): void;
}

const progress = (line: string): void => console.error(line);

/** A `stowage dev` on another machine looks stopped, since its ledger is out of reach. Its webhook still answers. */
async function refuseIfRunningElsewhere({ kube }: Target): Promise<void> {
  const answers = await Promise.all(WEBHOOKS.map((hook) => hook.probe(kube).then(() => '', errorMessage)));
  if (!answers.some((answer) => /stowage\.dev" denied the request/.test(answer))) return;
  throw new InputError(
    'a stowage dev still serves this cluster, but its ledger does not answer here. Run this on its machine, or stop it',
  );
}

/** Opens the ledger that a stopped `stowage dev` left on disk. Returns undefined if this cluster's is not found. */
async function openStoppedLedger(
  target: Target,
  configMap: KubeObject,
  given: string | undefined,
  serveLedger: ServeDevLedger,
): Promise<Target | undefined> {
  const directory = resolve(given ?? configMap.metadata.annotations?.[STATE_DIRECTORY] ?? '.stowage');
  const open = async (): Promise<Target | undefined> => {
    const endpoint = await serveLedger(directory);
    if (!endpoint) return undefined;
    const { deployment, cluster } = target;
    const table = lazyTable('cli', deployment.table, { region: deployment.region, ...awsAccess('DYNAMODB', endpoint) });
    const opened = { ...target, table, entries: new Entries(table, cluster) };
    return (await readBinding(opened)).state === 'mismatch' ? undefined : opened;
  };
  const opened = await open();
  if (given && !opened) throw new InputError(`--state-dir: ${directory} holds no ledger of this cluster`);
  return opened;
}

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

import { resolve } from 'node:path';
import { WEBHOOKS } from '../../../functions/index.ts';
import { errorMessage, InputError } from '../../../lib/errors.ts';
import { lazyTable } from '../../../lib/hosts/lambda/client-ports.ts';
import type { KubeObject } from '../../../lib/kube/objects.ts';
import { Entries } from '../../../lib/ledger/entries.ts';
import { awsAccess } from '../../target/deployment.ts';
import type { ServeDevLedger } from '../../target/dev-session.ts';
import { STATE_DIRECTORY } from '../../target/ownership.ts';
import { readBinding, type Target } from '../../target/target.ts';

/** A dev on another machine has a ledger that does not answer here, and a webhook that still refuses its probe. */
export async function refuseIfRunningElsewhere({ kube }: Target): Promise<void> {
  const answers = await Promise.all(WEBHOOKS.map((hook) => hook.probe(kube).then(() => '', errorMessage)));
  if (!answers.some((answer) => /stowage\.dev" denied the request/.test(answer))) return;
  throw new InputError(
    'a stowage dev still serves this cluster, but its ledger does not answer here. Run this on its machine, or stop it',
  );
}

/** Opens the ledger that a stopped `stowage dev` left on disk. Returns undefined if this cluster's is not found. */
export async function openStoppedLedger(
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

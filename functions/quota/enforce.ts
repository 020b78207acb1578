import { isDeepStrictEqual } from 'node:util';
import { backoffDelay } from '../../lib/backoff.ts';
import { SECOND } from '../../lib/clock.ts';
import { SYSTEM_NAMESPACE } from '../../lib/config/schema.ts';
import { errorMessage } from '../../lib/errors.ts';
import type { Kube } from '../../lib/kube/client.ts';
import { isConflict } from '../../lib/kube/errors.ts';
import { events } from '../../lib/kube/resources.ts';
import type { Cluster } from '../../lib/runtime.ts';
import { SharedReads } from '../../lib/shared-reads.ts';
import { allQuotas } from './lookup.ts';
import {
  CONFIGURATION,
  configurations,
  enforcingHooks,
  MAIN_HOOK,
  PROBE_HOOK,
  PROBE_LABEL,
  probeHook,
} from './rules.ts';

type Enforcer = Pick<Cluster, 'kube' | 'settings' | 'clock'>;

const LOAD_TIME = 10 * SECOND;
const POLL = { start: 20, max: SECOND };
const CONFLICT_RETRIES = 8;

/** The quotas are listed after the configuration is read, so a writer with an older list loses to this one. */
async function writeHooks(context: Enforcer, always: boolean): Promise<number | undefined> {
  const configuration = await context.kube.get(configurations, { name: CONFIGURATION });
  const main = configuration?.webhooks?.find(({ name }) => name === MAIN_HOOK);
  if (!main || !configuration) return undefined;
  const revision = (configuration.metadata.generation ?? 0) + 1;
  const hooks = enforcingHooks(main, await allQuotas(context), context.settings.builtins);
  const probe = probeHook(main, revision);
  const present = configuration.webhooks?.map((hook) =>
    hook.name === PROBE_HOOK ? { ...hook, matchConditions: probe.matchConditions } : hook,
  );
  const webhooks = [...hooks, probe];
  if (always || !isDeepStrictEqual(present, webhooks)) {
    await context.kube.patch(configurations, configuration, { webhooks });
  }
  return revision;
}

/** Makes the webhook's rules follow the quotas. A configuration that was deleted stays so: that is the way out. */
export async function syncWebhook(context: Enforcer): Promise<void> {
  await writeHooks(context, false);
}

/** Rejects with the probe hook's name once the API server has loaded `revision`. */
export function sendProbe(kube: Kube, revision: number): Promise<unknown> {
  const metadata = { namespace: SYSTEM_NAMESPACE, name: 'quota-probe', labels: { [PROBE_LABEL]: String(revision) } };
  return kube.create(events, { metadata, involvedObject: { namespace: SYSTEM_NAMESPACE } }, { dryRun: true });
}

async function writeAndProbe(context: Enforcer, conflicts = 0): Promise<void> {
  const { kube, clock } = context;
  let revision: number | undefined;
  try {
    // Even where the rules seem right: a writer that has not seen the newest quota may be about to drop one.
    revision = await writeHooks(context, true);
  } catch (error) {
    if (!isConflict(error) || conflicts === CONFLICT_RETRIES) throw error;
    return writeAndProbe(context, conflicts + 1);
  }
  if (!revision) throw new Error(`the ValidatingWebhookConfiguration ${CONFIGURATION} has no hook ${MAIN_HOOK}`);
  const deadline = clock.now() + LOAD_TIME;
  for (let polls = 1; ; polls++) {
    await clock.sleep(backoffDelay(POLL, polls, 0));
    const answer = await sendProbe(kube, revision).then(() => 'it lets the probe through', errorMessage);
    if (answer.includes(`"${PROBE_HOOK}"`)) return;
    if (clock.now() > deadline) throw new Error(`the API server has not loaded the quota webhook: ${answer}`);
  }
}

const confirmations = new WeakMap<Kube, SharedReads>();

/** Resolves once the API server sends the webhook all that the quotas which exist now limit. */
export function confirmWebhook(context: Enforcer): Promise<void> {
  const shared = confirmations.get(context.kube) ?? new SharedReads();
  confirmations.set(context.kube, shared);
  return shared.read(CONFIGURATION, () => writeAndProbe(context));
}

import { isDeepStrictEqual } from 'node:util';
import { SECOND } from '../../../lib/clock.ts';
import { errorMessage } from '../../../lib/errors.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import { isConflict } from '../../../lib/kube/errors.ts';
import { SharedReads } from '../../../lib/kube/shared-reads.ts';
import { listNames } from '../../../lib/list-names.ts';
import { backoffDelay } from '../../../lib/runtime/backoff.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';
import { allQuotas } from '../lookup.ts';
import { CLAIM_STATUS, type ResourceName } from '../names.ts';
import { enforcedNamespaces, type Quota } from '../quota.ts';
import { type Coverage, planHooks, uncovered } from './coverage.ts';
import { sendProbe } from './probe.ts';
import { planRoute, RELAY_STATE } from './relay-secret.ts';
import {
  CONFIGURATION,
  type Configuration,
  configurations,
  coverageOfHook,
  EDITED_AT,
  enforcingHook,
  isCountable,
  lastEdit,
  MAIN_HOOK,
  NEW_LIMITS_HOOK,
  newLimitsHook,
  PROBE_HOOK,
  probeHook,
} from './rules.ts';

type Enforcer = Pick<Cluster, 'kube' | 'settings' | 'clock'>;

const LOAD_TIMEOUT = 10 * SECOND;
const POLL = { start: 20, max: SECOND };
/**
 * Each API server behind a load balancer loads the configuration by itself, and none can be addressed. Requests that
 * are under way together have a connection each, so this many reach both of two servers 127 times in 128.
 */
const PROBES_AT_ONCE = 8;
const CONFLICT_RETRIES = 8;

export const NOT_IN_PLACE = `the webhook ${CONFIGURATION} is not in place`;

/** With the built-in controllers on, Kubernetes alone enforces a ResourceQuota's kinds that Stowage may not list. */
export function leftToKubernetes({ settings }: Enforcer, configuration: Configuration, quota: Quota): ResourceName[] {
  return settings.builtins && !quota.selector
    ? quota.resources.filter((name) => !isCountable(configuration, name))
    : [];
}

function coverageOfQuota(cluster: Enforcer, configuration: Configuration, quota: Quota): Coverage {
  const ownNamespace = { key: 'kubernetes.io/metadata.name', operator: 'In', values: [quota.namespace] };
  const left = new Set(leftToKubernetes(cluster, configuration, quota));
  return {
    selector: quota.selector ?? [...enforcedNamespaces(cluster.settings), ownNamespace],
    resources: [
      ...quota.resources.filter((name) => !left.has(name)),
      ...(quota.parameters.length > 0 ? [CLAIM_STATUS] : []),
    ],
  };
}

/** Returns why the stored configuration would not send the webhook every request that `quota` limits, if it would not. */
export function enforcementGap(
  cluster: Enforcer,
  configuration: Configuration | undefined,
  quota: Quota,
): string | undefined {
  if (!configuration) return NOT_IN_PLACE;
  const present = (configuration.webhooks ?? []).filter(({ name }) => name !== NEW_LIMITS_HOOK).map(coverageOfHook);
  const missing = uncovered(coverageOfQuota(cluster, configuration, quota), present);
  return missing.length > 0 ? `the webhook ${CONFIGURATION} does not yet cover ${listNames(missing)}` : undefined;
}

/**
 * Returns the revision that it wrote, or undefined if there is no configuration to write to.
 * The quotas are listed after the configuration is read, so a writer with an older list loses to this one.
 */
async function writeHooks(cluster: Enforcer, always: boolean): Promise<number | undefined> {
  const configuration = await cluster.kube.get(configurations, { name: CONFIGURATION });
  const main = configuration?.webhooks?.find(({ name }) => name === MAIN_HOOK);
  if (!main || !configuration) return undefined;
  const wanted = (await allQuotas(cluster)).map((quota) => coverageOfQuota(cluster, configuration, quota));
  const route = planRoute(configuration, main, cluster.clock.now());
  const revision = (configuration.metadata.generation ?? 0) + 1;
  const template = { ...main, clientConfig: route.clientConfig };
  const probe = probeHook(template, revision);
  const enforcing = planHooks(wanted).map((each) => enforcingHook(template, each));
  const webhooks = [main, ...enforcing, newLimitsHook(template, cluster.settings), probe];

  const present = configuration.webhooks?.map((hook) =>
    hook.name === PROBE_HOOK ? { ...hook, matchConditions: probe.matchConditions } : hook,
  );
  const annotations: Record<string, string> = { ...route.annotations, [EDITED_AT]: lastEdit(configuration) };
  const sameState = annotations[RELAY_STATE] === configuration.metadata.annotations?.[RELAY_STATE];
  // With nothing to change, a dry run still proves that the hooks can be written, which admission checks for a new limit.
  const dryRun = !always && sameState && isDeepStrictEqual(present, webhooks);
  await cluster.kube
    .patch(configurations, configuration, { metadata: { annotations }, webhooks }, { dryRun })
    .catch((error: unknown) => {
      if (!dryRun || !isConflict(error)) throw error;
    });
  return revision;
}

/** Makes the hooks match the quotas. It never recreates a deleted configuration, since deleting it is how to turn quota off. */
export async function syncWebhook(cluster: Enforcer, { always = false } = {}): Promise<number | undefined> {
  for (let conflicts = 0; ; conflicts++) {
    try {
      return await writeHooks(cluster, always);
    } catch (error) {
      if (!isConflict(error) || conflicts === CONFLICT_RETRIES) throw error;
    }
  }
}

/** Waits until the API servers have loaded `revision`. */
async function awaitLoaded({ kube, clock }: Enforcer, revision: number): Promise<void> {
  const deadline = clock.now() + LOAD_TIMEOUT;
  const probe = (): Promise<string> => sendProbe(kube, revision).then(() => 'it lets the probe through', errorMessage);
  for (let polls = 1; ; polls++) {
    await clock.sleep(backoffDelay(POLL, polls, 0));
    const answers = await Promise.all(Array.from({ length: PROBES_AT_ONCE }, probe));
    const behind = answers.find((answer) => !answer.includes(`"${PROBE_HOOK}"`));
    if (behind === undefined) return;
    if (clock.now() > deadline) throw new Error(`the API server has not loaded the quota webhook: ${behind}`);
  }
}

const confirmations = new WeakMap<Kube, SharedReads>();

/** Resolves once the API server sends the webhook every request that an existing quota limits. */
export function confirmWebhook(cluster: Enforcer): Promise<void> {
  const shared = confirmations.get(cluster.kube) ?? new SharedReads(cluster.clock);
  confirmations.set(cluster.kube, shared);
  return shared.read(CONFIGURATION, async () => {
    // It writes even where the hooks seem right: a writer that has not seen the newest quota may be about to drop one.
    const revision = await syncWebhook(cluster, { always: true });
    if (!revision) throw new Error(NOT_IN_PLACE);
    await awaitLoaded(cluster, revision);
  });
}

/**
 * Has the webhook enforce `quota`. Returns why it does not, or undefined.
 * `confirmed` says that the API server is known to have loaded hooks for the quota as it now reads.
 */
export async function ensureEnforced(cluster: Enforcer, quota: Quota, confirmed: boolean): Promise<string | undefined> {
  const configuration = await cluster.kube.getShared(configurations, { name: CONFIGURATION });
  if (confirmed && !enforcementGap(cluster, configuration, quota)) return undefined;
  return confirmWebhook(cluster).then(() => undefined, errorMessage);
}

import { hasRetiredName, provisionerOf } from '../../../lib/backends/ownership.ts';
import { SECOND } from '../../../lib/clock.ts';
import { ignoreNotFound } from '../../../lib/kube/errors.ts';
import { addingFinalizer, removingFinalizer } from '../../../lib/kube/finalizers.ts';
import type { PersistentVolume } from '../../../lib/kube/objects.ts';
import { persistentVolumes } from '../../../lib/kube/resources.ts';
import { dueAt, type Entry } from '../../../lib/ledger/entry.ts';
import { removeIdleEntry, withLease } from '../../../lib/runtime/lease.ts';
import { done, type Result, requeueAfter } from '../../../lib/runtime/result.ts';
import type { Scope } from '../../../lib/runtime/scope.ts';
import { VOLUME_FINALIZER } from '../../../lib/volumes/identity.ts';
import { namesVolume } from '../indexes.ts';
import type { ProvisionState } from '../provision/state.ts';
import { rememberIfRetained } from '../records/store.ts';
import { migrateVolume } from '../retired-name.ts';
import { type ReclaimStep, reclaimStep } from './decide.ts';
import { deleteReleasedVolume } from './delete-volume.ts';
import { FAILED_DELETE, noteRetainedTwins } from './hold.ts';

const UNCLAIMED =
  'Deletion waits, because the PV has no claim to be released from. ' +
  'Set its reclaim policy to Retain to remove the PV and keep the volume';

/**
 * Whether a claim's entry is about `pv`. Even a `creating` entry may be: a worker with a stale view may have recorded
 * its request, and died, after another had saved the PV.
 */
function isAbout(state: ProvisionState, pv: PersistentVolume): boolean {
  if (state.phase === 'creating') return !state.superseded && state.pv.metadata.name === pv.metadata.name;
  return 'handle' in state && namesVolume(pv, state.driver, state.handle);
}

/** Keeps the PV until its claim's entry has recorded it. Otherwise a PV that came and went would look never saved. */
async function waitForProvisioning(
  { entries, controller, clock }: Scope<ProvisionState>,
  pv: PersistentVolume,
  step: ReclaimStep,
): Promise<Result | undefined> {
  const entry = await entries.get(controller, pv.spec.claimRef?.uid ?? '');
  const state = entry?.state;
  if (!entry || !state || !isAbout(state, pv)) return undefined;
  // A late save that follows the volume's deletion makes a Released PV, which is deleted in its turn.
  if (step === 'delete' && state.phase !== 'saving') return undefined;
  const due = entry.leasedUntil ? 0 : dueAt(entry) - clock.now();
  return requeueAfter(Math.max(SECOND, due), 'its provisioning has not finished');
}

async function deleteUnderLease(scope: Scope, pv: PersistentVolume, entry: Entry | undefined): Promise<Result> {
  const name = provisionerOf(pv) ?? '';
  const settings = scope.settings.drivers.get(name);
  if (!settings) return done;
  const options = { entry, fingerprint: 'delete', timeout: settings.timeout, backoff: settings.backoff };
  return withLease(scope, options, (leased) => deleteReleasedVolume(leased, pv, { name, settings }));
}

async function honourPolicy(
  scope: Scope<ProvisionState>,
  pv: PersistentVolume | undefined,
  entry: Entry<ProvisionState> | undefined,
): Promise<Result> {
  const { kube, settings, recorder } = scope;
  const step = pv && reclaimStep(pv, settings);
  const gate = step && (await scope.gate(provisionerOf(pv) ?? ''));
  if (gate && !gate.isLeader) return gate.willLead ? gate.standBy() : removeIdleEntry(scope, entry);
  if (step === 'unclaimed') await recorder.warning(FAILED_DELETE, UNCLAIMED);
  if (!pv || !step || step === 'unclaimed') return removeIdleEntry(scope, entry);

  const waiting = step === 'add-finalizer' ? undefined : await waitForProvisioning(scope, pv, step);
  if (waiting) return waiting;
  if (step === 'delete') return deleteUnderLease(scope, pv, entry);
  await rememberIfRetained(scope, pv);
  const patch = (step === 'add-finalizer' ? addingFinalizer : removingFinalizer)(pv, VOLUME_FINALIZER);
  await kube.patch(persistentVolumes, pv, patch ?? {}).catch(ignoreNotFound);
  return removeIdleEntry(scope, entry);
}

/** Honours a PV's reclaim policy. The PV's finalizer, not the ledger, remembers that its volume has to go. */
export async function reclaim(scope: Scope<ProvisionState>): Promise<Result> {
  const [read, entry] = await Promise.all([scope.kube.get(persistentVolumes, scope.request), scope.readEntry()]);
  const pv = await noteRetainedTwins(scope, read);
  return pv && hasRetiredName(pv) ? migrateVolume(scope, pv) : honourPolicy(scope, pv, entry);
}

import { hasRetiredName, PROVISIONED_BY } from '../../lib/backends/ownership.ts';
import { MINUTE, SECOND } from '../../lib/clock.ts';
import { dueAt, type Entry } from '../../lib/ledger/entry.ts';
import type { ObjectKey } from '../../lib/runtime/request.ts';
import type { Creating, Holding, ProvisionState } from './provision/state.ts';

/** How long a write can still land after its deadline: the API server's own 34 s, and 2 s for clocks that differ. */
export const LATE_WRITE = 36 * SECOND;

/** How long AWS advises to wait for a new resource to show in EC2's descriptions. */
const DESCRIBE_LAG = 5 * MINUTE;

/**
 * A request under the retired name had a client token of its own. To send it with the driver's could make a second
 * volume, so it is only searched for, once its last call must show.
 */
function withCurrentName(entry: Entry<ProvisionState>): ProvisionState | undefined {
  const { state, createdAt } = entry;
  if (!state || !('pv' in state) || !hasRetiredName(state.pv)) return state;
  const { pv, request, driver } = state;
  const metadata = { ...pv.metadata, annotations: { ...pv.metadata.annotations, [PROVISIONED_BY]: driver } };
  const findOnlyFrom = Math.max(createdAt, dueAt(entry)) + DESCRIBE_LAG;
  return { ...state, pv: { ...pv, metadata }, ...(request && { request: { ...request, findOnlyFrom } }) };
}

/** Returns the entry's state, completed with what the entry itself tells about it. */
export function stateOf(entry: Entry<ProvisionState>): ProvisionState | undefined {
  const { leasedUntil, fingerprint } = entry;
  const state = withCurrentName(entry);
  // A worker that never let go of the lease may have begun a save at any time before the lease ended.
  if (state?.phase === 'saving' && leasedUntil && !state.betweenSaves) {
    return { ...state, quietAt: Math.max(state.quietAt, leasedUntil + LATE_WRITE) };
  }
  // In the first release's entries, only the entry has the request's fingerprint.
  return state?.phase === 'creating' ? { ...state, fingerprint: state.fingerprint ?? fingerprint } : state;
}

/** Returns what the claim's next request must know once `state` has left no volume, or undefined if that is nothing. */
export function withoutVolume(state: ProvisionState | undefined, generation?: number): Holding | undefined {
  if (!state || state.superseded) return undefined;
  const { driver, storageClassName, corrections } = state;
  const next = generation ?? (state.phase === 'holding' ? state.generation : undefined);
  return next || corrections
    ? { phase: 'holding', driver, storageClassName, generation: next || undefined, corrections }
    : undefined;
}

/** A superseded request has a ledger entry of its own, under its claim's UID and its own number. */
export const supersededKey = (claim: ObjectKey, { corrections = 0 }: Creating): ObjectKey => ({
  ...claim,
  uid: `${claim.uid}#${corrections + 1}`,
});

/** Returns the key of the claim that a ledger entry is about. */
export const claimKeyOf = (entry: ObjectKey): ObjectKey => ({ ...entry, uid: entry.uid.replace(/#\d+$/, '') });

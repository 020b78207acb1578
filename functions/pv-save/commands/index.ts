import { section } from '../../../lib/commands/format.ts';
import type { CommandHooks } from '../../../lib/commands/hooks.ts';
import { claims, persistentVolumes } from '../../../lib/kube/resources.ts';
import type { Entry } from '../../../lib/ledger/entry.ts';
import type { ObjectKey } from '../../../lib/runtime/request.ts';
import { claimKeyOf, PROVISION_ENTRIES, type ProvisionState, withoutVolume } from '../provision/state.ts';
import { listIfReadable, vanishedPart } from './vanished.ts';

export { classProblems, keptVolumes } from './hand-over.ts';
export { forgetVolume, recordsAtRebind, vanishedLeftBehind, vanishedPvsOf } from './vanished.ts';

export const hooks: CommandHooks<ProvisionState> = {
  async status(scope, entries, namespace) {
    const inState = (...states: string[]): number => entries.filter(({ state }) => states.includes(state)).length;
    const vanished = await listIfReadable(scope, namespace);
    const { data, lines } = vanishedPart(scope, vanished);
    const secrets = entries.filter(({ state }) => state === 'needs-secret').map(({ detail }) => detail);
    return {
      data,
      lines: [...lines, ...section('Deletions that wait for a Secret', secrets)],
      totals: [
        { key: 'unsavedVolumes', label: 'Unsaved PVs', count: inState('unsaved-pv', 'discarding', 'kept') },
        { key: 'uncertainCreates', label: 'Uncertain creates', count: inState('uncertain-create') },
        { key: 'vanishedVolumes', label: 'Vanished PVs', count: vanished.length },
      ],
    };
  },

  async explain(scope, { kind, namespace, name }) {
    if (kind !== claims.kind && kind !== persistentVolumes.kind) return {};
    const records = (await listIfReadable(scope, namespace)).filter(
      ({ claim, pv }) => (kind === claims.kind ? claim : pv.metadata)?.name === name,
    );
    return records.length > 0 ? { knows: true, ...vanishedPart(scope, records) } : {};
  },

  // A kept volume waits for an operator, whoever serves its driver.
  driverOf: async (_scope, { state }) => (state && 'kept' in state && state.kept ? undefined : state?.driver),
};

/** What becomes of an entry that an operator ends with `stowage settle`. */
interface Settlement {
  /** What the entry must go on holding. Without it the entry is removed. */
  keep?: ProvisionState;
  /** The object that gets the Event, if that is not the entry's own. */
  object?: ObjectKey;
  /** Other objects that were waiting for the entry. */
  enqueue?: ObjectKey[];
}

/** Empty for another controller's entry, which is simply removed. */
export function settlementOf(entry: Entry): Settlement {
  if (entry.controller !== PROVISION_ENTRIES.name) return {};
  const { object, state } = entry as Entry<ProvisionState>;
  return {
    // A claim keeps its count of corrections, or its next request could take the name of a superseded one.
    keep: state?.corrections ? withoutVolume(state) : undefined,
    object: claimKeyOf(object),
    // The source of a clone or a restore has a finalizer for as long as the entry names it.
    enqueue: state?.source && [state.source],
  };
}

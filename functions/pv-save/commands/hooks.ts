import { section } from '../../../lib/commands/format.ts';
import type { CommandHooks } from '../../../lib/commands/hooks.ts';
import type { ProvisionState } from '../provision/state.ts';
import { claimKeyOf, withoutVolume } from '../state.ts';
import { classProblems, keptVolumes } from './hand-over.ts';
import {
  explainVanished,
  forgetVolume,
  recordsAtRebind,
  vanishedLeftBehind,
  vanishedPvsOf,
  vanishedStatus,
} from './vanished.ts';

export const hooks: CommandHooks<ProvisionState> = {
  async status(scope, entries, namespace) {
    const inState = (...states: string[]): number => entries.filter(({ state }) => states.includes(state)).length;
    const vanished = await vanishedStatus(scope, namespace);
    const secrets = entries.filter(({ state }) => state === 'needs-secret').map(({ detail }) => detail);
    return {
      data: vanished.data,
      lines: [...(vanished.lines ?? []), ...section('Deletions that wait for a Secret', secrets)],
      totals: [
        { key: 'unsavedVolumes', label: 'Unsaved PVs', count: inState('unsaved-pv', 'discarding', 'kept') },
        { key: 'uncertainCreates', label: 'Uncertain creates', count: inState('uncertain-create') },
        ...vanished.totals,
      ],
    };
  },

  explain: explainVanished,
  vanishedPvsOf,
  forgetVolume,
  leftByUninstall: vanishedLeftBehind,
  rebind: recordsAtRebind,
  classProblems,
  keptVolumes,
  // A kept volume waits for an operator, whoever serves its driver.
  driverOf: async (_scope, { state }) => (state && 'kept' in state && state.kept ? undefined : state?.driver),
  settle: ({ object, state }) => ({
    // A claim keeps its count of corrections, or its next request could take the name of a superseded one.
    keep: state?.corrections ? withoutVolume(state) : undefined,
    object: claimKeyOf(object),
    // The source of a clone or a restore has a finalizer for as long as the entry names it.
    enqueue: state?.source && [state.source],
  }),
};

import type { EntryDescription } from '../../../lib/commands/hooks.ts';
import type { Entry } from '../../../lib/ledger/entry.ts';
import type { Onboarding } from '../resource.ts';

export function describeEntry({ state }: Entry<Onboarding>): EntryDescription {
  if (!state) return { state: 'retrying', detail: 'Its sync with the provider has not finished' };
  return {
    state: 'onboarding',
    detail: 'Its ticket was sent, and its status has no id yet',
    risk: `the provider may have a consumer${state.id ? ` with the id ${state.id}` : ''} that nothing will offboard`,
  };
}

import type { EntryDescription } from '../../../lib/commands/hooks.ts';
import { formatBytes } from '../../../lib/kube/quantity.ts';
import type { Entry } from '../../../lib/ledger/entry.ts';
import type { ResizeState } from '../state.ts';

export function describeEntry({ state: { modify, expand, volume } = {} }: Entry<ResizeState>): EntryDescription {
  const uncertain = [
    ...(modify?.uncertain || modify?.partial ? [`the change to class ${modify.target}`] : []),
    ...(expand?.uncertain ? [`the expansion to ${formatBytes(BigInt(expand.target))}`] : []),
  ].join(' and ');
  if (!uncertain) return { state: 'retrying', detail: 'A change to its volume is waiting for its next try' };
  return {
    state: 'uncertain-change',
    detail: `The result of ${uncertain} is not known`,
    risk: `the volume of PV ${volume} may differ from what the PV says, after ${uncertain}`,
  };
}

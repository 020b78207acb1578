import { Memo } from '../../lib/runtime/memo.ts';

// Only the sweep runs these, so pv-save's cold start does not load them.
const loaded = new Memo();

export const loadRecordSweep = (): Promise<typeof import('./records/sweep.ts')> =>
  loaded.get('records', () => import('./records/sweep.ts'));

export const loadTwinSweep = (): Promise<typeof import('./reclaim/missed-twins.ts')> =>
  loaded.get('twins', () => import('./reclaim/missed-twins.ts'));

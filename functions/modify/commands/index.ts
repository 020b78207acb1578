import { resizerOf } from '../../../lib/backends/ownership.ts';
import type { CommandHooks } from '../../../lib/commands/hooks.ts';
import { persistentVolumes } from '../../../lib/kube/resources.ts';
import type { ResizeState } from '../state.ts';

export const hooks: CommandHooks<ResizeState> = {
  async status(_scope, entries) {
    const count = entries.filter(({ state }) => state === 'uncertain-change').length;
    return { totals: [{ key: 'uncertainChanges', label: 'Uncertain changes', count }] };
  },

  async driverOf({ kube, settings }, { state }) {
    const pv = await kube.get(persistentVolumes, { name: state?.volume ?? '' });
    return pv && resizerOf(pv, settings.drivers);
  },
};

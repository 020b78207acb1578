import { resizerOf } from '../../../lib/backends/ownership.ts';
import { switchedOff } from '../../../lib/commands/findings.ts';
import {
  type CommandHooks,
  type CommandScope,
  type Explainer,
  explainer,
  type TenantScope,
} from '../../../lib/commands/hooks.ts';
import type { Claim } from '../../../lib/kube/objects.ts';
import { parseBytes } from '../../../lib/kube/quantity.ts';
import { attributesClasses, claims, persistentVolumes } from '../../../lib/kube/resources.ts';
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

async function wantedChanges({ kube, skipped }: TenantScope, { spec, status = {} }: Claim): Promise<string[]> {
  if (status.phase !== 'Bound') return [];
  const changes: string[] = [];
  const [wanted, current] = [spec.volumeAttributesClassName, status.currentVolumeAttributesClassName];
  const { modifyVolumeStatus: modification, capacity, allocatedResourceStatuses: resize } = status;
  if (wanted && wanted !== current) {
    const missing = await skipped.or('', 'Its VolumeAttributesClass', async () =>
      (await kube.get(attributesClasses, { name: wanted })) ? '' : ', which does not exist',
    );
    changes.push(
      `It has ${current ? `the class ${current}` : 'no VolumeAttributesClass'}, and wants ${wanted}${missing}`,
    );
  }
  if (modification) {
    changes.push(`The change to ${modification.targetVolumeAttributesClassName ?? wanted} is ${modification.status}`);
  }
  const size = spec.resources?.requests?.storage ?? 0;
  if (parseBytes(size) > parseBytes(capacity?.storage ?? 0)) {
    changes.push(`It has ${capacity?.storage}, and wants ${size}${resize?.storage ? `: ${resize.storage}` : ''}`);
  }
  return changes;
}

async function aboutChanges(scope: CommandScope, claim: Claim): Promise<string[]> {
  const changes = await wantedChanges(scope, claim);
  if (changes.length === 0) return [];
  const pv = await scope.kube.get(persistentVolumes, { name: claim.spec.volumeName ?? '' });
  if (!pv) return [];
  const obstacles = resizerOf(pv, scope.settings.drivers)
    ? switchedOff(scope, 'modify')
    : ["Its volume is not one of Stowage's drivers', so another resizer has to change it"];
  return [...changes, ...obstacles];
}

export const explainers: Explainer[] = [
  explainer(
    claims,
    (scope, claim) => scope.skipped.or([], 'The changes that it wants', () => aboutChanges(scope, claim)),
    wantedChanges,
  ),
];

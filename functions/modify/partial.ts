import { isDeepStrictEqual } from 'node:util';
import type { Parameters } from '../../lib/backends/backend.ts';
import type { PersistentVolume } from '../../lib/kube/objects.ts';
import { parseQuantity } from '../../lib/kube/quantity.ts';
import { persistentVolumes } from '../../lib/kube/resources.ts';
import type { LeasedScope } from '../../lib/runtime/lease.ts';
import { driverOf, isEbs, isNumber } from '../../lib/volumes/parameters.ts';
import { partialAnnotation, partialParametersOf } from './partial-parameters.ts';
import type { ResizeState } from './state.ts';

const TAG_PREFIX = 'tag:';

export const isTagSetting = (key: string): boolean => key.startsWith(TAG_PREFIX);

/**
 * Parameters under the names of what they set. EBS only numbers its parameters for tags, so two classes can use one
 * key for different tags.
 */
export function bySetting(pv: PersistentVolume, parameters: Parameters = {}): Parameters {
  if (!isEbs(driverOf(pv))) return parameters;
  const settings = Object.entries(parameters).map(([key, value]) =>
    /^tag(specification|deletion)/i.test(key) ? [TAG_PREFIX + value.split('=')[0], ''] : [key, value],
  );
  return Object.fromEntries(settings);
}

/** Of two numbers for a key the larger stays, since a budget must cover either. */
function withSent(partial: Parameters, sent: Parameters): Parameters {
  const isBelow = (value: string, earlier = ''): boolean =>
    isNumber(earlier) && (!isNumber(value) || parseQuantity(value) < parseQuantity(earlier));
  const raised = Object.entries(sent).filter(([key, value]) => !isBelow(value, partial[key]));
  return { ...partial, ...Object.fromEntries(raised) };
}

/** Notes on the PV that its volume may have the parameters of a call that failed. Their class may not last. */
export async function notePartial(
  { kube, lease }: LeasedScope<ResizeState>,
  pv: PersistentVolume,
  sent: Parameters,
): Promise<void> {
  await kube.update(persistentVolumes, pv, (live) => {
    lease.assertHeld();
    const before = partialParametersOf(live);
    const after = withSent(before, bySetting(pv, sent));
    const isMoot = live.spec.claimRef?.uid !== pv.spec.claimRef?.uid || isDeepStrictEqual(before, after);
    return isMoot ? undefined : { metadata: { annotations: partialAnnotation(after) } };
  });
}

/** The annotation for a PV on which only the keys `left` are still in doubt. A value that was never noted is empty. */
export function partialAfterChange(pv: PersistentVolume, left: readonly string[]): Record<string, string | null> {
  const partial = new Map(Object.entries(partialParametersOf(pv)));
  return partialAnnotation(Object.fromEntries(left.map((key) => [key, partial.get(key) ?? ''])));
}

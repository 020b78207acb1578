import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import type { Parameters } from '../../lib/backends/backend.ts';
import type { Claim, PersistentVolume } from '../../lib/kube/objects.ts';
import { parseQuantity } from '../../lib/kube/quantity.ts';
import { persistentVolumes } from '../../lib/kube/resources.ts';
import type { LeasedScope } from '../../lib/runtime/lease.ts';
import { tryParseJson } from '../../lib/validate.ts';
import { driverOf } from '../../lib/volumes/identity.ts';
import { isEbs, isNumber } from '../../lib/volumes/parameters.ts';
import { PARTIAL_PARAMETERS, PARTIALLY_MODIFIED } from './names.ts';
import type { ResizeState } from './state.ts';

export const partialMessageOf = ({ status }: Claim): string | undefined =>
  status?.conditions?.find(({ type }) => type === PARTIALLY_MODIFIED)?.message;

const storedParameters = z.record(z.string(), z.string());

/** Empty if the PV has no such annotation, or one that cannot be read. */
export function partialParametersOf({ metadata }: PersistentVolume): Record<string, string> {
  return tryParseJson(storedParameters, metadata.annotations?.[PARTIAL_PARAMETERS]) ?? {};
}

/** The annotation for a merge patch, which removes it if there are no parameters. */
export function partialAnnotation(parameters: Record<string, string>): Record<string, string | null> {
  return { [PARTIAL_PARAMETERS]: Object.keys(parameters).length > 0 ? JSON.stringify(parameters) : null };
}

const TAG_PREFIX = 'tag:';

export const isTagKey = (key: string): boolean => key.startsWith(TAG_PREFIX);

/** Replaces EBS's numbered tag parameters with `tag:NAME`, since two classes can use one number for different tags. */
export function withTagsByName(pv: PersistentVolume, parameters: Parameters = {}): Parameters {
  if (!isEbs(driverOf(pv))) return parameters;
  const settings = Object.entries(parameters).map(([key, value]) =>
    /^tag(specification|deletion)/i.test(key) ? [TAG_PREFIX + value.split('=')[0], ''] : [key, value],
  );
  return Object.fromEntries(settings);
}

/** Of two numbers for one key the larger is kept, since a budget must cover whichever the volume has. */
function mergeSent(partial: Parameters, sent: Parameters): Parameters {
  const isBelow = (value: string, earlier = ''): boolean =>
    isNumber(earlier) && (!isNumber(value) || parseQuantity(value) < parseQuantity(earlier));
  const raised = Object.entries(sent).filter(([key, value]) => !isBelow(value, partial[key]));
  return { ...partial, ...Object.fromEntries(raised) };
}

/** Records on the PV that its volume may have the parameters of a failed call. Their class may be deleted later. */
export async function recordPartialParameters(
  { kube, lease }: LeasedScope<ResizeState>,
  pv: PersistentVolume,
  sent: Parameters,
): Promise<void> {
  await kube.update(persistentVolumes, pv, (live) => {
    lease.assertHeld();
    const before = partialParametersOf(live);
    const after = mergeSent(before, withTagsByName(pv, sent));
    const isMoot = live.spec.claimRef?.uid !== pv.spec.claimRef?.uid || isDeepStrictEqual(before, after);
    return isMoot ? undefined : { metadata: { annotations: partialAnnotation(after) } };
  });
}

/** The annotation once only the keys `left` may still have a failed call's value. An unrecorded value is empty. */
export function partialAnnotationAfterChange(pv: PersistentVolume, left: string[]): Record<string, string | null> {
  const partial = new Map(Object.entries(partialParametersOf(pv)));
  return partialAnnotation(Object.fromEntries(left.map((key) => [key, partial.get(key) ?? ''])));
}

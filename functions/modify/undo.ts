import type { Parameters } from '../../lib/backends/backend.ts';
import { takesIops } from '../../lib/backends/ebs/limits.ts';
import type { PersistentVolume, VolumeAttributesClass } from '../../lib/kube/objects.ts';
import { driverOf } from '../../lib/volumes/identity.ts';
import {
  ebsKeyOf,
  FOLLOWS_SIZE,
  isEbs,
  recordedParameters,
  typeOf,
  valuesAfterChange,
  valuesOf,
} from '../../lib/volumes/parameters.ts';
import { createdAt } from '../quota/api.ts';
import { classNamed } from './modification.ts';
import type { Observed } from './observe.ts';
import { isTagKey, partialParametersOf, withTagsByName } from './partial-parameters.ts';

/** How a call undoes the keys that failed modifications have sent, and that its own class does not name. */
export interface Undo {
  /** Sent beside the class's own, to put earlier values back. */
  parameters: Parameters;
  /** The keys whose earlier values are not known. */
  left: string[];
}

type Values = ReadonlyMap<string, string>;

/**
 * What the volume would have under `to` if no modification had failed. Undefined if the PV's record of its parameters
 * is missing, or out of date because csi-resizer has changed the class.
 */
function intendedValues({ pv }: Observed, to: VolumeAttributesClass): Values | undefined {
  const record = recordedParameters(pv);
  if (!record || (record.attributesClass ?? '') !== (pv.spec.volumeAttributesClassName ?? '')) return undefined;
  return valuesAfterChange(driverOf(pv), record, to.parameters ?? {}, record.bytes);
}

/** A class that is newer than the PV may not be the version that was applied. */
function lastAppliedParameters(observed: Observed): Parameters {
  const current = classNamed(observed, observed.pv.spec.volumeAttributesClassName ?? '');
  return (current && createdAt(current) <= createdAt(observed.pv) && current.parameters) || {};
}

/** The parameters that put one key back on EBS. EC2 accepts IOPS and throughput only for some volume types. */
function restoreOnEbs(key: string, intended: Values): Parameters | undefined {
  const sending = (name: string, value: string | undefined): Parameters => (value ? { [name]: value } : {});
  const iops = takesIops(typeOf(intended)) ? intended.get('iops') : undefined;
  switch (ebsKeyOf(key)) {
    case 'type':
      return { type: typeOf(intended) };
    case 'throughput':
      return sending('throughput', intended.get('throughput'));
    case 'iops':
      return sending('iops', iops);
    case 'iopspergb':
      // The driver keeps the ratio in a tag, which matters only to a volume whose IOPS follow its size.
      return intended.get(FOLLOWS_SIZE) === 'true' ? undefined : sending('iops', iops);
    case FOLLOWS_SIZE:
      return { [key]: intended.get(FOLLOWS_SIZE) ?? 'false' };
    default:
      return undefined;
  }
}

/** The keys of failed changes that a call with only the parameters of `to` leaves as they are. */
export function keysLeftBehind(pv: PersistentVolume, sent: readonly string[], to: VolumeAttributesClass): string[] {
  const onEbs = isEbs(driverOf(pv));
  // EBS reads a parameter in any case, but tags whose names differ in case are different tags.
  const settingOf = (key: string): string =>
    onEbs && !isTagKey(key) ? ebsKeyOf(key).replace('iopspergb', 'iops') : key;
  const named = new Set(Object.keys(withTagsByName(pv, to.parameters)).map(settingOf));
  const partial = partialParametersOf(pv);
  // A failed change of type may have reset IOPS and throughput too. A retry for the same type must stay the same call.
  const failedType = valuesOf(driverOf(pv), partial).get('type');
  const wantedType = valuesOf(driverOf(pv), to.parameters ?? {}).get('type');
  const withType = onEbs && failedType && failedType !== wantedType ? ['iops', 'throughput'] : [];
  return [...new Set([...Object.keys(partial), ...sent, ...withType])].filter((key) => !named.has(settingOf(key)));
}

export const withoutUndo = (left: string[]): Undo => ({ parameters: {}, left });

/** A driver keeps the value of a key that a call leaves out, so only a call that names these keys can undo them. */
export function undoOf(observed: Observed, keys: readonly string[], to: VolumeAttributesClass): Undo {
  const [intended, applied] = [intendedValues(observed, to), lastAppliedParameters(observed)];
  const restore = (key: string): Parameters | undefined => {
    if (intended && isEbs(driverOf(observed.pv))) return restoreOnEbs(key, intended);
    const value = intended?.get(key.toLowerCase()) ?? (Object.hasOwn(applied, key) ? applied[key] : undefined);
    return value === undefined ? undefined : { [key]: value };
  };
  return { parameters: Object.assign({}, ...keys.map(restore)), left: keys.filter((key) => !restore(key)) };
}

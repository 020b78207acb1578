import type { Claim, PersistentVolume } from '../../../lib/kube/objects.ts';
import { formatDecimal } from '../../../lib/kube/quantity.ts';
import { driverOf, recordedParameters, valuesAfterChange } from '../../../lib/volumes/parameters.ts';
import type { Classes } from './classes.ts';
import { attributesLabel, largestSize, mostOf, outlookOf, type States } from './parameters.ts';
import type { Volumes } from './volumes.ts';
import { isServed } from './withheld.ts';

/** The states by which a claim is charged once it has settled on this VolumeAttributesClass, or on none. */
function statesUnder(name: string | undefined, claim: Claim, pv: PersistentVolume, classes: Classes): States {
  const settled: Claim = {
    ...claim,
    spec: { ...claim.spec, volumeAttributesClassName: name },
    status: { ...claim.status, currentVolumeAttributesClassName: name, modifyVolumeStatus: undefined },
  };
  return outlookOf(settled, { ...pv, spec: { ...pv.spec, volumeAttributesClassName: name } }, classes).states;
}

/** The classes whose parameters the volume has or is being given. */
function appliedClasses({ status }: Claim): (string | undefined)[] {
  const change = status?.modifyVolumeStatus;
  const target = change?.status === 'InProgress' ? [change.targetVolumeAttributesClassName] : [];
  return [status?.currentVolumeAttributesClassName, ...target];
}

/**
 * Why a claim may not move to the VolumeAttributesClass that it now names. A driver keeps a value that the class leaves
 * out, and only the PV's record remembers it. Where nobody renews that record, the budget would give the room away.
 */
export function problemWithLeftOut(
  claim: Claim,
  old: Claim,
  keys: readonly string[],
  { classes, volumes }: { classes: Classes; volumes: Volumes },
): string | undefined {
  const name = claim.spec.volumeAttributesClassName;
  if (!name || name === old.spec.volumeAttributesClassName) return undefined;
  const [pv, next] = [volumes.get(old.spec.volumeName ?? ''), classes.live.get(attributesLabel(name))];
  if (!pv || !next) return undefined;
  const driver = driverOf(pv);
  if (recordedParameters(pv) && isServed({ driver }, classes)) return undefined;

  const bytes = largestSize(claim, pv);
  const kept = appliedClasses(old)
    .flatMap((applied) => statesUnder(applied, claim, pv, classes))
    .map((values) => valuesAfterChange(driver, { values, bytes }, next.parameters, bytes));
  const charged = statesUnder(name, claim, pv, classes);
  const key = keys.find((each) => mostOf(kept, each) > mostOf(charged, each));
  return (
    key &&
    `the volume would keep ${key}=${formatDecimal(mostOf(kept, key))}, which ${next.label} does not account for. ` +
      `Choose a class that names ${key}`
  );
}

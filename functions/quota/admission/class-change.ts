import { PROVISIONER_KEYS } from '../../../lib/kube/claims.ts';
import type { Claim, PersistentVolume } from '../../../lib/kube/objects.ts';
import { formatDecimal } from '../../../lib/kube/quantity.ts';
import type { AdmissionRequest } from '../../../lib/runtime/webhook.ts';
import { driverOf } from '../../../lib/volumes/identity.ts';
import { recordedParameters, valuesAfterChange } from '../../../lib/volumes/parameters.ts';
import { ADMITTED_CLASSES, admittedClassesOf } from '../admitted-classes.ts';
import { awaitsProvisioner, type Classes, isServed } from '../evaluators/classes.ts';
import {
  attributesLabel,
  forecastOf,
  largestSize,
  type Measurement,
  mostOf,
  type States,
  storageLabels,
} from '../evaluators/parameters.ts';
import type { MeasureInputs } from '../quota.ts';
import { subtractNonNegative } from '../resource-list.ts';

/** Returns the claim as an update is charged: a class that the update newly names must fit as that class is now. */
export function withNamedClassesAdmitted(claim: Claim, old: Claim, { live }: Classes): Claim {
  const labelsOf = (each: Claim): string[] => [
    ...storageLabels(each),
    attributesLabel(each.spec.volumeAttributesClassName),
  ];
  const named = labelsOf(claim).flatMap((label) => (labelsOf(old).includes(label) ? [] : (live.get(label)?.uid ?? [])));
  const annotations = {
    ...claim.metadata.annotations,
    [ADMITTED_CLASSES]: [...admittedClassesOf(claim), ...named].join(','),
  };
  return { ...claim, metadata: { ...claim.metadata, annotations } };
}

/** Why an update may not change the claim's admitted classes, or remove its provisioner, however much room there is. */
export function problemWithAdmitted(
  { object, oldObject, subResource }: AdmissionRequest,
  { before, after }: { before: Measurement; after: Measurement },
  { live }: Classes,
): string | undefined {
  const [claim, old] = [object as Claim, oldObject as Claim];
  const [now, was] = [new Set(admittedClassesOf(claim)), new Set(admittedClassesOf(old))];
  const withdrawn = awaitsProvisioner(claim) && !awaitsProvisioner(old) && PROVISIONER_KEYS[0];
  const removed = was.isSubsetOf(now) ? withdrawn : ADMITTED_CLASSES;
  // A driver call with that class may be under way. Only the controller that makes the call knows, and it writes the status.
  if (!subResource && removed && subtractNonNegative(before.usage, after.usage).size > 0) {
    return `the annotation ${removed} holds room for its volume, and cannot be removed yet`;
  }
  // No driver call follows a user's write to a bound claim, such as applying a manifest that was exported with the annotation.
  if (!subResource && old.spec.volumeName) return undefined;
  for (const uid of now.difference(was)) {
    const version = live.values().find((each) => each.uid === uid);
    if (!version) return `the annotation ${ADMITTED_CLASSES} names a class that is gone`;
    const problem = after.problems.find((each) => each.includes(version.label));
    if (problem) return problem;
  }
  return undefined;
}

/** The states by which a claim is charged once it has settled on this VolumeAttributesClass, or on none. */
function statesUnder(name: string | undefined, claim: Claim, pv: PersistentVolume, classes: Classes): States {
  const settled: Claim = {
    ...claim,
    spec: { ...claim.spec, volumeAttributesClassName: name },
    status: { ...claim.status, currentVolumeAttributesClassName: name, modifyVolumeStatus: undefined },
  };
  return forecastOf(settled, { ...pv, spec: { ...pv.spec, volumeAttributesClassName: name } }, classes).states;
}

/** The classes whose parameters the volume has or is being given. */
function appliedClasses({ status }: Claim): (string | undefined)[] {
  const change = status?.modifyVolumeStatus;
  const target = change?.status === 'InProgress' ? [change.targetVolumeAttributesClassName] : [];
  return [status?.currentVolumeAttributesClassName, ...target];
}

/**
 * Why a claim may not move to the VolumeAttributesClass that it now names. A driver keeps a value that the class leaves
 * out, and only the PV's record remembers it. If Stowage does not update that record, the budget would count too little.
 */
export function problemWithLeftOut(
  claim: Claim,
  old: Claim,
  keys: readonly string[],
  { classes, volumes }: Pick<MeasureInputs, 'classes' | 'volumes'>,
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

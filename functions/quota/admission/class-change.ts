import { PROVISIONER_KEYS, storageClassOf } from '../../../lib/kube/claims.ts';
import type { Claim } from '../../../lib/kube/objects.ts';
import { attributesClasses, storageClasses } from '../../../lib/kube/resources.ts';
import type { AdmissionRequest } from '../../../lib/runtime/webhook.ts';
import { ADMITTED_CLASSES, admittedClassesOf } from '../admitted-classes.ts';
import { type Classes, classLabel } from '../evaluators/classes.ts';
import type { Priced } from '../evaluators/parameters.ts';
import { awaitsProvisioner } from '../evaluators/withheld.ts';
import { subtractNonNegative } from '../resource-list.ts';

const namedBy = (claim: Claim): string[] => [
  classLabel(storageClasses.kind, storageClassOf(claim)),
  classLabel(attributesClasses.kind, claim.spec.volumeAttributesClassName ?? ''),
];

/** The claim as an update is charged for it: a class that the update names anew must fit as it is now. */
export function withNamedClassesAdmitted(claim: Claim, old: Claim, { live }: Classes): Claim {
  const named = namedBy(claim).flatMap((label) => (namedBy(old).includes(label) ? [] : (live.get(label)?.uid ?? [])));
  const annotations = {
    ...claim.metadata.annotations,
    [ADMITTED_CLASSES]: [...admittedClassesOf(claim), ...named].join(','),
  };
  return { ...claim, metadata: { ...claim.metadata, annotations } };
}

/** Why the annotations that let a claim have a newer class may not change in this way, however much room there is. */
export function problemWithAdmitted(
  { object, oldObject, subResource }: AdmissionRequest,
  { before, after }: { before: Priced; after: Priced },
  { live }: Classes,
): string | undefined {
  const [claim, old] = [object as Claim, oldObject as Claim];
  const [now, was] = [new Set(admittedClassesOf(claim)), new Set(admittedClassesOf(old))];
  const withdrawn = awaitsProvisioner(claim) && !awaitsProvisioner(old) && PROVISIONER_KEYS[0];
  const removed = was.isSubsetOf(now) ? withdrawn : ADMITTED_CLASSES;
  // A call with that class may be under way. Only a controller writes the status, and it knows.
  if (!subResource && removed && subtractNonNegative(before.usage, after.usage).size > 0) {
    return `the annotation ${removed} holds room for its volume, and cannot be removed yet`;
  }
  // No call follows such a write. It comes from a manifest that was exported with the annotation.
  if (!subResource && old.spec.volumeName) return undefined;
  for (const uid of now.difference(was)) {
    const version = live.values().find((each) => each.uid === uid);
    if (!version) return `the annotation ${ADMITTED_CLASSES} names a class that is gone`;
    const problem = after.problems.find((each) => each.includes(version.label));
    if (problem) return problem;
  }
  return undefined;
}

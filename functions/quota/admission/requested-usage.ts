import type { Claim, KubeObject, Pod } from '../../../lib/kube/objects.ts';
import type { AdmissionRequest } from '../../../lib/runtime/webhook.ts';
import type { Measurement } from '../evaluators/parameters.ts';
import { unstatedResources } from '../evaluators/pod-usage.ts';
import { asTrash } from '../evaluators/trash.ts';
import { CLAIMS, PODS, storageNameOf } from '../names.ts';
import { type MeasureInputs, measure, type Quota } from '../quota.ts';
import { add, EMPTY, mask, type ResourceList, subtractNonNegative } from '../resource-list.ts';
import { problemWithAdmitted, problemWithLeftOut, withNamedClassesAdmitted } from './class-change.ts';
import { resourceNameOf } from './review.ts';

/** A reservation keeps more than the limited names only up to this many, so that a batch always fits one record. */
const MAX_NAMES_KEPT = 16;

export interface RequestedUsage {
  /** The object's whole usage. */
  usage: ResourceList;
  /** By how much the request raises the limited names. */
  charge: ResourceList;
}

/**
 * A new claim may be deleted, and so reach the trash, before the next recount. A limit on storage bounds that, since its
 * room comes back only with that recount. Where only the trash is limited, the claim is charged to the trash's budget
 * until then, which tells admission when its count of the trash may be too low.
 */
function possibleTrash({ hard }: Quota, usage: ResourceList): ResourceList {
  return new Map([...asTrash(usage)].filter(([name]) => !hard.has(storageNameOf(name))));
}

/** Why no amount of room would let the request through. */
function problemWith(
  quota: Quota,
  request: AdmissionRequest,
  { before, after }: { before: Measurement | undefined; after: Measurement },
  inputs: MeasureInputs,
): string | undefined {
  if (resourceNameOf(request) === PODS) return unstatedResources(request.object as Pod, quota.hard.keys());
  // A problem that the claim's classes had before does not block an update.
  const problem = after.problems.find((each) => !before?.problems.includes(each));
  if (problem || !before || resourceNameOf(request) !== CLAIMS || quota.parameters.length === 0) return problem;
  return (
    problemWithAdmitted(request, { before, after }, inputs.classes) ??
    problemWithLeftOut(request.object as Claim, request.oldObject as Claim, quota.parameters, inputs)
  );
}

/** What a request asks of one quota. Undefined if it raises none of the quota's names. Throws if its object is malformed. */
export function requestedUsage(
  quota: Quota,
  request: AdmissionRequest,
  inputs: MeasureInputs,
): RequestedUsage | { problem: string } | undefined {
  const resource = resourceNameOf(request);
  const { object, oldObject, subResource } = request;
  const updatesBudget = resource === CLAIMS && quota.parameters.length > 0 && oldObject;
  if (subResource === 'status' && !updatesBudget) return undefined;
  const wanted = updatesBudget ? withNamedClassesAdmitted(object as Claim, oldObject as Claim, inputs.classes) : object;
  const after = measure(quota, resource, wanted as KubeObject, inputs);
  if (!after) return undefined;
  const before = oldObject ? measure(quota, resource, oldObject, inputs) : undefined;
  const problem = problemWith(quota, request, { before, after }, inputs);
  if (problem) return { problem };
  const rise = subtractNonNegative(after.usage, before?.usage);
  const charge = mask(quota.hard, add([rise, oldObject ? EMPTY : possibleTrash(quota, rise)]));
  const usage = after.usage.size > MAX_NAMES_KEPT ? mask(quota.hard, after.usage) : after.usage;
  return charge.size > 0 ? { usage, charge } : undefined;
}

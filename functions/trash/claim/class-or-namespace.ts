import { TRASH_NAMESPACE } from '../../../lib/hold/names.ts';
import { storageClassOf } from '../../../lib/kube/claims.ts';
import { hasFinalizer } from '../../../lib/kube/finalizers.ts';
import type { Claim, KubeObject } from '../../../lib/kube/objects.ts';
import { claims, namespaces, type Resource, storageClasses } from '../../../lib/kube/resources.ts';
import { describeKey, keyOf } from '../../../lib/runtime/request.ts';
import { done, type Result } from '../../../lib/runtime/result.ts';
import type { Scope } from '../../../lib/runtime/scope.ts';
import { COVERED_FOR, TRASH_FINALIZER } from '../names.ts';
import { trashSettings } from '../settings.ts';
import {
  describeBadValue,
  INVALID_KEEP_DELETED,
  keepAnnotationOf,
  keepTimeOfClaim,
  parseKeepTime,
} from './keep-time.ts';

function keepEntry(object: KubeObject): [name: string, keep: string] | undefined {
  const keep = keepAnnotationOf(object);
  return keep === undefined ? undefined : [object.metadata.name, keep];
}

/** Enqueues those claims of a StorageClass or a Namespace whose keep time no longer matches `KEEP_DELETED`. */
export async function reconcileClassOrNamespace(scope: Scope): Promise<Result> {
  const { kube, request, recorder, settings } = scope;
  const isClass = request.kind === storageClasses.kind;
  const object = await kube.get<KubeObject>(isClass ? storageClasses : namespaces, request);
  if (!object) return done;
  const keep = keepAnnotationOf(object);
  if (keep !== undefined && parseKeepTime(keep) === undefined) {
    const message = `${describeBadValue(describeKey(request), keep)}. Volumes are kept meanwhile`;
    await recorder.warning(INVALID_KEEP_DELETED, message, { single: true });
  }

  const otherKind: Resource = isClass ? namespaces : storageClasses;
  const keepOfOthers = new Map(await kube.listAs(otherKind, { metadataOnly: true }, keepEntry));
  const isOutdated = (claim: Claim): boolean => {
    const { namespace = '', annotations } = claim.metadata;
    if (namespace === TRASH_NAMESPACE || (isClass && storageClassOf(claim) !== request.name)) return false;
    const coveredMs = parseKeepTime(annotations?.[COVERED_FOR] ?? '');
    const { ms } = keepTimeOfClaim(claim, {
      namespace: isClass ? keepOfOthers.get(namespace) : keep,
      storageClass: isClass ? keep : keepOfOthers.get(storageClassOf(claim)),
      coveredMs,
      claimLimit: trashSettings.of(settings).claimLimit,
    });
    const isBound = claim.status?.phase === 'Bound';
    return isBound ? ms !== (coveredMs ?? 0) : hasFinalizer(claim, TRASH_FINALIZER) !== ms > 0;
  };
  const requests = await kube.listAs(claims, { namespace: isClass ? undefined : request.name }, (claim) =>
    isOutdated(claim) ? keyOf(claims, claim) : undefined,
  );
  await scope.enqueue(requests);
  return done;
}

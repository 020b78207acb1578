import { isDeepStrictEqual } from 'node:util';
import { mapConcurrently } from '../../lib/concurrently.ts';
import { errorMessage } from '../../lib/errors.ts';
import type { Kube } from '../../lib/kube/client.ts';
import { isAlreadyExists, isConflict, isNamespaceTerminating, isNotFound } from '../../lib/kube/errors.ts';
import type { Scope } from '../../lib/runtime/scope.ts';
import { withoutTrash } from './evaluators/trash.ts';
import { appliedSharedQuotas, type Quota, sharedQuotas } from './quota.ts';
import type { Recount } from './recount/recount.ts';
import { EMPTY, formatList, subtractNonNegative } from './resource-list.ts';
import { countedNames, replacing, shownLimits } from './status.ts';
import { observedByAll } from './store/counter.ts';

type Applied = NonNullable<typeof appliedSharedQuotas.object>;
type Content = { spec: object; status: object };

/** Above this many namespaces, a change is published at once only where it was made, and elsewhere at the next sweep. */
const MAX_UPDATED_AT_ONCE = 20;
const CONCURRENT_WRITES = 8;

/** Returns what each namespace is shown of a SharedQuota: the totals and its own part, and no other tenant's name. */
function appliedContent(recount: Recount, cluster: string, enforced: boolean): (namespace: string) => Content {
  const { quota, counter, observedByNamespace } = recount;
  const { scopes, scopeSelector } = quota.object.spec ?? {};
  const limits = shownLimits(recount, cluster);
  // Nothing is reserved in the trash.
  const used = new Map([...observedByAll(counter), ...withoutTrash(counter.total)]);
  const names = countedNames(recount);
  const totals = {
    enforced,
    hard: formatList(limits),
    used: formatList(used, names),
    left: formatList(subtractNonNegative(limits, used), names),
  };
  return (namespace) => ({
    spec: { ...(scopes && { scopes }), ...(scopeSelector && { scopeSelector }) },
    status: { ...totals, usedHere: formatList(observedByNamespace.get(namespace) ?? EMPTY, names) },
  });
}

/** Another worker wrote it, or its namespace is going. The next sweep looks again. */
const isTransient = (error: unknown): boolean =>
  isAlreadyExists(error) || isConflict(error) || isNotFound(error) || isNamespaceTerminating(error);

async function write(
  kube: Kube,
  { name, uid }: Quota,
  namespace: string,
  present?: Applied,
  wanted?: Content,
): Promise<void> {
  if (!wanted) return present && kube.delete(appliedSharedQuotas, present);
  // Kubernetes' garbage collector removes it with its quota.
  const ownerReferences = [{ apiVersion: sharedQuotas.apiVersion, kind: sharedQuotas.kind, name, uid }];
  if (!present) {
    await kube.create(appliedSharedQuotas, { metadata: { namespace, name, ownerReferences }, ...wanted });
    return;
  }
  const shown = { spec: present.spec, status: present.status };
  if (isDeepStrictEqual(shown, wanted) && present.metadata.ownerReferences?.[0]?.uid === uid) return;
  await kube.patch(appliedSharedQuotas, present, {
    metadata: { ownerReferences },
    ...(replacing(shown, wanted) as object),
  });
}

/** Without `namespaces`, those of the whole cluster. */
async function readApplied(kube: Kube, name: string, namespaces: string[] | undefined): Promise<Map<string, Applied>> {
  const found = namespaces
    ? await Promise.all(namespaces.map((namespace) => kube.get(appliedSharedQuotas, { namespace, name })))
    : await kube.list(appliedSharedQuotas, { fieldSelector: `metadata.name=${name}` });
  return new Map(found.flatMap((applied) => (applied ? [[applied.metadata.namespace ?? '', applied]] : [])));
}

/** Keeps an AppliedSharedQuota in each namespace of a SharedQuota. A failure is reported, and holds up nothing else. */
export async function publishApplied(scope: Scope, recount: Recount, enforced: boolean): Promise<void> {
  const { kube, request, recorder } = scope;
  const { quota } = recount;
  const selected = new Set(quota.namespaces);
  const updatedAtOnce = selected.size <= MAX_UPDATED_AT_ONCE ? quota.namespaces : [];
  const only = request.changedIn?.length ? [...new Set([...request.changedIn, ...updatedAtOnce])] : undefined;
  const contentFor = appliedContent(recount, scope.cluster, enforced);
  let failure: unknown;
  const noteFailure = (error: unknown): undefined => {
    if (!isTransient(error)) failure ??= error;
  };

  const present = await readApplied(kube, quota.name, only).catch(noteFailure);
  if (present) {
    await mapConcurrently(only ?? [...selected.union(present)], CONCURRENT_WRITES, (namespace) => {
      const wanted = selected.has(namespace) ? contentFor(namespace) : undefined;
      return write(kube, quota, namespace, present.get(namespace), wanted).catch(noteFailure);
    });
  }
  if (failure)
    await recorder.warning('NotShown', `Its AppliedSharedQuotas may be stale: ${errorMessage(failure)}`, {
      single: true,
    });
}

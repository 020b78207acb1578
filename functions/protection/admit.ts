import type { AdmissionRequest, AdmissionResponse } from '../../lib/admission.ts';
import { hasFinalizer } from '../../lib/kube/finalizers.ts';
import { PROTECTED } from './decide.ts';

/** Gives a new object its in-use finalizer. It never refuses. */
export function admit({ uid, kind, operation, subResource, object }: AdmissionRequest): AdmissionResponse {
  const finalizer = PROTECTED.find(({ resource }) => resource.kind === kind.kind)?.finalizer;
  if (!finalizer || operation !== 'CREATE' || subResource || !object?.metadata || hasFinalizer(object, finalizer)) {
    return { uid, allowed: true };
  }
  const patch = [
    { op: 'add', path: '/metadata/finalizers', value: [...(object.metadata.finalizers ?? []), finalizer] },
  ];
  return { uid, allowed: true, patchType: 'JSONPatch', patch: Buffer.from(JSON.stringify(patch)).toString('base64') };
}

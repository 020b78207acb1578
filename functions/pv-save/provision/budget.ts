import { errorMessage, InputError } from '../../../lib/errors.ts';
import type { Claim } from '../../../lib/kube/objects.ts';
import { claims } from '../../../lib/kube/resources.ts';
import { annotationToAdmit } from '../../quota/api.ts';
import type { Classes } from '../request/prepare.ts';
import type { ClaimScope } from './scope.ts';

/** Undefined if the claim is younger than its classes, so that its own admission charged for them. */
export const classesToAdmit = (
  { settings }: ClaimScope,
  claim: Claim,
  { storageClass, attributesClass }: Classes,
): Record<string, string> | undefined => annotationToAdmit(settings, claim, [storageClass, attributesClass]);

/** Throws unless the claim's budgets have room for its classes as they are now. */
export async function admitClasses(scope: ClaimScope, claim: Claim, classes: Classes): Promise<void> {
  const admitted = await scope.kube
    .update(claims, claim, (live) => {
      const annotations = classesToAdmit(scope, live, classes);
      return annotations && { metadata: { annotations } };
    })
    .catch((cause: unknown) => {
      throw new InputError(`its class is newer than the claim, and has to fit its budgets: ${errorMessage(cause)}`, {
        cause,
      });
    });
  if (!admitted) throw new InputError('the claim is gone');
}

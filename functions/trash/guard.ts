import { PROVISIONED_BY } from '../../lib/backends/ownership.ts';
import { errorMessage } from '../../lib/errors.ts';
import { EXPIRES_AT, HELD_FOR, HOLD, HOLD_ENDED, TRASH_NAMESPACE, TRASHED } from '../../lib/hold/names.ts';
import { TRASH_POLICY } from '../../lib/hold/trash-policy.ts';
import { type Kube, withQuery } from '../../lib/kube/client.ts';
import { ignoreNotFound } from '../../lib/kube/errors.ts';
import { namespaces, resourcePath } from '../../lib/kube/resources.ts';
import { GUARDED, MIGRATING, NO_UID, TRASH_FINALIZER } from './names.ts';

/** The name of the ValidatingAdmissionPolicy that guards the holds, and of its binding. */
export const GUARD = 'stowage-hold';

const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

const rule = (operations: string[], resources: string[]): object => ({
  apiGroups: [''],
  apiVersions: ['v1'],
  operations,
  resources,
});

const annotation = (object: string, key: string): string => `${object}.metadata.?annotations[?'${key}'].orValue('')`;
const claimRef = (object: string, field: string): string => `${object}.spec.?claimRef.?${field}.orValue('')`;
const policy = (object: string): string => `${object}.spec.?persistentVolumeReclaimPolicy.orValue('')`;
const finalizers = (object: string): string => `${object}.metadata.?finalizers.orValue([])`;
const expiry = (object: string): string =>
  `int(${object}.metadata.?labels[?'${EXPIRES_AT}'].orValue('${Number.MAX_SAFE_INTEGER}'))`;
const all = (...terms: string[]): string => terms.map((term) => `(${term})`).join(' && ');

const variables = Object.entries({
  kind: 'request.resource.resource',
  name: 'string(oldObject.metadata.name)',
  deleting: "request.operation == 'DELETE'",
  ended: `variables.deleting ? ${annotation('oldObject', HOLD_ENDED)} : ${annotation('object', HOLD_ENDED)}`,
  phase: "oldObject.?status.?phase.orValue('')",
  oldUid: claimRef('oldObject', 'uid'),
  newUid: claimRef('object', 'uid'),
  // A Released PV has no placeholder, and its provisioner must be able to remove it.
  held: all(
    "variables.kind == 'persistentvolumes'",
    `${claimRef('oldObject', 'namespace')} == '${TRASH_NAMESPACE}'`,
    "!(variables.phase in ['Released', 'Failed'])",
    `variables.ended != (variables.oldUid == '' ? '${NO_UID}' : variables.oldUid)`,
  ),
  placeholder: all(
    "variables.kind == 'persistentvolumeclaims'",
    `oldObject.metadata.namespace == '${TRASH_NAMESPACE}'`,
    `${annotation('oldObject', HOLD)} != ''`,
  ),
  // The trash covers the PV, or it is or was held.
  inCare: [TRASH_POLICY, HELD_FOR, HOLD_ENDED].map((key) => `${annotation('oldObject', key)} != ''`).join(' || '),
  // A manifest with the policy Delete is being applied: client-side in the first test, server-side in the second.
  appliesManifest:
    `${annotation('object', LAST_APPLIED)}.contains('"persistentVolumeReclaimPolicy":"Delete"') || ` +
    "object.metadata.?managedFields.orValue([]).exists(entry, entry.?operation.orValue('') == 'Apply' && " +
    "entry.?fieldsV1[?'f:spec'][?'f:persistentVolumeReclaimPolicy'].hasValue())",
  changesMetadata:
    `object.metadata.?annotations.orValue({}) != oldObject.metadata.?annotations.orValue({}) || ` +
    `${finalizers('object')} != ${finalizers('oldObject')}`,
  keepsPlaceholder: all(
    `${claimRef('object', 'namespace')} == '${TRASH_NAMESPACE}'`,
    `${claimRef('object', 'name')} == ${claimRef('oldObject', 'name')}`,
    "variables.oldUid == '' || variables.oldUid == variables.newUid",
  ),
}).map(([name, expression]) => ({ name, expression }));

const FIELDS: Record<string, string> = { NAME: 'variables.name', NAMESPACE: 'string(oldObject.metadata.namespace)' };

/** Refuses a write if `condition` is true. `NAME` and `NAMESPACE` in `message` become the object's. */
const refusing = (condition: string, message: string): object => ({
  expression: `!(${condition})`,
  messageExpression: message
    .split(/(NAMESPACE|NAME)/)
    .map((part) => FIELDS[part] ?? JSON.stringify(part))
    .join(' + '),
  reason: 'Forbidden',
});

const WAYS_OUT =
  'To get it back: stowage trash restore NAME -A. To delete it: stowage trash purge NAME -A. ' +
  `To keep it for good: stowage trash keep NAME -A, or kubectl annotate pv NAME ${TRASHED}-`;

const validations = [
  refusing(
    all('variables.held', 'variables.deleting || !variables.keepsPlaceholder'),
    `Stowage holds the volume of the PV NAME, and this would end the hold. ${WAYS_OUT}`,
  ),
  refusing(
    all(
      'variables.held',
      '!variables.deleting',
      'has(oldObject.metadata.deletionTimestamp)',
      `size(${finalizers('object')}) == 0`,
    ),
    `Stowage holds the volume of the PV NAME, and will write the PV anew. ${WAYS_OUT}`,
  ),
  // A restored claim has a new UID, so applying an older backup of its PV would release a volume that is in use.
  // Stowage's own write that begins a hold is let through: its TRASHED annotation has the bound claim's UID.
  refusing(
    all(
      "variables.kind == 'persistentvolumes' && !variables.deleting && variables.phase == 'Bound'",
      `${claimRef('oldObject', 'namespace')} != '${TRASH_NAMESPACE}'`,
      'variables.inCare',
      `${policy('object')} == 'Delete'`,
      "variables.newUid != '' && variables.newUid != variables.oldUid",
      `${claimRef('object', 'namespace')} != '${TRASH_NAMESPACE}' || ${annotation('object', TRASHED)} != variables.oldUid`,
    ),
    'The PV NAME is bound to a claim of another UID, so this would have its volume deleted. Leave spec.claimRef as it is, or set the reclaim policy to Retain',
  ),
  // A manifest of a provisioned PV can only come from a backup, which may be from before a user set Retain.
  refusing(
    all(
      "variables.kind == 'persistentvolumes' && !variables.deleting",
      "variables.phase == 'Released' || variables.held",
      `${policy('oldObject')} == 'Retain' && ${policy('object')} == 'Delete'`,
      `${annotation('oldObject', PROVISIONED_BY)} != '' && !oldObject.metadata.?annotations[?'${MIGRATING}'].hasValue()`,
      'variables.appliesManifest || (variables.inCare && variables.changesMetadata)',
    ),
    'The PV NAME has no claim, and this looks like a backup that would turn Retain into Delete. If you do want its volume deleted, ' +
      `change the policy alone with kubectl patch, after: kubectl annotate pv NAME ${LAST_APPLIED}-`,
  ),
  refusing(
    all(
      'variables.placeholder && !variables.deleting',
      `${expiry('object')} < ${expiry('oldObject')} || !object.metadata.?labels[?'${HELD_FOR}'].hasValue() || ` +
        `${annotation('object', HOLD)} != ${annotation('oldObject', HOLD)}`,
    ),
    `This would bring the expiry of the PV NAME forward, or erase what Stowage knows of its hold. ${WAYS_OUT}`,
  ),
  refusing(
    all('variables.placeholder && variables.deleting', 'variables.ended != oldObject.metadata.uid'),
    `This claim holds the volume of the PV NAME for Stowage. ${WAYS_OUT}`,
  ),
  // A sidecar ignores TRASH_POLICY, so until the PV is held only the claim's finalizer keeps it from deleting the
  // volume.
  refusing(
    all(
      "variables.kind == 'persistentvolumeclaims' && !variables.deleting",
      `(has(oldObject.metadata.deletionTimestamp) ? ${annotation('oldObject', GUARDED)} : ${annotation('object', GUARDED)}) != ''`,
      `'${TRASH_FINALIZER}' in ${finalizers('oldObject')}`,
      `!('${TRASH_FINALIZER}' in ${finalizers('object')})`,
    ),
    `Without the finalizer ${TRASH_FINALIZER}, the volume of the claim NAME could skip the trash. To allow that, first remove its annotation ${GUARDED}. To keep the volume, remove only the others: kubectl patch pvc NAME -n NAMESPACE --type=merge -p '{"metadata":{"finalizers":["${TRASH_FINALIZER}"]}}'`,
  ),
  refusing(
    all("variables.kind == 'namespaces'", "variables.ended == ''"),
    'The claims in this namespace hold volumes for Stowage. To see them: stowage trash list -A. To remove it: stowage uninstall',
  ),
];

/**
 * Makes the API server refuse every write that would end a hold by accident, whether or not Stowage is running. It
 * looks only at the objects, never at the user.
 */
export const GUARD_POLICY = {
  failurePolicy: 'Fail',
  matchConstraints: {
    resourceRules: [
      rule(['UPDATE', 'DELETE'], ['persistentvolumes', 'persistentvolumeclaims']),
      { ...rule(['DELETE'], ['namespaces']), resourceNames: [TRASH_NAMESPACE] },
    ],
  },
  variables,
  validations,
};

export const GUARD_BINDING = { policyName: GUARD, validationActions: ['Deny'] };

/** Tries to delete the trash's namespace in a dry run, which the policy refuses once it is in effect. */
export async function isGuardInEffect(kube: Kube): Promise<boolean> {
  const path = withQuery(resourcePath(namespaces, { name: TRASH_NAMESPACE }), { dryRun: 'All' });
  try {
    await kube.requestText({ method: 'DELETE', path });
    return false;
  } catch (error) {
    if (errorMessage(error).includes(`'${GUARD}'`)) return true;
    return ignoreNotFound(error) ?? false;
  }
}

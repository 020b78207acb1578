import * as kinds from '../../lib/kube/resources.ts';
import type { Permissions } from '../../lib/runtime/permissions.ts';
import { resourceQuotas, sharedQuotas } from './quota.ts';

/**
 * What it takes to recount a quota, which both the reconciler and the webhook's function do. The chart adds the kinds
 * of its value `quota.countedKinds`, and access to the webhook's own configuration.
 */
export const COUNTING: Permissions = {
  rbac: [
    { resource: kinds.namespaces, verbs: ['get', 'list'] },
    { resource: resourceQuotas, verbs: ['get', 'list'] },
    { resource: sharedQuotas, verbs: ['get', 'list'] },
    { resource: kinds.claims, verbs: ['get', 'list'] },
    { resource: kinds.persistentVolumes, verbs: ['get', 'list'] },
    { resource: kinds.pods, verbs: ['list'] },
    { resource: kinds.storageClasses, verbs: ['list'] },
    { resource: kinds.attributesClasses, verbs: ['list'] },
  ],
  iam: { ledger: ['DeleteItem', 'Query', 'UpdateItem'] },
};

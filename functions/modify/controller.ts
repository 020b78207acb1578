import * as kinds from '../../lib/kube/resources.ts';
import { defineController } from '../../lib/runtime/controller.ts';
import { describeEntry, RESIZE_ENTRIES } from './state.ts';
import { watches } from './watches.ts';

/** Grows volumes and changes their VolumeAttributesClass, in place of csi-resizer. */
export const modify = defineController({
  ...RESIZE_ENTRIES,
  replaces: 'csi-resizer',
  watches,
  reconcile: async () => (await import('./reconcile.ts')).reconcile,
  rbac: [
    { resource: kinds.claims, verbs: ['get'] },
    { resource: kinds.claims, subresource: 'status', verbs: ['patch'] },
    { resource: kinds.persistentVolumes, verbs: ['get', 'patch'] },
    { resource: kinds.attributesClasses, verbs: ['get'] },
    { resource: kinds.pods, verbs: ['list'] },
    { secretsIn: 'drivers', verbs: ['get'] },
  ],
  iam: { ledger: ['DeleteItem'], ebs: 'modify' },
  finalizers: [],
  describeEntry,
  explain: async () => (await import('./commands/index.ts')).explainers,
  commandHooks: async () => (await import('./commands/index.ts')).hooks,
});

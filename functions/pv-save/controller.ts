import { PLACEHOLDER_RBAC } from '../../lib/hold/names.ts';
import * as kinds from '../../lib/kube/resources.ts';
import { defineController } from '../../lib/runtime/controller.ts';
import { describeEntry } from './commands/describe-entry.ts';
import { finalizers } from './finalizers.ts';
import { PROOF_KIND } from './names.ts';
import { PROVISION_ENTRIES } from './provision/state.ts';
import { VOLUME_RECORD } from './records/record.ts';
import { loadRecordSweep, watches } from './watches.ts';

/** Provisions volumes for claims and deletes those of released PVs, in place of csi-provisioner. */
export const pvSave = defineController({
  ...PROVISION_ENTRIES,
  replaces: 'csi-provisioner',
  taskKinds: [PROOF_KIND, VOLUME_RECORD],
  watches,
  stuck: async (ledger) => (await loadRecordSweep()).vanishedVolumes(ledger),
  reconcile: async () => (await import('./reconcile.ts')).reconcile,
  rbac: [
    { resource: kinds.claims, verbs: ['get', 'list', 'patch'] },
    { resource: kinds.persistentVolumes, verbs: ['get', 'list', 'watch', 'create', 'patch', 'delete'] },
    { resource: kinds.storageClasses, verbs: ['get', 'list'] },
    { resource: kinds.attributesClasses, verbs: ['get'] },
    { resource: kinds.volumeAttachments, verbs: ['get', 'list', 'watch'] },
    { resource: kinds.nodes, verbs: ['get', 'list'] },
    { resource: kinds.csiNodes, verbs: ['get', 'list'] },
    { resource: kinds.snapshots, verbs: ['get', 'patch'] },
    { resource: kinds.snapshotContents, verbs: ['get'] },
    { secretsIn: 'drivers', verbs: ['get'] },
    { resource: kinds.events, verbs: ['list'] },
    { resource: kinds.pods, verbs: ['list'] },
    PLACEHOLDER_RBAC,
  ],
  iam: { ledger: ['DeleteItem', 'Query'], enqueues: true, ebs: 'provision' },
  finalizers,
  describeEntry,
  explain: async () => (await import('./commands/explain.ts')).explainers,
  commandHooks: async () => (await import('./commands/index.ts')).hooks,
  subcommands: [
    {
      name: 'vanished',
      description: 'list the volumes whose PV has vanished, give one a PV, delete it or forget it',
      actions: { list: 'reads', restore: 'changes', delete: 'needs-yes', forget: 'needs-yes' },
      arguments: { '[volume]': "the volume's handle, or its PV's name" },
      namespace: "only the volumes of this namespace's claims (default for a list, --all and -l: the context's)",
      options: {
        '--claim <name>': 'restore: reserve the PV for this claim, as NAME or NAMESPACE/NAME (default: its last)',
        '--all': 'restore, forget: every volume in the list',
        '-l, --selector <selector>': 'list, restore, forget: those whose PV had these labels',
        '-A, --all-namespaces': 'with list, --all or -l: in every namespace',
      },
      run: async (...args) => (await import('./commands/vanished-actions.ts')).runVanished(...args),
    },
  ],
});

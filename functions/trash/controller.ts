import { describeBackoff, type Subcommand } from '../../lib/commands/hooks.ts';
import { PLACEHOLDER_RBAC, TRASHED } from '../../lib/hold/names.ts';
import { isTerminating, type KubeObject } from '../../lib/kube/objects.ts';
import * as kinds from '../../lib/kube/resources.ts';
import { NO_STATE } from '../../lib/ledger/entry.ts';
import { defineController } from '../../lib/runtime/controller.ts';
import { COVERED_FOR, GUARDED, TRASH_FINALIZER } from './names.ts';
import { trashedVolumes } from './published/trashed-volume.ts';
import { dueRequests, TASK_KINDS } from './requests.ts';
import { trashSettings } from './settings.ts';
import { watches } from './watches.ts';

const whileDeleted =
  (reason: string) =>
  async (object: KubeObject): Promise<string | undefined> =>
    isTerminating(object) ? reason : undefined;

const runTrash: NonNullable<Subcommand['runAsTenant']> = async (...args) =>
  (await import('./commands/trash.ts')).runTrash(...args);

/**
 * Keeps the volume of a deleted claim for a while, whoever provisions it. It also maintains and ends the holds that
 * pv-save places. lib/hold/names.ts says what a hold is.
 */
export const trash = defineController({
  name: 'trash',
  state: NO_STATE,
  settings: trashSettings,
  customResources: [
    {
      resource: trashedVolumes,
      derived: true,
      spec: async () => (await import('./published/crd.ts')).trashedVolumeCrd,
    },
  ],
  watches,
  taskKinds: TASK_KINDS,
  dueRequests,
  reconcile: async () => (await import('./reconcile.ts')).reconcile,
  rbac: [
    { resource: kinds.claims, verbs: ['get', 'list', 'patch'] },
    { resource: kinds.persistentVolumes, verbs: ['get', 'list', 'watch', 'create', 'patch', 'delete'] },
    { resource: kinds.storageClasses, verbs: ['get', 'list'] },
    { resource: kinds.namespaces, verbs: ['get', 'list'] },
    { resource: kinds.events, verbs: ['list', 'delete'] },
    { resource: trashedVolumes, verbs: ['get', 'create', 'patch', 'delete'] },
    PLACEHOLDER_RBAC,
  ],
  iam: { ledger: ['DeleteItem', 'Query'], enqueues: true },
  finalizers: [
    {
      name: TRASH_FINALIZER,
      resource: kinds.claims,
      annotations: [GUARDED, COVERED_FOR],
      remedy: 'Set stowage.dev/keep-deleted=0 on their namespaces, and wait until it is gone',
      stillNeeded: whileDeleted('Its volume is on its way to the trash'),
    },
    {
      name: TRASH_FINALIZER,
      resource: kinds.persistentVolumes,
      annotations: [TRASHED],
      stillNeeded: whileDeleted('It is in the trash of release 0.2.0, and has yet to be migrated'),
    },
  ],
  describeEntry: describeBackoff,
  explain: async () => (await import('./commands/index.ts')).explainers,
  commandHooks: async () => (await import('./commands/index.ts')).hooks,
  subcommands: [
    {
      name: 'trash',
      description: 'list, restore, purge or keep the volumes of deleted claims',
      actions: { list: 'reads', restore: 'changes', purge: 'needs-yes', keep: 'changes' },
      arguments: {
        '[volume]': "the PV's name, or the deleted claim's, as NAME or NAMESPACE/NAME",
      },
      namespace: "the deleted claim's namespace (default: the context's)",
      options: {
        '--all': 'every volume in the trash of the namespace',
        '-l, --selector <selector>': 'those whose deleted claim had these labels',
        '-A, --all-namespaces': "in every namespace: for list, --all, -l or a PV's name",
        '--name <name>': 'restore: the name of the new claim',
        '--to-namespace <name>': 'restore: the namespace of the new claim, if not the old one',
        '--replace': 'restore: put a claim that has the name in the trash, and evict its pods',
      },
      run: runTrash,
      runAsTenant: runTrash,
    },
  ],
});

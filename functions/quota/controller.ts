import { describeBackoff } from '../../lib/commands/hooks.ts';
import { NO_STATE } from '../../lib/ledger/entry.ts';
import { defineController } from '../../lib/runtime/controller.ts';
import { COUNTING } from './permissions.ts';
import { appliedSharedQuotas, resourceQuotas, sharedQuotas } from './quota.ts';
import { watches } from './watches.ts';
import { webhook } from './webhook.ts';
import { SYNC_HOOKS } from './webhook-config/rules.ts';

/**
 * Enforces ResourceQuotas and SharedQuotas. The webhook reserves room for each request, and the reconciler recounts.
 * Its counters and reservations are ledger items of their own, so it has no entries.
 */
export const quota = defineController({
  name: 'quota',
  state: NO_STATE,
  customResources: [
    { resource: sharedQuotas, spec: async () => (await import('./crds/shared-quota.ts')).sharedQuotaCrd },
    {
      resource: appliedSharedQuotas,
      derived: true,
      spec: async () => (await import('./crds/applied-shared-quota.ts')).appliedSharedQuotaCrd,
    },
  ],
  taskKinds: [SYNC_HOOKS.kind],
  watches,
  reconcile: async () => (await import('./reconcile.ts')).reconcile,
  webhook,
  admit: async () => (await import('./admission/admit.ts')).admit,
  rbac: [
    ...COUNTING.rbac,
    { resource: resourceQuotas, subresource: 'status', verbs: ['patch'] },
    { resource: sharedQuotas, subresource: 'status', verbs: ['patch'] },
    { resource: appliedSharedQuotas, verbs: ['get', 'list', 'create', 'patch', 'delete'] },
  ],
  iam: { ...COUNTING.iam, enqueues: true },
  finalizers: [],
  describeEntry: describeBackoff,
  explain: async () => (await import('./commands/index.ts')).explainers,
  commandHooks: async () => (await import('./commands/index.ts')).hooks,
  subcommands: [
    {
      name: 'retire',
      description: "free a cluster's share of a quota pool",
      arguments: { '<cluster>': 'the name of the cluster that is gone' },
      requiredOptions: { '--pool <name>': 'the pool' },
      options: { '--dry-run': 'only show the share' },
      async run(scope, [cluster = ''], { pool, dryRun }) {
        const { retire } = await import('./commands/retire.ts');
        return retire(scope, { cluster, pool: String(pool), dryRun: dryRun === true });
      },
    },
  ],
});

import { defineConfig } from 'vitest/config';

/** The API server gives a webhook ten seconds, which a machine that is busy with other tests can miss. */
const ADMISSION = ['test/quota/quota.test.ts', 'test/quota/clusters.test.ts', 'test/quota/webhook.test.ts'];

/** These take the most time, so `npm run test:slow` runs them, with those in test/slow. */
export const LONG = [
  'test/adoption/{commands,hand-over,lost-creates}.test.ts',
  'test/audit/{audit,claim-users,html,spend}.test.ts',
  'test/cli/{commands,someones-cluster}.test.ts',
  'test/core/restored-ledger.test.ts',
  'test/cost/counts.test.ts',
  'test/deploy/cold-start.test.ts',
  'test/ebs/scripted.test.ts',
  'test/fix/*.test.ts',
  'test/faults/{campaign,ec2-limits}.test.ts',
  'test/health/one-answer.test.ts',
  'test/kubeconfig/command.test.ts',
  'test/pv-save/{hidden-users,vanished}.test.ts',
  'test/quota/{budgets,trash-budget,model}.test.ts',
  'test/storage-client/storage-client.test.ts',
  'test/trash/{backups,no-loss,outages,tenants}.test.ts',
  'test/upgrade/*.test.ts',
];

export const COMMON = {
  env: {
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_ACCESS_KEY_ID: 'local',
    AWS_SECRET_ACCESS_KEY: 'local',
    AWS_REGION: 'us-east-1',
    POWERTOOLS_METRICS_DISABLED: 'true',
    // Kubernetes' programs spend memory instead of time.
    GOGC: '400',
  },
  globalSetup: 'test/support/install.ts',
  testTimeout: 150_000,
  hookTimeout: 150_000,
};

export default defineConfig({
  test: {
    ...COMMON,
    projects: [
      {
        extends: true,
        test: { name: 'admission', include: ADMISSION, maxWorkers: 2, maxConcurrency: 2, sequence: { groupOrder: 0 } },
      },
      {
        extends: true,
        test: {
          name: 'others',
          include: ['test/**/*.test.ts'],
          exclude: [...ADMISSION, ...LONG, 'test/slow/**'],
          // Most tests wait on a real API server, so more files run at once than a small machine has cores.
          maxWorkers: 4,
          maxConcurrency: 12,
          sequence: { groupOrder: 1 },
        },
      },
    ],
  },
});

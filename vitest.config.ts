import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: 'test/support/install.ts',
    env: {
      AWS_EC2_METADATA_DISABLED: 'true',
      AWS_ACCESS_KEY_ID: 'local',
      AWS_SECRET_ACCESS_KEY: 'local',
      AWS_REGION: 'us-east-1',
      POWERTOOLS_METRICS_DISABLED: 'true',
    },
    // Most tests wait on a real API server, so more files run at once than a small machine has cores.
    maxWorkers: 4,
    maxConcurrency: 12,
    testTimeout: 150_000,
    hookTimeout: 150_000,
  },
});

import { defineConfig } from 'vitest/config';
import { COMMON, LONG } from './vitest.config.ts';

/** This runs the zips under AWS's runtime client. */
const ON_LAMBDA = ['test/slow/deployment.test.ts'];

/** The checks by other people's programs, which take minutes to install or to run, and the longest of the others. */
export default defineConfig({
  test: {
    ...COMMON,
    maxWorkers: 3,
    testTimeout: 300_000,
    hookTimeout: 900_000,
    projects: [
      {
        extends: true,
        test: { name: 'lambda', include: ON_LAMBDA, globalSetup: 'test/deploy/support/runtime-client.ts' },
      },
      { extends: true, test: { name: 'others', include: ['test/slow/**/*.test.ts'], exclude: ON_LAMBDA } },
      { extends: true, test: { name: 'long', include: LONG, maxConcurrency: 12 } },
    ],
  },
});

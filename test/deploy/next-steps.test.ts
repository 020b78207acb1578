import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { nextSteps } from '../../cli/commands/deploy/next-steps.ts';
import { packageFile } from '../../lib/package-file.ts';
import { OWN_ACCOUNT, planFor } from './support/plan.ts';

it.each([
  ['an install leaves the CRDs to Helm', false, ['helm upgrade', 'stowage doctor']],
  ['an upgrade applies the CRDs too', true, ['helm upgrade', 'kubectl apply', 'stowage doctor']],
])('%s', async (_, isUpgrade, commands) => {
  const lines = nextSteps(await planFor(), { accountId: OWN_ACCOUNT, version: '1.0.0', isUpgrade });
  expect(lines.flatMap((line) => /^ {2}((?:helm|kubectl|stowage) \w+)/.exec(line)?.[1] ?? [])).toEqual(commands);
});

it('builds and pushes an image for amd64 and for Graviton, as a release does, with no stage that needs emulation', () => {
  const printed = nextSteps(planFor(), { accountId: OWN_ACCOUNT, version: '1.0.0', isUpgrade: false }).join('\n');
  const read = (path) => readFileSync(packageFile(path), 'utf8');
  for (const text of [printed, read('.github/workflows/release.yml')]) {
    expect(text).toMatch(/docker buildx build --platform linux\/amd64,linux\/arm64 (.|\\\n)*--push/);
  }
  const stages = read('deploy/Dockerfile')
    .split(/^FROM /m)
    .slice(1);
  expect(stages.filter((stage) => /^RUN /m.test(stage) && !stage.startsWith('--platform=$BUILDPLATFORM'))).toEqual([]);
});

import { spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeAll, expect, it } from 'vitest';
import { packageFile } from '../../lib/package-file.ts';
import { scratchDirectory } from '../support/scratch.ts';

// For a file that several of Biome's overrides match, only the last one's patterns count. So a new override can lift a
// boundary in silence.
const CASES = [
  ['lib/kube/a.ts', '../../functions/quota/api.ts', 'refused'],
  ['lib/hosts/lambda/a.ts', '../../../functions/index.ts', 'refused'],
  ['lib/health/a.ts', '../hosts/lambda/queues.ts', 'refused'],
  ['lib/runtime/a.ts', '@middy/core', 'refused'],
  ['lib/runtime/b.ts', '../aws/clients.ts', 'refused'],
  ['lib/ledger/a.ts', '@aws-sdk/client-dynamodb', 'refused'],
  ['functions/modify/a.ts', '../../lib/adoption/election.ts', 'refused'],
  ['functions/modify/b.ts', '../quota/quota.ts', 'refused'],
  ['functions/modify/c.ts', '../quota/api.ts', 'allowed'],
  ['functions/modify/d.ts', '../../dev/stack.ts', 'refused'],
  ['functions/modify/handler.ts', '../../lib/hosts/lambda/handler.ts', 'allowed'],
  ['functions/trash/hold/a.ts', '../../../lib/hosts/lambda/queues.ts', 'refused'],
  ['functions/trash/hold/b.ts', '../../../scripts/image.ts', 'refused'],
  ['functions/pv-save/provision/a.ts', '../../../lib/adoption/election.ts', 'refused'],
  ['functions/pv-save/provision/sidecar.ts', '../../../lib/adoption/election.ts', 'allowed'],
  ['bridge/a.ts', '@aws-sdk/client-sqs', 'refused'],
  ['bridge/main.ts', '../dev/stack.ts', 'refused'],
  ['cli/a.ts', '../dev/stack.ts', 'refused'],
  ['cli/b.ts', '../functions/trash/hold/decide.ts', 'refused'],
  ['deploy/a.ts', '../scripts/image.ts', 'refused'],
];

let report = '';

beforeAll(() => {
  const { path, remove } = scratchDirectory();
  const { overrides } = JSON.parse(readFileSync(packageFile('biome.json'), 'utf8'));
  writeFileSync(join(path, 'biome.json'), JSON.stringify({ overrides }));
  for (const [file, imported] of CASES) {
    mkdirSync(dirname(join(path, file)), { recursive: true });
    writeFileSync(join(path, file), `export { a } from '${imported}';\n`);
  }
  const args = ['lint', '--reporter=github', '--max-diagnostics=none'];
  report = spawnSync(packageFile('node_modules/.bin/biome'), args, { cwd: path, encoding: 'utf8' }).stdout;
  return remove;
});

it.each(CASES)("the linter's verdict on %s importing %s is: %s", (file, _imported, verdict) => {
  const lines = report.split('\n').filter((line) => line.includes('noRestrictedImports') && line.includes(`${file},`));
  expect(lines.length > 0 ? 'refused' : 'allowed').toBe(verdict);
});

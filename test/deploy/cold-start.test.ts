import { basename } from 'node:path';
import { expect, it } from 'vitest';
import { bundleFunction } from '../../deploy/bundle.ts';
import { readService } from '../../deploy/stack/service.ts';

/** The code that importing `entry` reads: its own file, its reconciler, and the chunks that are not loaded on first use. */
async function readAtStart(entry) {
  const files = await bundleFunction(`${entry}.ts`);
  const code = (name) => Buffer.from(files[name]).toString();
  const names = new Set([
    `${basename(entry)}.mjs`,
    ...Object.keys(files).filter((name) => name.startsWith('reconcile-')),
  ]);
  for (const name of names) {
    for (const [, chunk] of code(name).matchAll(/(?:from|import)\s*"\.\/([^"]+)"/g)) names.add(chunk);
  }
  return [...names].map(code).join('\n');
}

const baseline = await readAtStart('bench/baseline');

it.each(Object.entries(readService().functions))('%s loads no heavy library at its start', async (_, { handler }) => {
  const code = await readAtStart(handler.split('.')[0]);
  expect(code.length / baseline.length).toBeLessThan(2.2);
  expect(/from\s*"(node:)?http"/.test(code), 'an import of node:http loads the fetch stack').toBe(false);
});

it('leaves out of the sweep only the reconcilers, admission, the commands and the CRDs', async () => {
  const code = Object.values(await bundleFunction('functions/sweep/handler.ts')).map((bytes) => Buffer.from(bytes));
  const absent = [
    ...Buffer.concat(code)
      .toString()
      .matchAll(/import\("([^"]+\.ts)"\)/g),
  ].map(([, path]) => path);
  expect(absent).toContain('./reconcile.ts');
  expect(absent.filter((path) => !/reconcile|admit|explain|commands|crd/.test(path))).toEqual([]);
});

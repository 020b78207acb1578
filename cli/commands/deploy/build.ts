import { copyFile, mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { unzipSync, zipSync } from 'fflate';
import type * as Bundler from '../../../deploy/bundle.ts';
import { otherAccountTemplate } from '../../../deploy/stack/other-account.ts';
import { functionsFor } from '../../../deploy/stack/service.ts';
import { describeStack } from '../../../deploy/stack/stack.ts';
import { packageFile } from '../../../lib/package-file.ts';
import type { Inputs, Plan } from './plan.ts';

export const zipPath = (functionName: string): string => `dist/lambda/${functionName}.zip`;
export const otherAccountPath = (cluster: string): string => `dist/accounts/${cluster}.json`;

/** What a build removes first, so that nothing stale stays. The chart's values stay: they describe the deployed stack. */
const OUTPUTS = ['lambda', 'accounts', 'template.json', 'manifest.json'];

export async function writeOutput(directory: string, path: string, content: string | Uint8Array): Promise<void> {
  await mkdir(dirname(join(directory, path)), { recursive: true });
  await writeFile(join(directory, path), content);
}

export const writeJson = (directory: string, path: string, value: object): Promise<void> =>
  writeOutput(directory, path, `${JSON.stringify(value, null, 2)}\n`);

/** With fixed dates, unchanged code gives an unchanged zip, which a deployment skips. */
const ZIP_OPTIONS = { mtime: new Date(2000, 0), os: 3, attrs: 0o100644 * 0x10000 };

export const zip = (files: Bundler.Files): Uint8Array => zipSync(files, ZIP_OPTIONS);

/** A function's files: bundled now in a checkout, and as they were shipped in an installed package. */
async function functionCode(name: string, handler: string): Promise<Bundler.Files> {
  if (!import.meta.url.endsWith('.ts')) return unzipSync(await readFile(packageFile('dist/functions', `${name}.zip`)));
  // A path that is only known at run time keeps esbuild out of the command's own bundle.
  const bundler: typeof Bundler = await import(pathToFileURL(packageFile('deploy/bundle.ts')).href);
  return bundler.bundleHandler(handler);
}

/** Writes `serverless.yml` and what it expects under `directory`. */
export async function writeService({ document, config, options }: Inputs, directory: string): Promise<void> {
  await writeJson(directory, 'dist/stack.json', describeStack(config, options));
  for (const name of OUTPUTS) await rm(join(directory, 'dist', name), { recursive: true, force: true });
  const settings = Buffer.from(JSON.stringify(document));
  await Promise.all(
    Object.entries(functionsFor(config)).map(async ([name, { handler }]) =>
      writeOutput(directory, zipPath(name), zip({ ...(await functionCode(name, handler)), 'stowage.json': settings })),
    ),
  );
  if (directory !== packageFile()) await copyFile(packageFile('serverless.yml'), join(directory, 'serverless.yml'));
}

/** Writes the service, and a template for each other account. */
export async function build(plan: Plan): Promise<void> {
  await writeService(plan, plan.directory);
  for (const [cluster, settings] of plan.config.clusters) {
    const template = otherAccountTemplate(settings, plan.options, plan.stackName);
    if (template) await writeJson(plan.directory, otherAccountPath(cluster), template);
  }
}

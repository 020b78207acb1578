import { readFile } from 'node:fs/promises';
import { pathToFileURL } from 'node:url';
import { unzipSync, zipSync } from 'fflate';
import type * as Bundler from '../../../deploy/bundle.ts';
import { packageFile } from '../../../lib/package-file.ts';

/** With fixed dates, unchanged code gives an unchanged zip, which a deployment skips. */
const ZIP_OPTIONS = { mtime: new Date(2000, 0), os: 3, attrs: 0o100644 * 0x10000 };

export const zip = (files: Bundler.Files): Uint8Array => zipSync(files, ZIP_OPTIONS);

/** Where the package ships a function's code, without any settings. */
export const shippedCode = (name: string): string => packageFile('dist/functions', `${name}.zip`);

/** A function's files: bundled now in a checkout, and as they were shipped in an installed package. */
export async function functionCode(name: string, handler: string): Promise<Bundler.Files> {
  if (!import.meta.url.endsWith('.ts')) return unzipSync(await readFile(shippedCode(name)));
  // A path that is only known at run time keeps esbuild out of the command's own bundle.
  const bundler: typeof Bundler = await import(pathToFileURL(packageFile('deploy/bundle.ts')).href);
  return bundler.bundleHandler(handler);
}

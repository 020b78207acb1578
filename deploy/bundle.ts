import { existsSync, globSync, readFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { basename, dirname, join, posix, relative } from 'node:path';
import { build, type Plugin } from 'esbuild';
import { packageFile } from '../lib/package-file.ts';

/** Contents by file name. */
export type Files = Record<string, Uint8Array>;

/** Bundled CommonJS packages still ask for Node's own modules by `require`. */
const REQUIRE =
  "import{createRequire as __createRequire}from'node:module';const require=__createRequire(import.meta.url);";

/**
 * Bundles source files into one flat folder of `.mjs` files that needs no node_modules.
 * What the source imports dynamically becomes a chunk of its own, which a cold start does not read.
 */
export async function bundle(entryPoints: string[], plugins: Plugin[] = []): Promise<Files> {
  const { outputFiles, metafile } = await build({
    absWorkingDir: packageFile(),
    entryPoints,
    plugins,
    outdir: 'dist',
    entryNames: '[name]',
    outExtension: { '.js': '.mjs' },
    write: false,
    metafile: true,
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'node',
    target: 'node24',
    // The AWS SDK's ES modules shake down to the commands that are used.
    mainFields: ['module', 'main'],
    // Names stay, for stack traces and for errors that are told apart by their class's name.
    minifyWhitespace: true,
    minifySyntax: true,
    lineLimit: 500,
    banner: { js: REQUIRE },
    logLevel: 'error',
  });
  // A module finds its .proto file beside itself.
  const sources = Object.keys(metafile.inputs).filter((path) => !path.includes('node_modules/'));
  const protos = globSync([...new Set(sources.map((path) => `${dirname(path)}/*.proto`))], { cwd: packageFile() });
  return Object.fromEntries([
    ...outputFiles.map(({ path, contents }) => [basename(path), contents]),
    ...protos.map((path) => [basename(path), readFileSync(packageFile(path))]),
  ]);
}

const LAZY = 'lazy';
/** A declaration's reconciler, admission, commands and CRDs. The sweep may run any other part. */
const NOT_FOR_OTHERS = /\/(reconcile|admit|explain|commands\/.*|crd|crds\/.*)\.ts$/;

/**
 * esbuild makes a chunk for each set of entry points that share some code, and every lazy import is an entry point. Each
 * chunk slows a cold start. This plugin keeps what a function loads at its start in a few chunks:
 * - Of the reconcilers, only the function's own is bundled, and no command is.
 * - Any other lazy import leads through a module that also imports all that is loaded by then. It passes on named
 *   exports only.
 */
function quickColdStart(handler: string): Plugin {
  const reconciler = packageFile(dirname(handler), 'reconcile.ts');
  const reconciles = basename(handler) === 'handler.ts' && existsSync(reconciler);
  const loaded = [packageFile(handler), ...(reconciles ? [reconciler] : [])];
  const imports = loaded.map((file) => `import ${JSON.stringify(file)};`).join('');
  return {
    name: 'quick-cold-start',
    setup(plugin) {
      // pino needs this only for transports, and a function writes its log directly.
      plugin.onLoad({ filter: /node_modules[\\/]thread-stream[\\/]index\.js$/ }, () => ({ contents: '' }));
      plugin.onResolve({ filter: /./ }, async ({ kind, path, importer, resolveDir }) => {
        if (kind !== 'dynamic-import' || isBuiltin(path)) return undefined;
        if (['controller.ts', 'api.ts'].includes(basename(importer)) && NOT_FOR_OTHERS.test(path)) {
          return loaded.includes(join(resolveDir, path)) ? undefined : { path, external: true };
        }
        const resolved = await plugin.resolve(path, { kind: 'import-statement', resolveDir });
        return resolved.path ? { namespace: LAZY, path: relative(packageFile(), resolved.path) } : undefined;
      });
      plugin.onLoad({ filter: /./, namespace: LAZY }, ({ path }) => ({
        contents: `${imports} export * from ${JSON.stringify(`./${path}`)};`,
        resolveDir: packageFile(),
      }));
    },
  };
}

export const bundleFunction = (handler: string): Promise<Files> => bundle([handler], [quickColdStart(handler)]);

/** A function's files by their paths in its zip, given its `handler` in `serverless.yml`. */
export async function bundleHandler(handler: string): Promise<Files> {
  const source = handler.replace(/\.\w+$/, '.ts');
  const files = Object.entries(await bundleFunction(source));
  return Object.fromEntries(files.map(([name, bytes]) => [posix.join(posix.dirname(source), name), bytes]));
}

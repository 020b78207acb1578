import { existsSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { basename, dirname, join, relative } from 'node:path';
import type { Plugin } from 'esbuild';
import { packageFile } from '../lib/package-file.ts';

const LAZY = 'lazy';
/** A declaration's reconciler, commands and CRDs. The sweep may run any other part. */
const NOT_FOR_OTHERS = /\/(reconcile|explain|commands\/.*|crd|crds\/.*)\.ts$/;

/**
 * esbuild makes a chunk for each set of entry points that share some code, and every lazy import is an entry point. Each
 * chunk slows a cold start. This plugin keeps what a function loads at its start in a few chunks:
 * - Of the reconcilers, only the function's own is bundled, and no command is.
 * - Any other lazy import leads through a module that also imports all that is loaded by then. It passes on named
 *   exports only.
 */
export function quickColdStart(handler: string): Plugin {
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

// Node runs TypeScript everywhere but under node_modules, where an installed Stowage lives. This has it do so there
// too, for Stowage's own files, so that the package is the source and an install from git needs no build.
import { readFileSync } from 'node:fs';
import { registerHooks, stripTypeScriptTypes } from 'node:module';

const root = new URL('..', import.meta.url).href;

if (root.includes('/node_modules/')) {
  // The first call warns, once, that the function is experimental. A user can do nothing about that.
  const { emitWarning } = process;
  process.emitWarning = () => {};
  stripTypeScriptTypes('');
  process.emitWarning = emitWarning;

  registerHooks({
    load(url, context, next) {
      if (!url.startsWith(root) || !url.endsWith('.ts')) return next(url, context);
      return { format: 'module', source: stripTypeScriptTypes(readFileSync(new URL(url), 'utf8')), shortCircuit: true };
    },
  });
}

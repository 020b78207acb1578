import { enableCompileCache, registerHooks } from 'node:module';

enableCompileCache();

// client-node's kubeconfig reader imports its whole generated API, a second of every command, for methods that
// Stowage never calls. Its version is pinned, since this names that import.
const UNUSED_API = 'data:text/javascript,export let createConfiguration,ServerConfiguration';

registerHooks({
  resolve: (specifier, context, next) =>
    specifier === './gen/index.js' && context.parentURL?.endsWith('/client-node/dist/config.js')
      ? { url: UNUSED_API, shortCircuit: true }
      : next(specifier, context),
});

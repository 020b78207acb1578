import { enableCompileCache } from 'node:module';

// Set before the imports below, which are most of the start-up time.
enableCompileCache();
const { run } = await import('./program.ts');
await run(process.argv);

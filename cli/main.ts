import './quick-start.ts';

// Imported only now, so that the line above applies to it.
const { run } = await import('./program.ts');
await run(process.argv);

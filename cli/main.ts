// The entry point, and the one file of cli/ that may import dev/. An installed package runs its bundle.
import { enableCompileCache } from 'node:module';

enableCompileCache();

// Imported only now, so that the line above applies to them.
const [{ run }, { dev }] = await Promise.all([import('./program.ts'), import('../dev/command.ts')]);
await run(process.argv, dev);

export type { HoldEnding } from './commands/index.ts';

/** Loaded on first use, so that no function that imports this file carries the commands' code. */
export const loadTrashCommands = (): Promise<typeof import('./commands/index.ts')> => import('./commands/index.ts');

export type { HoldEnding } from './commands/end.ts';

/** Loaded on first use, so that no function that imports this file carries the commands' code. */
export const loadTrashCommands = (): Promise<typeof import('./commands/index.ts')> => import('./commands/index.ts');

export { saveClaim } from './claim/policy.ts';
export { GUARD, GUARD_BINDING, GUARD_POLICY, isGuardInEffect } from './guard.ts';
export { GUARDED, KEEP_DELETED, RESTORED_FROM, TRASH_FINALIZER } from './names.ts';

export { CLOSED_CLASS } from './closed-class.ts';
export type { DriverScope } from './commands/hand-over.ts';
export { PROOF_KIND } from './proofs/kind.ts';
export { type DraftVolume, PROVISION_ENTRIES, type ProvisionState } from './provision/state.ts';

/** Loaded on first use, so that no function that imports this file carries the commands' code. */
export const loadPvSaveCommands = (): Promise<typeof import('./commands/index.ts')> => import('./commands/index.ts');

export type { DriverScope } from './commands/hand-over.ts';
export { CLOSED_CLASS, PROOF_KIND } from './names.ts';
export { type Answer, type Names, Proof, type Question, type VolumeFindings } from './proofs/proof.ts';
export { type DraftVolume, PROVISION_ENTRIES, type ProvisionState } from './provision/state.ts';

/** Loaded on first use, so that no function that imports this file carries the commands' code. */
export const loadPvSaveCommands = (): Promise<typeof import('./commands/index.ts')> => import('./commands/index.ts');

export { CLOSED_CLASS } from './closed-class.ts';
export { PROOF_KIND } from './proofs/kind.ts';
export { type DraftVolume, PROVISION_ENTRIES, type ProvisionState } from './provision/state.ts';

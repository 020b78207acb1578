/** The kind of a request by which `stowage adopt` has pv-save prove something. Its name is the driver's. */
export const PROOF_KIND = 'StowageProof';

/** The name of the volume that a proof may make. */
export const trialVolumeName = (uid: string): string => `stowage-trial-${uid}`;

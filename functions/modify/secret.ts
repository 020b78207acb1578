/** The stem of the two PV annotations that name the Secret for modifications. */
export const MODIFY_SECRET = 'volume.kubernetes.io/controller-modify-secret';

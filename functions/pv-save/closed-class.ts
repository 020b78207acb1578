/**
 * On a StorageClass: no new provisioning may begin. The value says why. Provisioning reads the class under its lease,
 * so whoever sets this and then reads the ledger sees every volume that the class will ever make.
 */
export const CLOSED_CLASS = 'stowage.dev/closed';

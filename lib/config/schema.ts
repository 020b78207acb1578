import * as z from 'zod';
import { driversSettings } from './driver.ts';
import { duration } from './duration.ts';
import { storageClientSettings } from './storage-client.ts';

export const CONCERNS = ['pv-save', 'protection', 'modify', 'quota', 'storage-client'] as const;
export type Concern = (typeof CONCERNS)[number];

export const SYSTEM_NAMESPACE = 'stowage-system';
/** No webhook of Stowage's sees these, so that it can never keep itself or the cluster from starting. */
export const EXEMPT_NAMESPACES = ['kube-system', SYSTEM_NAMESPACE];

const onOff = z.union([z.boolean(), z.enum(['on', 'off']).transform((word) => word === 'on')], 'expected on or off');

/** A cluster's name starts every ledger key, so it cannot hold the keys' separator. */
export const clusterName = z
  .string()
  .regex(/^[a-zA-Z0-9][-.\w]{0,99}$/, 'expected letters, digits, dots, dashes and underscores');

/** Given at the top of the file for all clusters. A section under one cluster replaces it there. */
export const sharedSettings = z.strictObject({
  builtins: onOff.default(true),
  concerns: z.partialRecord(z.enum(CONCERNS), onOff).default({}),
  protection: z.strictObject({ mode: z.enum(['full', 'remove-only']).default('full') }).prefault({}),
  sweep: z.strictObject({ listInterval: duration('5m', '24h') }).prefault({}),
  drivers: driversSettings.prefault({}),
  storageClient: storageClientSettings.prefault({}),
});

export const clusterSettings = sharedSettings.extend({
  eks: z.strictObject({ name: z.string().min(1), region: z.string().min(1).optional() }).optional(),
  kubeconfigSecret: z.string().min(1).optional(),
  kubeconfig: z.string().min(1).optional(),
});

export type ClusterSettings = z.output<typeof clusterSettings>;

export interface Config {
  clusters: ReadonlyMap<string, ClusterSettings>;
}

export function enabledConcerns(settings: ClusterSettings): Concern[] {
  return CONCERNS.filter((concern) => settings.concerns[concern] ?? true);
}

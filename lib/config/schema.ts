import * as z from 'zod';
import { driversSettings } from './driver.ts';
import { duration } from './duration.ts';

export const SYSTEM_NAMESPACE = 'stowage-system';
/** No webhook of Stowage's sees these, so that it can never keep itself or the cluster from starting. */
export const EXEMPT_NAMESPACES = ['kube-system', SYSTEM_NAMESPACE];

export const onOff = z.union(
  [z.boolean(), z.enum(['on', 'off']).transform((word) => word === 'on')],
  'expected on or off',
);

/** A cluster's name starts every ledger key, so it cannot hold the keys' separator. */
export const clusterName = z
  .string()
  .regex(/^[a-zA-Z0-9][-.\w]{0,99}$/, 'expected letters, digits, dots, dashes and underscores');

/**
 * The settings that belong to no single controller. The top of the file gives them for all clusters, and a section
 * under one cluster replaces them there.
 */
export const sharedSettings = z.object({
  builtins: onOff.default(true),
  /** Switches controllers on and off, by name. */
  concerns: z.record(z.string(), onOff).default({}),
  sweep: z.strictObject({ listInterval: duration('5m', '24h') }).prefault({}),
  drivers: driversSettings.prefault({}),
});

const eksSettings = z
  .strictObject({
    name: z.string().min(1),
    region: z.string().min(1).optional(),
    /** Assumed for every call to EKS and EC2 about this cluster. */
    roleArn: z
      .string()
      .regex(/^arn:[-a-z]+:iam::\d{12}:role\/[-\w+=,.@/]+$/, "expected a role's ARN")
      .optional(),
    externalId: z
      .string()
      .regex(/^[-\w+=,.@:/]{2,1224}$/, 'expected 2 to 1224 letters, digits and any of _+=,.@:/-')
      .optional(),
  })
  .refine(({ roleArn, externalId }) => roleArn || !externalId, { path: ['externalId'], error: 'needs roleArn' });

export type EksSettings = z.output<typeof eksSettings>;

/** How the functions reach a cluster. */
export const accessSettings = z.object({
  eks: eksSettings.optional(),
  kubeconfigSecret: z.string().min(1).optional(),
  kubeconfig: z.string().min(1).optional(),
});

/** The controllers' own sections are in this object too. Each controller reads its own with `SettingsSection.of`. */
export type ClusterSettings = z.output<typeof sharedSettings> &
  z.output<typeof accessSettings> & {
    /** Not a setting: the names of the controllers that declare `offByDefault`. */
    offByDefault?: string[];
  };

export interface Config {
  clusters: ReadonlyMap<string, ClusterSettings>;
}

export const isEnabled = (
  { concerns, offByDefault }: Pick<ClusterSettings, 'concerns' | 'offByDefault'>,
  controller: string,
): boolean => concerns[controller] ?? !offByDefault?.includes(controller);

/** A function has no access to a cluster in which its controller is off, so it checks this before it connects. */
export function isOffIn({ clusters }: Config, cluster: string, controller: string): boolean {
  const settings = clusters.get(cluster);
  return settings !== undefined && !isEnabled(settings, controller);
}

/** A controller's own section of the settings file. */
export interface SettingsSection<T = unknown> {
  key: string;
  /** It must accept `undefined`, which stands for a file without the section. */
  schema: z.ZodType<T>;
  /** Returns the section as it applies to one cluster. */
  of(settings: ClusterSettings): T;
}

export function settingsSection<T>(key: string, schema: z.ZodType<T>): SettingsSection<T> {
  return { key, schema, of: (settings) => Reflect.get(settings, key) };
}

import * as z from 'zod';
import { InputError } from '../errors.ts';
import { validate } from '../validate.ts';
import type { SettingsSection } from './schema.ts';
import { accessSettings, type ClusterSettings, type Config, clusterName, onOff, sharedSettings } from './schema.ts';

const ACCESS_METHODS = ['eks', 'kubeconfigSecret', 'kubeconfig'] as const;

const section = z.record(z.string(), z.unknown());
export const configDocument = z.looseObject({ clusters: z.record(clusterName, section).default({}) });

/** A settings file as it was written: no defaults, and only its outline checked. */
export type ConfigDocument = z.output<typeof configDocument>;

export interface SettingsOwner {
  name: string;
  settings?: SettingsSection;
  /** It is off until `concerns` turns it on, since few clusters need the rights that it takes. */
  offByDefault?: boolean;
}

export interface SettingsSchema {
  /** For the top of the file. */
  shared: z.ZodType;
  /** For the top of the file with one cluster's section laid over it. */
  cluster: z.ZodType<ClusterSettings>;
}

const sectionsOf = (controllers: readonly SettingsOwner[]): Record<string, z.ZodType> =>
  Object.fromEntries(controllers.flatMap(({ settings }) => (settings ? [[settings.key, settings.schema]] : [])));

function withDefaults(
  schema: z.ZodType<ClusterSettings>,
  controllers: readonly SettingsOwner[],
): z.ZodType<ClusterSettings> {
  const offByDefault = controllers.filter((each) => each.offByDefault).map(({ name }) => name);
  return schema.transform((settings) => ({ ...settings, offByDefault }));
}

/** The schema for a file that a user wrote. Given all the controllers, it refuses a key that none of them knows. */
export function strictSettings(controllers: readonly SettingsOwner[]): SettingsSchema {
  const concerns = z.partialRecord(z.enum(controllers.map(({ name }) => name)), onOff).default({});
  const shape = { ...sharedSettings.shape, concerns, ...sectionsOf(controllers) };
  const cluster = z.strictObject({ ...shape, ...accessSettings.shape }) as z.ZodType<ClusterSettings>;
  return { shared: z.strictObject(shape), cluster: withDefaults(cluster, controllers) };
}

/**
 * The schema for a file that has been checked already, as a function's has by the build. It passes over the sections
 * of other controllers, so a function need not load their code.
 */
export function partialSettings(controllers: readonly SettingsOwner[]): SettingsSchema {
  const cluster = sharedSettings.extend({ ...sectionsOf(controllers), ...accessSettings.shape });
  return { shared: z.unknown(), cluster: withDefaults(cluster, controllers) };
}

export function resolveConfig({ clusters, ...shared }: ConfigDocument, source: string, schema: SettingsSchema): Config {
  validate(schema.shared, shared, source);
  const resolved = Object.entries(clusters).map(([name, own]): [string, ClusterSettings] => {
    const settings = validate(schema.cluster, { ...shared, ...own }, source, ['clusters', name]);
    if (ACCESS_METHODS.filter((method) => settings[method]).length !== 1) {
      throw new InputError(`${source}: clusters.${name}: needs exactly one of ${ACCESS_METHODS.join(', ')}`);
    }
    return [name, settings];
  });
  return { clusters: new Map(resolved) };
}

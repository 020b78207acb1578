import * as z from 'zod';
import { InputError } from '../errors.ts';
import { validate } from '../validate.ts';
import { type ClusterSettings, type Config, clusterName, clusterSettings, sharedSettings } from './schema.ts';

const ACCESS_METHODS = ['eks', 'kubeconfigSecret', 'kubeconfig'] as const;

const section = z.record(z.string(), z.unknown());
export const configDocument = z.looseObject({ clusters: z.record(clusterName, section).default({}) });

/** A settings file as it was written: no defaults, and only its outline checked. */
export type ConfigDocument = z.output<typeof configDocument>;

export function resolveConfig({ clusters, ...shared }: ConfigDocument, source: string): Config {
  validate(sharedSettings, shared, source);
  const resolved = Object.entries(clusters).map(([name, own]): [string, ClusterSettings] => {
    const settings = validate(clusterSettings, { ...shared, ...own }, source, ['clusters', name]);
    if (ACCESS_METHODS.filter((method) => settings[method]).length !== 1) {
      throw new InputError(`${source}: clusters.${name}: needs exactly one of ${ACCESS_METHODS.join(', ')}`);
    }
    return [name, settings];
  });
  return { clusters: new Map(resolved) };
}

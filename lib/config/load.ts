import { readFileSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { parse } from 'yaml';
import * as z from 'zod';
import { errorMessage, InputError } from '../errors.ts';
import { type ClusterSettings, type Config, clusterName, clusterSettings, sharedSettings } from './schema.ts';

const MAX_CONFIG_BYTES = 1024 * 1024;
const ACCESS_METHODS = ['eks', 'kubeconfigSecret', 'kubeconfig'] as const;

const section = z.record(z.string(), z.unknown());
const configDocument = z.looseObject({ clusters: z.record(clusterName, section).default({}) });

/** A settings file as it was written: no defaults, and only its outline checked. */
export type ConfigDocument = z.output<typeof configDocument>;

function describe(issue: z.core.$ZodIssue, prefix: string[]): string {
  const path = [...prefix, ...issue.path.map(String)];
  if (issue.code === 'unrecognized_keys') {
    return issue.keys.map((key) => `${[...path, key].join('.')}: unknown setting`).join('; ');
  }
  const message = issue.code === 'invalid_key' ? issue.issues[0]?.message : issue.message;
  return path.length > 0 ? `${path.join('.')}: ${message}` : `${message}`;
}

function missingValue({ code, input }: z.core.$ZodRawIssue): string | undefined {
  return code === 'invalid_type' && (input === undefined || isDeepStrictEqual(input, {})) ? 'needs a value' : undefined;
}

/** Parses with `schema`, or throws an error that names `source` and every bad setting. */
export function validate<T>(schema: z.ZodType<T>, value: unknown, source: string, prefix: string[] = []): T {
  const result = schema.safeParse(value, { error: missingValue });
  if (result.success) return result.data;
  throw new InputError(`${source}: ${result.error.issues.map((issue) => describe(issue, prefix)).join('; ')}`);
}

function parseYamlFile(path: string): unknown {
  try {
    const bytes = readFileSync(path);
    if (bytes.length > MAX_CONFIG_BYTES) throw new Error('is larger than 1 MiB');
    // The parser does not take a lone CR for a line break, so a first comment would swallow the file.
    const text = new TextDecoder().decode(bytes).replace(/\r\n?/g, '\n');
    // A section whose lines are all commented out reads as null, and means the defaults.
    return parse(text, (_, value) => value ?? {}, { merge: true });
  } catch (error) {
    throw new InputError(`${path}: ${errorMessage(error)}`, { cause: error });
  }
}

export function readConfigDocument(path: string): ConfigDocument {
  return validate(configDocument, parseYamlFile(path) ?? {}, path);
}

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

export function loadConfig(path: string): Config {
  return resolveConfig(readConfigDocument(path), path);
}

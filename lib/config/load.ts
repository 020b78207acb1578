import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { errorMessage, InputError } from '../errors.ts';
import { validate } from '../validate.ts';
import { type ConfigDocument, configDocument, resolveConfig } from './resolve.ts';
import type { Config } from './schema.ts';

const MAX_CONFIG_BYTES = 1024 * 1024;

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

export function loadConfig(path: string): Config {
  return resolveConfig(readConfigDocument(path), path);
}

import { readFileSync } from 'node:fs';
import { type Document, isScalar, LineCounter, parseDocument, visit } from 'yaml';
import { errorMessage, InputError } from '../errors.ts';
import { validate } from '../validate.ts';
import { type ConfigDocument, configDocument, resolveConfig, type SettingsSchema } from './resolve.ts';
import type { Config } from './schema.ts';

const MAX_CONFIG_BYTES = 1024 * 1024;

/** Returns where the first repeated key is. The parser's own check takes quadratic time. */
function findRepeatedKey(document: Document): number | undefined {
  let offset: number | undefined;
  visit(document, {
    Map(_, { items }) {
      const seen = new Set<string>();
      for (const key of items.map((item) => item.key).filter(isScalar)) {
        if (seen.has(String(key.value)) && key.source !== '<<') offset ??= key.range?.[0];
        seen.add(String(key.value));
      }
    },
  });
  return offset;
}

function parseYaml(text: string): unknown {
  const lineCounter = new LineCounter();
  const document = parseDocument(text, { merge: true, uniqueKeys: false, prettyErrors: false, lineCounter });
  const [error] = document.errors;
  const offset = error ? error.pos[0] : findRepeatedKey(document);
  if (offset !== undefined) {
    const { line, col } = lineCounter.linePos(offset);
    const cause = error?.code === 'MULTIPLE_DOCS' ? 'Only one YAML document is read. Remove the ---' : error?.message;
    throw new Error(`${cause?.slice(0, 200) ?? 'Map keys must be unique'} at line ${line}, column ${col}`);
  }
  // A section whose lines are all commented out reads as null, and means the defaults.
  return document.toJS({ reviver: (_, value) => value ?? {} });
}

/** `source` names the file in an error. */
export function parseYamlFile(path: string, source = path): unknown {
  try {
    const bytes = readFileSync(path);
    if (bytes.length > MAX_CONFIG_BYTES) throw new Error('is larger than 1 MiB');
    // The parser does not take a lone CR for a line break, so a first comment would swallow the file.
    const text = new TextDecoder().decode(bytes).replace(/\r\n?/g, '\n');
    return parseYaml(text);
  } catch (error) {
    throw new InputError(`${source}: ${errorMessage(error)}`, { cause: error });
  }
}

export function readConfigDocument(path: string): ConfigDocument {
  return validate(configDocument, parseYamlFile(path) ?? {}, path);
}

export function loadConfig(path: string, schema: SettingsSchema): Config {
  return resolveConfig(readConfigDocument(path), path, schema);
}

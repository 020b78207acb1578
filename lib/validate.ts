import { isDeepStrictEqual } from 'node:util';
import type * as z from 'zod';
import { InputError } from './errors.ts';

const MAX_PROBLEMS = 10;
const MAX_KEY_LENGTH = 100;

const shorten = (text: string, most: number): string => (text.length > most ? `${text.slice(0, most)}…` : text);

function describe(issue: z.core.$ZodIssue, prefix: string[]): string[] {
  const path = [...prefix, ...issue.path.map(String)].map((key) => shorten(key, MAX_KEY_LENGTH));
  if (issue.code === 'unrecognized_keys') {
    return issue.keys.map((key) => `${[...path, shorten(key, MAX_KEY_LENGTH)].join('.')}: unknown setting`);
  }
  const message = issue.code === 'invalid_key' ? issue.issues[0]?.message : issue.message;
  return [path.length > 0 ? `${path.join('.')}: ${message}` : `${message}`];
}

function missingValue({ code, input }: z.core.$ZodRawIssue): string | undefined {
  return code === 'invalid_type' && (input === undefined || isDeepStrictEqual(input, {})) ? 'needs a value' : undefined;
}

/** Parses with `schema`, or throws an error that names `source` and the first ten bad settings. */
export function validate<T>(schema: z.ZodType<T>, value: unknown, source: string, prefix: string[] = []): T {
  const result = schema.safeParse(value, { error: missingValue });
  if (result.success) return result.data;
  const problems = result.error.issues.flatMap((issue) => describe(issue, prefix));
  const more = problems.length > MAX_PROBLEMS ? `; and ${problems.length - MAX_PROBLEMS} more` : '';
  throw new InputError(`${source}: ${problems.slice(0, MAX_PROBLEMS).join('; ')}${more}`);
}

/** Like `validate`, for JSON text. The parser's own message is left out, since it quotes the text. */
export function validateJson<T>(schema: z.ZodType<T>, text: string, source: string): T {
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch {
    throw new InputError(`${source}: not JSON`);
  }
  return validate(schema, json, source);
}

/** For JSON that a user can edit, such as an annotation. Returns undefined if it is missing or damaged. */
export function tryParseJson<T>(schema: z.ZodType<T>, text: string | undefined): T | undefined {
  try {
    return text ? schema.parse(JSON.parse(text)) : undefined;
  } catch {
    return undefined;
  }
}

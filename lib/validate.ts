import { isDeepStrictEqual } from 'node:util';
import type * as z from 'zod';
import { InputError } from './errors.ts';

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

import * as z from 'zod';
import { DAY, MINUTE, SECOND } from '../clock.ts';

export const UNITS: Record<string, number> = { d: DAY, h: 60 * MINUTE, m: MINUTE, s: SECOND };
/** As Go spells a duration, so without days. */
const GO_DURATION = /^(\d+(\.\d+)?(ms|s|m|h))+$/;
const EXPECTED = 'expected a duration such as 500ms, 10s or 1m30s';

/** Adds up the parts of a text such as `1d12h` or `1.5s`, whose syntax the caller has checked. */
export function toMilliseconds(text: string): number {
  const parts = [...text.matchAll(/([\d.]+)([a-z]+)/g)];
  const lengthOf = (unit = ''): number => (unit === 'ms' ? 1 : (UNITS[unit] ?? 0));
  return Math.round(parts.reduce((sum, [, amount, unit]) => sum + Number(amount) * lengthOf(unit), 0));
}

export const parseDuration = (text: string): number | undefined =>
  GO_DURATION.test(text) ? toMilliseconds(text) : undefined;

/** A setting spelled like the sidecars' duration flags, read as milliseconds. */
export function duration(fallback: string, max = '1h'): z.ZodPrefault<z.ZodType<number, string>> {
  return z
    .string(EXPECTED)
    .regex(GO_DURATION, EXPECTED)
    .transform(toMilliseconds)
    .refine((ms) => ms > 0 && ms <= toMilliseconds(max), `must be above zero and at most ${max}`)
    .prefault(fallback);
}

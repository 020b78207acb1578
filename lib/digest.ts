import { hash } from 'node:crypto';

/** A short, stable name for a JSON value. */
export function digest(value: unknown): string {
  return hash('sha256', JSON.stringify(value ?? null), 'hex').slice(0, 16);
}

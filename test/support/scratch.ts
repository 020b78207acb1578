import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export const unique = (prefix: string) => `${prefix}-${randomBytes(4).toString('hex')}`;

export function scratchDirectory() {
  const path = mkdtempSync(join(tmpdir(), 'stowage-'));
  return { path, remove: () => rmSync(path, { recursive: true, force: true, maxRetries: 5 }) };
}

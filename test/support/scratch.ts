import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export const unique = (prefix: string) => `${prefix}-${randomBytes(4).toString('hex')}`;

export function scratchDirectory() {
  const path = mkdtempSync(join(tmpdir(), 'stowage-'));
  return { path, remove: () => rmSync(path, { recursive: true, force: true, maxRetries: 5 }) };
}

/** The servers and folders of a test. Disposing of it stops and removes them, last first. */
export class Parts extends AsyncDisposableStack {
  /** Takes on something that has a `stop`, once it has started. */
  own = async (starting) => this.adopt(await starting, (part) => part.stop());

  directory = () => this.adopt(scratchDirectory(), ({ remove }) => remove()).path;
}

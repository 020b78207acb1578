// Runs before the dependencies exist, and on whatever Node the machine has: they bring Node 24.
import { spawnSync } from 'node:child_process';
import { statSync } from 'node:fs';

const modified = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

if (modified('node_modules/.package-lock.json') === 0) {
  process.exitCode = spawnSync('npm', ['ci', '--include=dev'], { stdio: ['ignore', 2, 2] }).status ?? 1;
}

import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { cachedInstall } from '../../lib/cached-install.ts';
import { errorMessage } from '../../lib/errors.ts';
import { findOnPath, unpackFromDebian } from './debian.ts';

const run = promisify(execFile);

const NAMES = ['chromium', 'chromium-browser', 'google-chrome', 'google-chrome-stable'];
const MACOS_APPS = ['Chromium', 'Google Chrome'].map((name) => `/Applications/${name}.app/Contents/MacOS/${name}`);

const LAUNCHER = `#!/bin/sh
root="$(dirname "$0")/../root"
for folder in "$root"/lib/*-linux-* "$root"/usr/lib/*-linux-* "$root"/usr/lib/*-linux-*/pulseaudio; do
  export LD_LIBRARY_PATH="$folder\${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
done
export FONTCONFIG_FILE="$root/fonts.conf"
exec "$root/usr/lib/chromium/chromium" "$@"
`;

const FONTS = `<fontconfig>
  <include ignore_missing="yes">/etc/fonts/fonts.conf</include>
  <dir prefix="relative">usr/share/fonts</dir>
  <cachedir prefix="xdg">fontconfig</cachedir>
</fontconfig>
`;

async function unpackChromium(prefix: string): Promise<void> {
  const root = await unpackFromDebian(prefix, ['chromium', 'fonts-dejavu-core']);
  await mkdir(join(prefix, 'bin'));
  await writeFile(join(root, 'fonts.conf'), FONTS);
  await writeFile(join(prefix, 'bin/chromium'), LAUNCHER, { mode: 0o755 });
  await run(join(prefix, 'bin/chromium'), ['--version']);
}

/** The user's own Chromium or Chrome, or else Debian's in the cache. Tests fail without one: none is left out. */
export async function chromiumProgram(): Promise<string> {
  const named = process.env.STOWAGE_CHROMIUM;
  if (named) {
    if (!existsSync(named)) throw new Error(`STOWAGE_CHROMIUM: ${named} does not exist`);
    return named;
  }
  const found = NAMES.map(findOnPath).find(Boolean) ?? MACOS_APPS.find((path) => existsSync(path));
  if (found) return found;
  try {
    return join(await cachedInstall('chromium-1', unpackChromium), 'bin/chromium');
  } catch (cause) {
    const advice = 'Install Chromium or Chrome, or name its program in STOWAGE_CHROMIUM';
    throw new Error(`found no browser, and could not unpack Debian's: ${errorMessage(cause)}\n${advice}`, { cause });
  }
}

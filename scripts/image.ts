// Writes the image's whole content: the bridge and the gateway, bundled.
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { bundle } from '../deploy/bundle.ts';

const [directory = 'dist/image'] = process.argv.slice(2);
await mkdir(directory, { recursive: true });
for (const [name, bytes] of Object.entries(await bundle(['bridge/main.ts'])))
  await writeFile(join(directory, name), bytes);

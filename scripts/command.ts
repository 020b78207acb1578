// Writes what a package ships ready-made: the `stowage` command, the functions' code, and the image's build context.
import { readFileSync } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { zip } from '../cli/commands/deploy/build.ts';
import { bundle, bundleHandler, type Files } from '../deploy/bundle.ts';
import { readService } from '../deploy/stack/service.ts';
import { packageFile } from '../lib/package-file.ts';

async function replaceFolder(folder: string, files: Files): Promise<void> {
  await rm(packageFile(folder), { recursive: true, force: true });
  for (const [name, bytes] of Object.entries(files)) {
    await mkdir(dirname(packageFile(folder, name)), { recursive: true });
    await writeFile(packageFile(folder, name), bytes);
  }
}

async function functionZips(): Promise<Files> {
  const zips = Object.entries(readService().functions).map(async ([name, { handler }]) => [
    `${name}.zip`,
    zip(await bundleHandler(handler)),
  ]);
  return Object.fromEntries(await Promise.all(zips));
}

/** The last stage of deploy/Dockerfile, beside what its first stage would build. */
async function imageContext(): Promise<Files> {
  const stages = readFileSync(packageFile('deploy/Dockerfile'), 'utf8');
  const lastStage = stages.slice(stages.lastIndexOf('FROM ')).replace('--from=build /app', 'app');
  const app = Object.entries(await bundle(['bridge/main.ts'])).map(([name, bytes]) => [`app/${name}`, bytes]);
  return {
    Dockerfile: Buffer.from(lastStage),
    LICENSE: readFileSync(packageFile('LICENSE')),
    ...Object.fromEntries(app),
  };
}

await replaceFolder('dist/cli', await bundle(['cli/main.ts', 'dev/aws/stores-thread.ts']));
await replaceFolder('dist/functions', await functionZips());
await replaceFolder('dist/image-context', await imageContext());

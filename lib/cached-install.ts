import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm, symlink } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, relative, resolve } from 'node:path';

/**
 * Returns the folder `name` in the user's cache. If it is missing, `install` first fills a new prefix.
 * The name is a link to that prefix, and is made last, in one step. So an install that is interrupted is never used,
 * and of two at once each gets a whole one.
 */
export async function cachedInstall(name: string, install: (prefix: string) => Promise<void>): Promise<string> {
  const cache = resolve(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'stowage');
  const link = join(cache, name);
  if (existsSync(link)) return link;

  console.error(`Installing ${name} into ${cache}`);
  await mkdir(cache, { recursive: true });
  const staging = await mkdtemp(`${link}-`);
  const [prefix, newLink] = [join(staging, 'prefix'), join(staging, 'link')];
  let isLinked = false;
  try {
    await install(prefix);
    if (existsSync(link)) return link;
    // Relative, so that the cache can be copied to a machine without a network.
    await symlink(relative(cache, prefix), newLink);
    await rename(newLink, link);
    isLinked = true;
  } catch (error) {
    // Another process may have succeeded meanwhile.
    if (!existsSync(link)) throw error;
  } finally {
    if (!isLinked) await rm(staging, { recursive: true, force: true });
  }
  return link;
}

import { readFileSync } from 'node:fs';
import { findPackageJSON } from 'node:module';
import { dirname, join } from 'node:path';

const root = dirname(findPackageJSON(import.meta.url) ?? '.');

/** A file that ships with Stowage, whether it runs from a checkout or from an installed package. */
export const packageFile = (...path: string[]): string => join(root, ...path);

/** The version of the package that this command came in. */
export const ownVersion = (): string => JSON.parse(readFileSync(packageFile('package.json'), 'utf8')).version;

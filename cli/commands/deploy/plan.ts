import { existsSync, readdirSync, statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { checkDeployable, loadStackOptions, REGION_NAME, type StackOptions } from '../../../deploy/stack/options.ts';
import { checkPolicySizes } from '../../../deploy/stack/policy-size.ts';
import { roles } from '../../../deploy/stack/roles.ts';
import { SETTINGS_SCHEMA } from '../../../functions/index.ts';
import { readConfigDocument } from '../../../lib/config/load.ts';
import { type ConfigDocument, resolveConfig } from '../../../lib/config/resolve.ts';
import type { Config } from '../../../lib/config/schema.ts';
import { InputError } from '../../../lib/errors.ts';
import { packageFile } from '../../../lib/package-file.ts';
import type { PackageFlags, StackFlags } from './commands.ts';

interface ServiceSources {
  /** The settings file. */
  config: string;
  /** The stack's options. */
  stack?: string;
}

export interface Inputs {
  document: ConfigDocument;
  config: Config;
  options: StackOptions;
}

export interface StackAddress {
  stage: string;
  region: string;
  stackName: string;
}

/** All that the user asked for, checked as far as it can be without AWS. */
export interface Plan extends Inputs, StackAddress {
  settingsFile: string;
  stackFile: string | undefined;
  directory: string;
}

export const EXAMPLE_SETTINGS = packageFile('deploy/stowage.example.yaml');

/** A longer stage would not fit in the name of the bridge's role. */
const MAX_STAGE_LENGTH = 34;
const SERVERLESS_DEFAULT_REGION = 'us-east-1';

export function readInputs(sources: ServiceSources): Inputs {
  const document = readConfigDocument(sources.config);
  const config = resolveConfig(document, sources.config, SETTINGS_SCHEMA);
  checkDeployable(config, sources.config);
  return { document, config, options: loadStackOptions(sources.stack) };
}

export function stackAddress({ stage, region: given }: StackFlags): StackAddress {
  const region = given || SERVERLESS_DEFAULT_REGION;
  if (!/^[a-z\d][-a-z\d]*$/i.test(stage) || stage.length > MAX_STAGE_LENGTH) {
    throw new InputError(`--stage ${stage}: expected at most ${MAX_STAGE_LENGTH} letters, digits and dashes`);
  }
  if (!REGION_NAME.test(region)) throw new InputError(`--region ${region}: expected a region such as eu-west-1`);
  return { stage, region, stackName: `stowage-${stage}` };
}

/** A build overwrites `serverless.yml` and empties folders, which must not be someone else's. */
function outputDirectory(out: string): string {
  const directory = resolve(out);
  const isOurs = directory === packageFile() || existsSync(join(directory, 'dist/stack.json'));
  const found = statSync(directory, { throwIfNoEntry: false });
  if (found && !found.isDirectory()) throw new InputError(`--out ${out} is a file: name a new or empty folder`);
  if (found && !isOurs && readdirSync(directory).length > 0) {
    throw new InputError(`--out ${out} holds other files: name a new or empty folder`);
  }
  return directory;
}

function checkKeyRegion({ encryptionKey }: StackOptions, region: string): void {
  const keyRegion = encryptionKey?.split(':')[3] ?? region;
  if (keyRegion === region) return;
  throw new InputError(
    `encryptionKey is in ${keyRegion}, and the stack in ${region}: name a key there, or give --region`,
  );
}

/** A misspelt file is refused: ignoring it would deploy without its permissions boundary or its key. */
function defaultStackFile(): string | undefined {
  if (existsSync('stack.yml')) throw new InputError('stack.yml is not read: rename it to stack.yaml, or give --stack');
  return existsSync('stack.yaml') ? 'stack.yaml' : undefined;
}

export function readPlan(flags: PackageFlags): Plan {
  if (!flags.config && !existsSync('stowage.yaml')) {
    throw new InputError(`there is no stowage.yaml: copy ${EXAMPLE_SETTINGS} and name your cluster in it`);
  }
  const config = flags.config ?? 'stowage.yaml';
  const stack = flags.stack ?? defaultStackFile();
  const [inputs, address] = [readInputs({ config, stack }), stackAddress(flags)];
  checkKeyRegion(inputs.options, address.region);
  checkPolicySizes(roles(inputs.config, inputs.options), address);
  return {
    ...inputs,
    ...address,
    settingsFile: resolve(config),
    stackFile: stack,
    directory: outputDirectory(flags.out),
  };
}

export const describeSources = ({ settingsFile, stackFile }: Plan): string =>
  `Settings: ${settingsFile}. The stack's options: ${stackFile ?? 'the defaults, as there is no stack.yaml'}`;

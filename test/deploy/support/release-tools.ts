import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { condaPrograms } from '../../support/tools.ts';

const PROVIDER_VERSION = '6.46.0';

/** The folder that holds `actionlint`. */
export const actionlintPrograms = (): Promise<string> => condaPrograms('actionlint-1', ['actionlint=1.7.12']);

/** Returns `tofu`, having made `plugins` a folder in which it finds the AWS provider without any download. */
export async function installTofu(plugins: string): Promise<string> {
  const bin = await condaPrograms('opentofu-1', ['opentofu=1.11.5', `terraform-provider-aws=${PROVIDER_VERSION}`]);
  const platform = `${process.platform}_${process.arch.replace('x64', 'amd64')}`;
  // conda-forge files the provider under Terraform's name for it, and OpenTofu looks under its own.
  const place = join(plugins, 'registry.opentofu.org/hashicorp/aws', PROVIDER_VERSION);
  mkdirSync(place, { recursive: true });
  const installed = join(bin, '../plugins/registry.terraform.io/hashicorp/aws', PROVIDER_VERSION, platform);
  symlinkSync(installed, join(place, platform));
  return join(bin, 'tofu');
}

import { Command } from 'commander';
import { withConfirmation } from '../builder.ts';

export interface StackFlags {
  stage: string;
  region?: string;
}

export interface PackageFlags extends StackFlags {
  config?: string;
  stack?: string;
  out: string;
  context?: string[];
  skipChecks?: boolean;
  dryRun?: boolean;
}

const withStackFlags = (command: Command): Command =>
  command
    .option('--stage <name>', 'the deployment is named stowage-<name>', 'dev')
    .option('--region <name>', 'the AWS region', process.env.AWS_REGION || process.env.AWS_DEFAULT_REGION);

export const withPackageFlags = (command: Command, out = 'stowage-stack'): Command =>
  withStackFlags(
    command
      .option('--config <file>', 'the settings file (default: stowage.yaml)')
      .option('--stack <file>', "the stack's options (default: stack.yaml, if there is one)"),
  ).option('--out <folder>', 'where the zips and the template go', out);

export const withDeployFlags = (command: Command): Command =>
  command
    .option(
      '--context <name>',
      "kubectl's context of a cluster in which a controller is turned off; repeat it for more",
      (name, earlier: string[] = []) => [...earlier, name],
    )
    .option('--skip-checks', 'deploy even if the checks of the account and the clusters refuse')
    .option('--dry-run', 'run the checks and say what would be deployed, but change nothing');

/** The commands for the AWS side. They need no cluster. */
export function stackCommands(): Command[] {
  return [
    withPackageFlags(new Command('package'))
      .description("write the functions' zips and the CloudFormation template; needs no AWS account")
      .action(async (flags: PackageFlags) => (await import('./package.ts')).packageStack(flags)),
    withDeployFlags(withPackageFlags(new Command('deploy')))
      .description("check the account and the clusters, deploy the stack, and print the chart's values")
      .action(async (flags: PackageFlags) => (await import('./deploy.ts')).deployStack(flags)),
    withConfirmation(withStackFlags(new Command('remove')))
      .description('delete the stack from AWS, but for its ledger')
      .action(async (flags: StackFlags & { yes?: boolean }) => (await import('./remove.ts')).removeStack(flags)),
  ];
}

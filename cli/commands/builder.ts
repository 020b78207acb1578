import { Command, Option } from 'commander';
import { type CommonOptions, print, type Report } from '../../lib/commands/format.ts';
import { errorMessage, InputError } from '../../lib/errors.ts';
import { withClusterFlags } from './cluster-flags.ts';

export const outputOption = (): Option =>
  new Option('-o, --output <format>', 'json and yaml are for scripts')
    .choices(['table', 'json', 'yaml'])
    .default('table');

export const allNamespacesOption = (help: string): Option =>
  new Option('-A, --all-namespaces', help).conflicts('namespace');

/** For a command that is a dry run unless it is confirmed. Its action need only look at `yes`. */
export const withConfirmation = (command: Command, help = 'do it; without this it is a dry run'): Command =>
  command.option('--yes', help).addOption(new Option('--dry-run', 'change nothing, as without --yes').conflicts('yes'));

/** A user who gave `-n` would believe that it limits what the command changes. */
function refusingNamespace(command: Command): Command {
  command.options.find((option) => option.long === '--namespace')?.hideHelp();
  return command.hook('preAction', () => {
    if (command.opts<CommonOptions>().namespace === undefined) return;
    throw new InputError(`${command.name()} is about the whole cluster, and -n cannot limit it. Leave -n out`);
  });
}

/**
 * A command that reaches a cluster and prints a report. `load` runs only when the command does, which keeps the SDKs
 * out of `--help` and `dev`. Without `namespaceHelp`, `-n` is refused.
 */
export function command<Args extends unknown[]>(
  name: string,
  description: string,
  load: () => Promise<(...args: Args) => Promise<Report>>,
  namespaceHelp?: string,
): Command {
  const built = withClusterFlags(new Command(name), namespaceHelp ?? '')
    .description(description)
    .addOption(outputOption())
    .action(async function (...args) {
      const run = await load();
      const options = this.opts<CommonOptions>();
      const { addClusterFlags } = await import('../target/kubeconfig.ts');
      const report = await run(...(args as Args)).catch((cause: unknown) => {
        throw new Error(addClusterFlags(options, errorMessage(cause)), { cause });
      });
      print({ ...report, lines: report.lines.map((line) => addClusterFlags(options, line)) }, options.output);
    });
  return namespaceHelp ? built : refusingNamespace(built);
}

import { Command, InvalidArgumentError, Option } from 'commander';
import { SECOND } from '../../lib/clock.ts';
import { type CommonOptions, print, type Report } from '../../lib/commands/format.ts';
import { parseDuration } from '../../lib/config/duration.ts';
import { errorMessage, InputError } from '../../lib/errors.ts';

export function matching(pattern: RegExp, expected: string): (text: string) => string {
  return (text) => {
    if (pattern.test(text)) return text;
    throw new InvalidArgumentError(`expected ${expected}`);
  };
}

const namespaceName = matching(/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/, 'the name of a namespace');

function timeout(text: string): number {
  const milliseconds = /^\d+$/.test(text) ? Number(text) * SECOND : parseDuration(text);
  if (milliseconds !== undefined) return milliseconds;
  throw new InvalidArgumentError('expected a duration such as 10s or 2m, or 0 for no limit');
}

/** kubectl's rarer flags. The help only lists their names. */
const rareFlags = (): Option[] => [
  new Option('--cluster <name>'),
  new Option('--user <name>'),
  new Option('-s, --server <url>'),
  new Option('--token <token>'),
  new Option('--as <user>'),
  new Option('--as-group <group>').argParser((group, earlier: string[] = []) => [...earlier, group]),
  new Option('--as-uid <uid>'),
  new Option('--certificate-authority <file>'),
  new Option('--client-certificate <file>'),
  new Option('--client-key <file>'),
  new Option('--insecure-skip-tls-verify'),
  new Option('--tls-server-name <name>'),
  new Option('--request-timeout <duration>').argParser(timeout),
];

export function withClusterFlags(command: Command, namespaceHelp: string): Command {
  const rare = rareFlags();
  for (const option of rare) command.addOption(option.hideHelp());
  const names = `kubectl's other flags work too: ${rare.map(({ long }) => long).join(', ')}`;
  return command
    .option('--kubeconfig <file>', "default: KUBECONFIG, else a running stowage dev's, else ~/.kube/config")
    .option('--context <name>', 'the kubeconfig context to use')
    .option('-n, --namespace <name>', namespaceHelp, namespaceName)
    .addHelpText('after', () => `\n${command.createHelp().boxWrap(names, 80)}`);
}

export const outputOption = (): Option =>
  new Option('-o, --output <format>', 'json and yaml are for scripts')
    .choices(['table', 'json', 'yaml'])
    .default('table');

export const allNamespacesOption = (help: string): Option =>
  new Option('-A, --all-namespaces', help).conflicts('namespace');

/** For a command that is a dry run unless it is confirmed. Its action need only look at `yes`. */
export const withConfirmation = (command: Command, help = 'do it; without this it is a dry run'): Command =>
  command
    .option('--yes', help)
    .addOption(new Option('--dry-run', 'wherever --yes is needed: change nothing, as without it').conflicts('yes'));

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

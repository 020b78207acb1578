import { type Command, InvalidArgumentError, Option } from 'commander';
import { SECOND } from '../../lib/clock.ts';
import { parseDuration } from '../../lib/config/duration.ts';

function namespaceName(text: string): string {
  if (/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/.test(text)) return text;
  throw new InvalidArgumentError('expected the name of a namespace');
}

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

/** Adds kubectl's flags. */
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

import { Command, InvalidArgumentError, Option } from 'commander';
import { errorMessage } from '../../../lib/errors.ts';
import { parseSelector } from '../../../lib/kube/selector-text.ts';
import { matching, withClusterFlags } from '../builder.ts';
import { withCheckFlags } from './check-flags.ts';
import { CHECK_NAMES, type CheckName, SEVERITIES } from './report.ts';

function selector(text: string): string {
  try {
    parseSelector(text);
    return text;
  } catch (error) {
    throw new InvalidArgumentError(errorMessage(error));
  }
}

function checkNames(text: string, earlier: CheckName[] = []): CheckName[] {
  const names = text.split(',').map((word) => {
    const name = CHECK_NAMES.find((each) => each === word.trim());
    if (!name) throw new InvalidArgumentError(`"${word}" is not a check. They are ${CHECK_NAMES.join(', ')}`);
    return name;
  });
  return [...new Set([...earlier, ...names])];
}

export function auditCommand(): Command {
  return withCheckFlags(withClusterFlags(new Command('audit'), 'audit only this namespace'))
    .description("show what a cluster's storage costs, wastes and risks; it only reads, and needs nothing installed")
    .option('-A, --all-namespaces', 'audit the whole cluster even if -n is given, as it does without -n')
    .option('-l, --selector <selector>', 'report and add up only what has these labels, such as team=data', selector)
    .option('--check <name>', `run only these, given again or with commas: ${CHECK_NAMES.join(', ')}`, checkNames)
    .option(
      '--by <what>',
      "add up by namespace, by class or by a label's key",
      matching(/\S/, 'namespace, class or a label'),
      'namespace',
    )
    .addOption(new Option('--fail-on <severity>', 'exit with 1 if a finding is this bad or worse').choices(SEVERITIES))
    .addOption(
      new Option('-o, --output <format>', 'html is one page to pass on')
        .choices(['table', 'json', 'yaml', 'csv', 'html'])
        .default('table'),
    )
    .action(async (options) => (await import('./audit.ts')).audit(options));
}

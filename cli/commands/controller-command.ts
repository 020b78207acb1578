import { Argument, type Command } from 'commander';
import type { CommonOptions, Report } from '../../lib/commands/format.ts';
import { type CommandScope, isOperator, type Subcommand } from '../../lib/commands/hooks.ts';
import { InputError } from '../../lib/errors.ts';
import { command, withConfirmation } from './builder.ts';

async function run(declared: Subcommand, built: Command): Promise<Report> {
  const options = built.opts<CommonOptions & { dryRun?: boolean }>();
  const [action = ''] = built.args;
  const effect = declared.actions?.[action];
  if (effect === 'changes' && options.dryRun) {
    throw new InputError(`${declared.name} ${action} has no dry run. Nothing was changed`);
  }
  const { openAccess, openToChange, targetOrTenantOf, targetOf } = await import('../target/target.ts');
  const { requireNamespace } = await import('../target/namespace.ts');
  const access = effect === 'reads' ? openAccess(options) : openToChange(options);
  const target = await (declared.runAsTenant ? targetOrTenantOf : targetOf)(access);
  await requireNamespace(target, options.namespace);
  if (declared.runAsTenant && !isOperator(target)) return declared.runAsTenant(target, built.args, built.opts());
  return declared.run(target as CommandScope, built.args, built.opts());
}

export function controllerCommand(declared: Subcommand): Command {
  const { name, description, namespace } = declared;
  const built: Command = command(name, description, async () => () => run(declared, built), namespace);
  const actions = Object.keys(declared.actions ?? {});
  if (actions.length > 0) built.addArgument(new Argument('<action>', 'what to do').choices(actions));
  for (const [argument, help] of Object.entries(declared.arguments ?? {})) built.argument(argument, help);
  for (const [flags, help] of Object.entries(declared.requiredOptions ?? {})) built.requiredOption(flags, help);
  for (const [flags, help] of Object.entries(declared.options ?? {})) built.option(flags, help);
  const confirmed = actions.filter((action) => declared.actions?.[action] === 'needs-yes');
  if (confirmed.length > 0) withConfirmation(built, `${confirmed.join(', ')}: do it; without this it is a dry run`);
  return built;
}

import { Argument, Command, type Option } from 'commander';
import { globalOptions } from '../../kubectl-syntax.ts';
import { SCRIPTS } from './scripts.ts';

const USAGE = `
To load it in every new shell:
  bash   echo 'source <(stowage completion bash)' >> ~/.bashrc
  zsh    echo 'source <(stowage completion zsh)' >> ~/.zshrc     # after compinit
  fish   stowage completion fish > ~/.config/fish/completions/stowage.fish`;

export interface Flag {
  /** Its spellings, with their dashes. */
  names: string[];
  description: string;
  /** Absent if it takes no value. An empty list is a value that cannot be completed. */
  value?: readonly string[] | 'path';
}

/** What can be typed after a command's name, or after `stowage` itself if the name is empty. */
export interface Level {
  name: string;
  flags: Flag[];
  /** The choices of the first operand. */
  operands: { name: string; description: string }[];
}

const TAKES_PATH = /<(file|dir|folder|path)>/;

/** The help hides kubectl's rarer flags, which work, and a `-n` that is refused. */
const isRare = ({ hidden, long }: Option): boolean => hidden && long !== '--namespace';

function flagOf({ short, long, description, required, argChoices, flags }: Option): Flag {
  const value = argChoices ?? (TAKES_PATH.test(flags) ? 'path' : []);
  return {
    names: [short, long].filter((name) => name !== undefined),
    description,
    value: required ? value : undefined,
  };
}

function treeOf(program: Command, globals: Option[]): Level[] {
  const help = program.createHelp();
  const commands = help.visibleCommands(program);
  const names = commands.map((command) => ({ name: command.name(), description: command.description() }));
  const choicesOf = ({ registeredArguments: [first] }: Command): Level['operands'] =>
    (first?.argChoices ?? []).map((name) => ({ name, description: '' }));
  return [
    { name: '', flags: [...globals, ...help.visibleOptions(program)].map(flagOf), operands: names },
    ...commands.map((command) => ({
      name: command.name(),
      flags: [...help.visibleOptions(command), ...command.options.filter(isRare)].map(flagOf),
      operands: command.name() === 'help' ? names : choicesOf(command),
    })),
  ];
}

export function completionCommand(): Command {
  return new Command('completion')
    .description('print the script that completes these commands in a shell')
    .addArgument(new Argument('<shell>', 'the shell').choices(Object.keys(SCRIPTS)))
    .addHelpText('after', USAGE)
    .action(function (shell: keyof typeof SCRIPTS) {
      console.log(SCRIPTS[shell](treeOf(this.parent ?? this, globalOptions())));
    });
}

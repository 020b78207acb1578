import { Command } from 'commander';
import { errorMessage } from '../lib/errors.ts';
import { ownVersion } from '../lib/package-file.ts';
import { allCommands, type Dev, OTHER_COMMANDS } from './commands/index.ts';
import { fromKubectlSyntax } from './kubectl-syntax.ts';

const HELP_FOOTER = `
kubectl's flags, such as --context and -n, may stand before or after the command.
Run "stowage COMMAND --help" for a command's own flags.`;

export function createProgram(dev: Dev): Command {
  const program = new Command('stowage')
    .description("Kubernetes' storage controllers as AWS Lambda functions")
    .version(ownVersion())
    .addHelpText('after', HELP_FOOTER);
  for (const command of allCommands(dev)) program.addCommand(command);
  return program.commandsGroup(OTHER_COMMANDS).helpCommand(true);
}

/** Runs the `stowage` command, and ends the process. */
export async function run(argv: string[], dev: Dev): Promise<never> {
  // npm runs a script in the package's folder, but the user's paths are relative to where they typed it.
  const script = process.env.npm_lifecycle_event;
  if ((script === 'start' || script === 'stowage') && process.env.INIT_CWD) process.chdir(process.env.INIT_CWD);

  const program = createProgram(dev);
  try {
    await program.parseAsync(fromKubectlSyntax(program, argv.slice(2)), { from: 'user' });
  } catch (error) {
    console.error(`stowage: ${errorMessage(error)}`);
    process.exitCode = 1;
  }
  // Pooled connections would keep the process alive. Output to a pipe has to drain first.
  await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write('', done))));
  process.exit();
}

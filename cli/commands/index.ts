import { Argument, type Command, Option } from 'commander';
import { CONTROLLER_NAMES, CONTROLLERS } from '../../functions/index.ts';
import type { ServeDevLedger } from '../target/dev-session.ts';
import { withCheckFlags } from './audit/check-flags.ts';
import { auditCommand } from './audit/command.ts';
import { allNamespacesOption, command, withConfirmation } from './builder.ts';
import { completionCommand } from './completion/command.ts';
import { controllerCommand } from './controller-command.ts';
import { stackCommands } from './deploy/commands.ts';
import type { UninstallOptions } from './uninstall/uninstall.ts';

/** What the commands need of `stowage dev`. The entry point supplies it. */
export interface Dev {
  command(): Command;
  serveLedger: ServeDevLedger;
}

const OBJECT_NAMESPACE = "the object's namespace (default: the context's)";
const WHOLE_CLUSTER = 'has no effect here: the command only reads, and is about the whole cluster';
const DRIVER = 'its name in the settings, such as ebs.csi.aws.com';
const OBJECT = 'KIND/NAME, such as pvc/data';

function fixCommand(): Command {
  const fix = command(
    'fix',
    "check an audit's findings again, and make their fixes; it needs nothing installed",
    async () => (await import('./fix/fix.ts')).fix,
    "only this namespace (default with --check: the context's for claims, and all for volumes)",
  )
    .argument('[finding...]', 'CHECK/UID, as in the fix that stowage audit prints')
    .option('--check <name>', 'every finding of this check')
    .addOption(allNamespacesOption("with --check: the claims of every namespace, not only the context's"))
    .option('-l, --selector <selector>', 'with --check: only those with these labels')
    .option('--undo', 'bring a removed claim back');
  return withCheckFlags(withConfirmation(fix, 'do it; without this it prints the plan'));
}

const inspectCommands = (): Command[] => [
  command(
    'status',
    'show who serves each driver, unsettled work, quota reservations, queue depths and dead letters',
    async () => (await import('./status.ts')).status,
    'show only this namespace',
  ).addOption(allNamespacesOption('show every namespace, as without -n')),

  command(
    'explain',
    'say why an object is pending, stuck or refused, and when the next try comes',
    async () => (await import('./explain/explain.ts')).explain,
    OBJECT_NAMESPACE,
  ).argument('<object...>', OBJECT),

  command(
    'doctor',
    'check access, queues, table, webhooks and drivers, and say how to fix each fault',
    async () => (await import('./doctor/doctor.ts')).doctor,
    WHOLE_CLUSTER,
  ),
];

const repairCommands = (): Command[] => [
  command(
    'resync',
    'end backoffs and look again now, at some objects or the whole cluster',
    async () => (await import('./resync.ts')).resync,
    "the objects' namespace (default: the context's)",
  )
    .argument('[object...]', `${OBJECT}, or KIND with -l or --all`)
    .option('-l, --selector <selector>', 'the objects of KIND that have these labels')
    .option('--all', 'every object of KIND')
    .addOption(allNamespacesOption('with -l or --all: in every namespace')),

  command(
    'redrive',
    "move this cluster's dead letters back to their queues",
    async () => (await import('./redrive.ts')).redrive,
  )
    .addArgument(new Argument('[controller]', 'only this queue').choices(CONTROLLER_NAMES))
    .option('--dry-run', 'only list them')
    .option('--discard-rest', "delete those that are unreadable or another cluster's"),

  withConfirmation(
    command(
      'settle',
      'end a ledger entry that cannot finish by itself',
      async () => (await import('./settle.ts')).settle,
      OBJECT_NAMESPACE,
    )
      .argument('<object...>', OBJECT)
      .option('--uid <uid>', 'which object, if several had the name')
      .addOption(new Option('--concern <name>', 'which entry, if the object has several').choices(CONTROLLER_NAMES)),
    'do it; without this it only shows the entry',
  ),

  withConfirmation(
    command(
      'rebind',
      "resume a halted cluster, by binding its name to this cluster's UID",
      async () => (await import('./rebind.ts')).rebind,
    ).addOption(
      new Option('--entries <what>', "what to do with the old cluster's unsettled entries").choices([
        'finish',
        'forget',
      ]),
    ),
  ),
];

const installCommands = (dev: Dev): Command[] => [
  ...stackCommands(),

  withConfirmation(
    command(
      'adopt',
      "check that Stowage can serve a driver, and take its sidecars' place",
      async () => (await import('./adoption/adopt.ts')).adopt,
    ).argument('<driver>', DRIVER),
    'do it; without this it prints the checks and the plan',
  ),

  withConfirmation(
    command(
      'release',
      'give an adopted driver back to its sidecars',
      async () => (await import('./adoption/release.ts')).release,
    ).argument('<driver>', DRIVER),
  ),

  withConfirmation(
    command(
      'uninstall',
      'halt Stowage on this cluster, and remove its webhooks, its finalizers and all that stowage dev created',
      async () => {
        const { uninstall } = await import('./uninstall/uninstall.ts');
        return (options: UninstallOptions) => uninstall(options, dev.serveLedger);
      },
    )
      .addOption(
        new Option('--trash <what>', 'what becomes of the volumes that Stowage holds').choices(['keep', 'purge']),
      )
      .option('--keep-finalizers', "leave them to Kubernetes' own controllers and the stock sidecars")
      .option('--state-dir <dir>', "where a stopped stowage dev's ledger is (default: where it last ran)"),
  ),
];

const otherCommands = (dev: Dev): Command[] => [
  dev.command(),
  command(
    'version',
    "print this command's version, and the one that is installed in the cluster",
    async () => (await import('./version.ts')).version,
    WHOLE_CLUSTER,
  ).option('--client', 'do not ask the cluster'),
  completionCommand(),
];

/** The last heading of the help, which `help` itself is under too. */
export const OTHER_COMMANDS = 'Other commands:';

/** Every command, under its heading in the help. */
export function allCommands(dev: Dev): Command[] {
  const groups = {
    'Find and fix waste and risk:': [auditCommand(), fixCommand()],
    'See what Stowage is doing:': inspectCommands(),
    'Manage volumes and quotas:': CONTROLLERS.flatMap(({ subcommands = [] }) => subcommands.map(controllerCommand)),
    'Repair stuck work:': repairCommands(),
    'Install and remove:': installCommands(dev),
    [OTHER_COMMANDS]: otherCommands(dev),
  };
  return Object.entries(groups).flatMap(([heading, commands]) => commands.map((each) => each.helpGroup(heading)));
}

import { loadCommandHooks } from '../../../cli/target/hooks.ts';
import { CONTROLLERS, controllerNamed } from '../../../functions/index.ts';
import { MINUTE } from '../../../lib/clock.ts';
import { Skipped } from '../../../lib/commands/skipped.ts';
import { Kube } from '../../../lib/kube/client.ts';
import { clusterUid } from '../../../lib/ledger/binding.ts';
import { Entries } from '../../../lib/ledger/entries.ts';
import { Memo } from '../../../lib/runtime/memo.ts';

// Loading code takes real time, which virtual time does not wait for.
await Promise.all([loadCommandHooks(), import('../../../functions/trash/commands/trash.ts')]);

/** As `targetOf` builds it, from simulated ports. Unlike a function, a command may reach a cluster that is halted. */
async function targetOf({ cluster, settings }, ports) {
  const kube = new Kube(await ports.connect(cluster, settings), ports.clock);
  const toCluster = (request) => ({ ...request, cluster });
  return {
    ...ports,
    cluster,
    settings,
    controllers: CONTROLLERS,
    kube,
    clusterUid: await clusterUid(kube),
    deployment: { table: 'ledger' },
    server: 'the simulation',
    namespace: 'default',
    entries: new Entries(ports.table, cluster),
    memo: new Memo(),
    skipped: new Skipped(),
    enqueue: (controller, requests) => ports.queues.send(controller, requests.map(toCluster)),
  };
}

/** The real commands, whose calls meet faults as a function's do. Each gives `{ result }` or `{ error }`. */
export function commandsOf(world) {
  const cli = world.deploy('cli', (runtime) => async (command) => command(await targetOf(world, runtime)), 10 * MINUTE);
  async function run(name: string, command) {
    world.note(() => `user runs stowage ${name}`);
    const outcome = await cli.invoke(command);
    // A mistake in the code must not pass for one more refusal.
    if (outcome.error instanceof TypeError) world.violate(`stowage ${name}: ${outcome.error.stack}`);
    world.note(() => `stowage ${name} ends`, outcome.result?.lines ?? outcome.error?.message);
    return outcome;
  }
  const [trash] = controllerNamed('trash').subcommands;
  return {
    run,
    trash: (args: string[], options = {}) =>
      run(`trash ${args.join(' ')}`, (target) => trash.run(target, args, options)),
  };
}

import { accessSync } from 'node:fs';
import { flushCompileCache } from 'node:module';
import { isIP } from 'node:net';
import { Command, InvalidArgumentError, Option } from 'commander';
import type { Dev } from '../cli/commands/index.ts';
import { shell } from '../cli/shell.ts';
import { SECOND } from '../lib/clock.ts';
import { driverEndpoint, driverName } from '../lib/config/driver.ts';
import { errorMessage } from '../lib/errors.ts';
import type { DevOptions } from './settings.ts';
import type { Stack } from './stack.ts';

function addDriver(text: string, drivers: Record<string, string> = {}): Record<string, string> {
  const [, name = '', endpoint = ''] = /^([^=]*)=(.*)$/.exec(text) ?? [];
  if (!name) throw new InvalidArgumentError('expected NAME=ENDPOINT');
  const problem = (driverName.safeParse(name).error ?? driverEndpoint.safeParse(endpoint).error)?.issues[0]?.message;
  if (problem) throw new InvalidArgumentError(problem);
  if (Object.hasOwn(drivers, name)) throw new InvalidArgumentError(`${name} is given twice`);
  return { ...drivers, [name]: endpoint };
}

function existingFile(path: string): string {
  try {
    accessSync(path);
    return path;
  } catch (error) {
    throw new InvalidArgumentError(errorMessage(error));
  }
}

function hostName(host: string): string {
  if (isIP(host) || /^[a-z\d]([-.a-z\d]*[a-z\d])?$/i.test(host)) return host;
  throw new InvalidArgumentError('expected a host name or an IP address, with no port');
}

function portNumber(text: string): number {
  if (/^[1-9]\d*$/.test(text) && Number(text) <= 65535) return Number(text);
  throw new InvalidArgumentError('expected a whole number from 1 to 65535');
}

/** Resolves on a signal, or when the `npm start` above this process was killed and could not pass one on. */
function askedToStop(): Promise<undefined> {
  return new Promise((resolve) => {
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => resolve(undefined));
    const parent = process.ppid;
    if (process.env.npm_lifecycle_event !== 'start') return;
    setInterval(() => process.ppid !== parent && resolve(undefined), SECOND / 4).unref();
  });
}

function announce({ kubeconfigs, controlPlane, notes, halts }: Stack): void {
  const lines = [
    ...notes,
    'Point kubectl at it:',
    ...kubeconfigs.map((file) => `  export KUBECONFIG=${shell(file)}`),
    ...(controlPlane ? [`  export PATH="$PATH":${shell(controlPlane.programs)}   # if you have no kubectl`] : []),
    halts.length > 0 ? `stowage ready, but ${halts.join('; ')}` : 'stowage ready (Ctrl-C stops it)',
  ];
  console.log(lines.join('\n'));
}

async function runUntilStopped(options: DevOptions): Promise<void> {
  const stopped = askedToStop();
  const { startStack } = await import('./stack.ts');
  await using cleanup = new AsyncDisposableStack();
  const stack = await Promise.race([startStack(options, cleanup), stopped]);
  if (!stack) return;
  announce(stack);
  // Node writes its compile cache only on a clean exit.
  flushCompileCache();
  const failure = await Promise.race([stopped, ...(stack.controlPlane ? [stack.controlPlane.failed] : [])]);
  if (failure) throw failure;
}

function devCommand(): Command {
  return new Command('dev')
    .description('run all of Stowage on this machine')
    .option('--kubeconfig <file>', 'serve this cluster, and start none', existingFile)
    .option('--state-dir <dir>', 'where the ledger, and any cluster or volumes, are kept', '.stowage')
    .addOption(
      new Option('--builtins <on|off>', "whether Kubernetes' own protection and quota run (default: on)").choices([
        'on',
        'off',
      ]),
    )
    .option('--driver <name=endpoint>', 'serve this CSI driver (unix://… or host:port); may be repeated', addDriver)
    .option('--webhook-host <host>', 'the address at which the API server reaches the webhooks', hostName, '127.0.0.1')
    .option(
      '--metrics-port <port>',
      'serve /metrics here; more clusters take the next (default: a free one)',
      portNumber,
    )
    .option('--config <file>', 'a settings file; the flags above override it', existingFile)
    .action(runUntilStopped);
}

export const dev: Dev = {
  command: devCommand,
  serveLedger: async (directory) => (await import('./state-directory.ts')).serveLedger(directory),
};

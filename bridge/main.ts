import { Command, InvalidArgumentError, Option } from 'commander';
import { driverEndpoint } from '../lib/config/driver.ts';
import { errorMessage } from '../lib/errors.ts';
import { createLogger, type Logger } from '../lib/log.ts';
import { keepHeapSmall } from '../lib/small-heap.ts';
import type { BridgeOptions } from './bridge.ts';
import type { GatewayOptions } from './gateway/gateway.ts';

const upTo =
  (max: number) =>
  (text: string): number => {
    if (/^\d+$/.test(text) && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`expected a whole number from 0 to ${max}`);
  };
const port = upTo(65535);

/** The stock sidecars take a bare path. */
function csiAddress(text: string): string {
  const { data, error } = driverEndpoint.safeParse(text.startsWith('/') ? `unix://${text}` : text);
  if (error) throw new InvalidArgumentError(`${error.issues[0]?.message}`);
  return data;
}

const nextSignal = (): Promise<unknown> =>
  new Promise((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));

async function serve(
  name: string,
  start: (log: Logger) => Promise<{ stop(hurry: AbortSignal): Promise<void> }>,
): Promise<never> {
  const log = createLogger(name);
  // A failure in work that nobody awaits must not take the webhooks down with it.
  process.on('unhandledRejection', (err) => log.error({ err }, 'unhandled rejection'));
  const signalled = nextSignal();
  try {
    const { stop, ...ports } = await start(log);
    log.info(ports, 'listening');
    await signalled;
    log.info('stopping');
    const hurry = new AbortController();
    void nextSignal().then(() => hurry.abort());
    await stop(hurry.signal);
  } catch (error) {
    log.fatal(errorMessage(error));
    process.exit(1);
  }
  process.exit();
}

keepHeapSmall();

const program = new Command('stowage-bridge').description('the parts of Stowage that run in a cluster');

program
  .command('bridge')
  .description('forward watch events to the queues, and admission reviews to the functions')
  .requiredOption('--cluster <name>', "this cluster's name in the settings")
  .requiredOption('--config <file>', 'the settings file')
  .option('--tls-dir <dir>', "holds the webhooks' tls.crt and tls.key")
  .addOption(
    new Option('--issue-certificate', "issue them, in the chart's Secret stowage-bridge-issued").conflicts('tlsDir'),
  )
  .option('--kubeconfig <file>', "in place of the pod's service account")
  .option('--host <address>', 'listen here', '127.0.0.1')
  .option('--port <port>', 'for the webhooks', port, 8443)
  .option('--status-port <port>', 'for /healthz, /readyz and /metrics', port, 8080)
  .option('--shutdown-delay <seconds>', 'keep answering for so long after SIGTERM, or until a second one', upTo(300), 5)
  .action(({ issueCertificate, ...options }: Omit<BridgeOptions, 'log'> & { issueCertificate?: boolean }) => {
    if (!options.tlsDir && !issueCertificate)
      program.error("error: required option '--tls-dir <dir>' or '--issue-certificate' not specified");
    return serve('bridge', async (log) => {
      const { bridgePorts } = await import('../lib/hosts/lambda/bridge-ports.ts');
      return (await import('./bridge.ts')).startBridge({ ...options, log }, bridgePorts);
    });
  });

program
  .command('gateway')
  .description("offer a CSI driver's Identity and Controller services over mutual TLS")
  .requiredOption('--csi-address <address>', "the driver's socket", csiAddress)
  .requiredOption('--tls-dir <dir>', "holds tls.crt, tls.key, and the ca.crt of the functions' certificate")
  .option('--host <address>', 'listen here', '127.0.0.1')
  .option('--port <port>', 'for the functions', port, 9443)
  .action((options: Omit<GatewayOptions, 'log'>) =>
    serve('gateway', async (log) => (await import('./gateway/gateway.ts')).startGateway({ ...options, log })),
  );

await program.parseAsync();

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { DynamoDBClient, paginateScan } from '@aws-sdk/client-dynamodb';
import { SQSClient } from '@aws-sdk/client-sqs';
import { unmarshall } from '@aws-sdk/util-dynamodb';
import { stringify } from 'yaml';
import { CONTROLLERS, controllerNamed } from '../../functions/index.ts';
import { sqsQueues } from '../../lib/hosts/lambda/queues.ts';
import { dynamoTable } from '../../lib/hosts/lambda/table.ts';
import { Entries } from '../../lib/ledger/entries.ts';
import { packageFile } from '../../lib/package-file.ts';
import { scratchDirectory } from './scratch.ts';

const LOCAL_AWS = { region: 'us-east-1', credentials: { accessKeyId: 'local', secretAccessKey: 'local' } };

/**
 * `stowage dev` as a process of its own, serving `cluster` and `drivers`.
 * `config` is the settings file's content. Set STOWAGE_TEST_LOGS to see its output.
 */
export async function startStowage({ cluster = undefined, drivers = [], config = {}, env = {}, args = [] } = {}) {
  const scratch = scratchDirectory();
  const stateDir = join(scratch.path, 'state');
  const configFile = join(scratch.path, 'stowage.yaml');
  const flags = [
    ...['--state-dir', stateDir, '--config', configFile],
    ...(cluster ? ['--kubeconfig', cluster.kubeconfig, '--builtins', cluster.builtins ? 'on' : 'off'] : []),
    ...drivers.flatMap(({ name, endpoint }) => ['--driver', `${name}=${endpoint}`]),
    ...args,
  ];
  let child = null;
  let exited = null;
  let output = '';

  const stowage = {
    stateDir,
    /** These five are replaced by every start. */
    session: null,
    sqs: null,
    queues: null,
    table: null,
    dynamodb: null,
    /** All that it has printed, over every start. */
    output: () => output,
    /** The process of the latest start. */
    child: () => child,
    /** Returns the entries of one controller, or of all. It throws if one cannot be read. */
    async entries(controller = undefined, cluster = 'dev') {
      const owners = controller ? [controllerNamed(controller)] : CONTROLLERS;
      return (await Promise.all(owners.map((owner) => new Entries(stowage.table, cluster).list(owner)))).flat();
    },

    async ledgerItems() {
      const pages = paginateScan({ client: stowage.dynamodb }, { TableName: stowage.session.env.STOWAGE_TABLE });
      return (await Array.fromAsync(pages)).flatMap(({ Items }) => Items.map((item) => unmarshall(item)));
    },

    /** Starts it again on the same state, with other settings if they are given. */
    async start(settings = config) {
      writeFileSync(configFile, stringify(settings));
      // The tether ends it if the test process dies first.
      const tether = 'data:text/javascript,process.stdin.on("end",()=>process.exit(1)).resume()';
      child = spawn(process.execPath, ['--import', tether, packageFile('cli/main.ts'), 'dev', ...flags], {
        env: { ...process.env, ...env },
        // Linux's autogroups give a detached process its own share of the CPU, as Kubernetes' programs have here. In one
        // share with all the test workers and their commands, Stowage can starve until its leases run out.
        detached: true,
      });
      exited = once(child, 'exit');
      const ready = Promise.withResolvers();
      const collect = (chunk) => {
        output += chunk;
        if (process.env.STOWAGE_TEST_LOGS) process.stderr.write(chunk);
        if (/^stowage ready/m.test(chunk)) ready.resolve();
      };
      child.stdout.on('data', collect);
      child.stderr.on('data', collect);
      child.once('close', () => ready.reject(new Error(`stowage dev ended:\n${output.slice(-4000)}`)));
      await ready.promise;

      stowage.session = JSON.parse(readFileSync(join(stateDir, 'session.json'), 'utf8'));
      const aws = stowage.session.env;
      stowage.sqs = new SQSClient({ ...LOCAL_AWS, endpoint: aws.AWS_ENDPOINT_URL_SQS, useQueueUrlAsEndpoint: false });
      stowage.queues = sqsQueues(stowage.sqs, aws.STOWAGE_QUEUE_PREFIX);
      stowage.dynamodb = new DynamoDBClient({ ...LOCAL_AWS, endpoint: aws.AWS_ENDPOINT_URL_DYNAMODB });
      stowage.table = dynamoTable(stowage.dynamodb, aws.STOWAGE_TABLE);
    },

    signal: (name: string) => child.kill(name),
    async kill(signal = 'SIGKILL') {
      child.kill(signal);
      await exited;
    },

    async stop() {
      await stowage.kill();
      scratch.remove();
    },
  };
  await stowage.start().catch((error) => {
    scratch.remove();
    throw error;
  });
  return stowage;
}

import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { pino } from 'pino';
import { readService } from '../../../deploy/stack/service.ts';
import { pollQueue } from '../../../dev/aws/poller.ts';
import { ensureQueues, ensureTable } from '../../../dev/aws/provision.ts';
import { startAws } from './aws.ts';
import { startFunction } from './lambda.ts';

const shortName = (functionName: string) => functionName.replace('stowage-dev-', '');

/** An AWS account on loopback, to which a stack can be deployed. */
export async function startAccount(directory: string, { stores, moto, nat, eksCluster }) {
  const roles = {};
  const functions = {};
  const heartbeats = [];
  const aws = await startAws(roles, {
    ...stores,
    ec2: moto.endpoint,
    secretsmanager: moto.endpoint,
    monitoring: (_, body) => heartbeats.push(JSON.parse(body)) && {},
    eks: () => ({ cluster: eksCluster }),
    lambda: (url, body, reply) =>
      functions[shortName(url.split('/')[3])].invoke(JSON.parse(body)).catch(({ message }) => {
        reply.setHeader('x-amz-function-error', 'Unhandled');
        return { errorMessage: message };
      }),
  });
  const env = { AWS_ENDPOINT_URL: await nat.to(aws.endpoint) };

  Object.assign(process.env, { AWS_ENDPOINT_URL_SQS: stores.sqs, AWS_ENDPOINT_URL_DYNAMODB: stores.dynamodb });
  const wiring = readService();
  const stopping = new AbortController();
  let pause = null;
  const consume = (name: string, queues) => {
    const source = wiring.functions[name].events?.[0].sqs;
    const deliver = async (event) => {
      await pause?.promise;
      return functions[name].invoke(event);
    };
    const queue = source && queues.get(source.arn['Fn::GetAtt'][0]);
    if (queue) void pollQueue(queue, source, deliver, pino({ enabled: false }), stopping.signal);
  };

  return {
    aws,
    functions,
    heartbeats,
    crashes: () => Object.values(functions).flatMap(({ crashes }) => crashes),

    async deploy({ service, template }) {
      Object.assign(roles, template.resources);
      const declared = Object.entries(wiring.queues).filter(([id]) => id in template.resources);
      const [queues] = await Promise.all([
        ensureQueues({ ...wiring, queues: Object.fromEntries(declared) }),
        ensureTable(wiring),
      ]);
      for (const definition of template.ofType('Lambda::Function')) {
        const name = shortName(definition.FunctionName);
        consume(name, queues);
        functions[name] = startFunction(definition, service.zip(name), mkdtempSync(join(directory, name)), env);
      }
    },

    /** Hands no message to a function until `resume`. */
    async pauseQueues() {
      pause = Promise.withResolvers();
      await Promise.all(Object.values(functions).map(({ idle }) => idle()));
      const resume = () => {
        pause.resolve();
        pause = null;
      };
      return { resume };
    },

    async stop() {
      stopping.abort();
      await Promise.all(Object.values(functions).map(({ stop }) => stop()));
      aws.stop();
    },
  };
}

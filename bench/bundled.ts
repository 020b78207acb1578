import { execFile } from 'node:child_process';
import { mkdir, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { promisify } from 'node:util';
import { bundleFunction } from '../deploy/bundle.ts';
import { readService } from '../deploy/stack/service.ts';
import { ensureQueues, ensureTable } from '../dev/aws/provision.ts';
import { installBasics } from '../dev/install.ts';
import { DIRECTORY_DRIVER } from '../lib/config/driver.ts';
import { encodeMessage } from '../lib/hosts/lambda/message.ts';
import type { Claim, Draft, KubeObject } from '../lib/kube/objects.ts';
import type { Resource } from '../lib/kube/resources.ts';
import { claims } from '../lib/kube/resources.ts';
import { keyOf } from '../lib/runtime/request.ts';
import type { AdmissionEvent } from '../lib/runtime/webhook.ts';
import { ADMISSION_FORMAT } from '../lib/runtime/webhook.ts';
import type { Arena } from './arena.ts';
import { startStores } from './contenders.ts';
import { unique } from './load.ts';

/** One invocation in a new process. */
export interface ColdInvocation {
  importMs: number;
  /** From the start of the import to the handler's answer. */
  totalMs: number;
  /** The process's peak resident size. */
  megabytes: number;
  answer: unknown;
}

/** The functions as they are deployed, with the local stores and no bridge. */
export interface Bundled {
  /** What a function or the bridge needs in its environment. */
  env: Record<string, string>;
  /** Without an event, it only imports the bundle. */
  invoke(name: string, event?: object): Promise<ColdInvocation>;
}

export const CLUSTER = 'bench';
export const BASELINE = 'baseline';

/** Lambda's bootstrap gives a twentieth of the function's memory. */
const LAMBDA_SEMI_SPACE = '--max-semi-space-size=51';

const RUNNER = `
const start = performance.now();
const { handler } = await import(process.argv[1]);
const importMs = performance.now() - start;
const event = JSON.parse(process.argv[2]);
const answer = event && (await handler(event, { awsRequestId: 'bench', getRemainingTimeInMillis: () => 120_000 }));
const totalMs = performance.now() - start;
console.log(JSON.stringify({ importMs, totalMs, answer, megabytes: process.resourceUsage().maxRSS * 1024 / 1e6 }));
process.exit();
`;

/** The SQS event that asks for these objects. */
export function batchOf(resource: Resource, objects: KubeObject[]): object {
  const Records = objects.map((object) => ({
    messageId: object.metadata.uid,
    receiptHandle: 'none',
    body: encodeMessage({ ...keyOf(resource, object), cluster: CLUSTER }),
    attributes: { ApproximateReceiveCount: '1' },
  }));
  return { Records };
}

/** The admission event that asks to create `claim`. */
export function reviewOf(claim: Draft<Claim>): AdmissionEvent {
  const [group, version, uid] = ['', 'v1', unique('uid')];
  const request = {
    uid,
    operation: 'CREATE',
    kind: { group, version, kind: claims.kind },
    resource: { group, version, resource: claims.plural },
    namespace: claim.metadata.namespace,
    object: { ...claim, metadata: { ...claim.metadata, uid } } as Claim,
  };
  return { v: ADMISSION_FORMAT, cluster: CLUSTER, requests: [request] };
}

export async function writeFiles(directory: string, files: Record<string, string | Uint8Array>): Promise<void> {
  await mkdir(directory, { recursive: true });
  await Promise.all(Object.entries(files).map(([name, content]) => writeFile(join(directory, name), content)));
}

export async function deployBundled(arena: Arena): Promise<Bundled> {
  const { directory, kubeconfig, socket, builtins } = arena;
  const service = readService(CLUSTER);
  const { sqs, dynamodb } = await startStores(arena);
  const env = {
    AWS_ENDPOINT_URL: sqs,
    AWS_ENDPOINT_URL_DYNAMODB: dynamodb,
    AWS_REGION: 'us-east-1',
    AWS_ACCESS_KEY_ID: 'local',
    AWS_SECRET_ACCESS_KEY: 'local',
    AWS_EC2_METADATA_DISABLED: 'true',
    POWERTOOLS_METRICS_DISABLED: 'true',
    STOWAGE_CONFIG: join(directory, 'stowage.json'),
    STOWAGE_DEPLOYMENT: `stowage-${CLUSTER}`,
    STOWAGE_TABLE: service.table.TableName,
    STOWAGE_QUEUE_PREFIX: `${sqs}/000000000000/${service.prefix}`,
    STOWAGE_LOG_LEVEL: 'error',
  };
  const before = process.env;
  process.env = { ...before, ...env };
  await Promise.all([ensureQueues(service), ensureTable(service), installBasics(arena.kube)]).finally(() => {
    process.env = before;
  });
  const drivers = { [DIRECTORY_DRIVER]: { endpoint: `unix://${socket}` } };
  const settings = { builtins, drivers, concerns: { 'storage-client': 'on' }, clusters: { [CLUSTER]: { kubeconfig } } };
  await writeFile(env.STOWAGE_CONFIG, JSON.stringify(settings));

  const entries = new Map(
    Object.entries(service.functions).map(([name, { handler }]) => [name, handler.replace(/\.\w+$/, '')]),
  );
  entries.set(BASELINE, 'bench/baseline');
  for (const [name, entry] of entries) await writeFiles(join(directory, name), await bundleFunction(`${entry}.ts`));

  return {
    env,
    async invoke(name, event) {
      const file = join(directory, name, `${basename(entries.get(name) ?? '')}.mjs`);
      const args = [LAMBDA_SEMI_SPACE, '--input-type=module', '--eval', RUNNER, file, JSON.stringify(event ?? null)];
      return JSON.parse(
        (
          await promisify(execFile)(process.execPath, args, {
            env: { ...env, AWS_LAMBDA_FUNCTION_NAME: name },
          })
        ).stdout,
      );
    },
  };
}

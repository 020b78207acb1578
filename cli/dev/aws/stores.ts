import { once } from 'node:events';
import { Worker } from 'node:worker_threads';

export interface EmbeddedStores {
  sqs: string;
  dynamodb: string;
  thread: Worker;
}

/** SQS in memory and DynamoDB on disk, on a thread of their own: like AWS, they take no time from the functions. */
export async function startEmbeddedStores(ledgerDirectory: string): Promise<EmbeddedStores> {
  const entry = new URL('./stores-thread.ts', import.meta.url);
  const execArgv = ['--import', new URL('../../../bin/strip-types.js', import.meta.url).href];
  const thread = new Worker(entry, { workerData: { ledgerDirectory }, execArgv });
  const [endpoints] = await once(thread, 'message');
  return { ...endpoints, thread };
}

import { once } from 'node:events';
import { CreateTableCommand, DynamoDBClient, waitUntilTableExists } from '@aws-sdk/client-dynamodb';
import dynalite from 'dynalite';
import fc from 'fast-check';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { dynamoTable } from '../../lib/hosts/lambda/table.ts';
import { unique } from '../support/scratch.ts';
import { MemoryTable } from './sim/table.ts';

const TableName = 'ledger';
const server = dynalite({ createTableMs: 0 });
let client = null;

beforeAll(async () => {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  client = new DynamoDBClient({ endpoint: `http://127.0.0.1:${server.address().port}` });
  const keys = Object.entries({ pk: 'HASH', sk: 'RANGE' });
  await client.send(
    new CreateTableCommand({
      TableName,
      BillingMode: 'PAY_PER_REQUEST',
      AttributeDefinitions: keys.map(([AttributeName]) => ({ AttributeName, AttributeType: 'S' })),
      KeySchema: keys.map(([AttributeName, KeyType]) => ({ AttributeName, KeyType })),
    }),
  );
  await waitUntilTableExists({ client, minDelay: 0.05, maxDelay: 1, maxWaitTime: 60 }, { TableName });
});
afterAll(() => {
  client.destroy();
  server.close();
});

const record = (fields) => fc.record(fields, { noNullPrototype: true });
const sk = fc.constantFrom('a#1', 'a#2', 'b');
const number = fc.constantFrom(0, 1, 2n, -1, 2n ** 70n);
const path = fc.constantFrom('n', 'missing', ['map', 'a.b'], ['map', 'c'], ['missing', 'c']);
const comparison = fc.oneof(
  record({ path: fc.oneof(path, fc.constant('pk')), is: fc.constantFrom('present', 'absent') }),
  record({ path, is: fc.constantFrom('=', '<', '<=', '>', '>='), value: number }),
  record({ path: fc.constantFrom('text', 'n'), is: fc.constant('='), value: fc.constantFrom('x', '1') }),
);
const parts = fc.array(comparison, { minLength: 1, maxLength: 2 });
const condition = fc.oneof(fc.constant(undefined), comparison, record({ all: parts }), record({ any: parts }));
const change = fc.oneof(
  record({ path, set: number }),
  record({ path, add: number }),
  record({ path, remove: fc.constant(true) }),
);
const item = record({
  sk,
  n: number,
  text: fc.constantFrom('x', undefined),
  map: record({ 'a.b': number }),
  list: fc.constant([{ a: true, b: undefined }]),
});
const range = fc.constantFrom(undefined, { prefix: 'a#' }, { from: 'a#2', to: 'b' });
const operation = fc.oneof(
  fc.tuple(fc.constant('put'), item, condition),
  fc.tuple(fc.constant('update'), record({ sk }), fc.tuple(change), condition),
  fc.tuple(fc.constant('delete'), record({ sk }), condition),
  fc.tuple(fc.constant('get'), record({ sk })),
  fc.tuple(fc.constant('query'), fc.constant(undefined), range),
);

it('the table in memory answers every sequence of operations as dynalite does', async () => {
  const agree = async (operations) => {
    const tables = [new MemoryTable(), dynamoTable(client, TableName)];
    const pk = unique('pk');
    for (const [method, key, ...rest] of [...operations, ['query']]) {
      const [actual, expected] = await Promise.all(
        tables.map((table) =>
          Promise.try(() => table[method](key ? { ...key, pk } : pk, ...rest)).catch(() => 'fails'),
        ),
      );
      expect(actual).toEqual(expected);
    }
  };
  await fc.assert(fc.asyncProperty(fc.array(operation, { minLength: 20, maxLength: 30 }), agree), {
    seed: 1,
    numRuns: 20,
  });
});

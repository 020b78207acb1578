import {
  DeleteItemCommand,
  type DynamoDBClient,
  GetItemCommand,
  PutItemCommand,
  paginateQuery,
  UpdateItemCommand,
} from '@aws-sdk/client-dynamodb';
import { marshall, unmarshall } from '@aws-sdk/util-dynamodb';
import { errorMessage } from '../errors.ts';
import { Expression } from './expression.ts';
import type { Condition, Item, Key, Table } from './table.ts';

/** The SDK's own messages, such as ECONNREFUSED, do not say what could not be reached. */
function failed(cause: unknown): never {
  throw new Error(`the ledger failed: ${errorMessage(cause)}`, { cause });
}

function unlessConditionFailed(error: unknown): undefined {
  if (error instanceof Error && error.name === 'ConditionalCheckFailedException') return undefined;
  return failed(error);
}

export function dynamoTable(client: DynamoDBClient, TableName: string): Table {
  const address = ({ pk, sk }: Key) => ({ TableName, Key: marshall({ pk, sk }) });
  const guard = (condition: Condition | undefined, expression = new Expression()) => ({
    ConditionExpression: condition && expression.condition(condition),
    ...expression.placeholders(),
  });

  return {
    async get(key) {
      const { Item: item } = await client
        .send(new GetItemCommand({ ...address(key), ConsistentRead: true }))
        .catch(failed);
      return item && (unmarshall(item) as Item);
    },

    async query(pk, range) {
      const expression = new Expression();
      let keys = expression.condition({ path: 'pk', is: '=', value: pk });
      if (range && 'prefix' in range) {
        keys += ` AND begins_with(${expression.path('sk')}, ${expression.value(range.prefix)})`;
      } else if (range) {
        keys += ` AND ${expression.path('sk')} BETWEEN ${expression.value(range.from)} AND ${expression.value(range.to)}`;
      }
      const input = { TableName, KeyConditionExpression: keys, ConsistentRead: true, ...expression.placeholders() };
      const pages = await Array.fromAsync(paginateQuery({ client }, input)).catch(failed);
      return pages.flatMap((page) => page.Items ?? []).map((item) => unmarshall(item) as Item);
    },

    async put(item, condition) {
      const input = { TableName, Item: marshall(item, { removeUndefinedValues: true }), ...guard(condition) };
      return Boolean(await client.send(new PutItemCommand(input)).catch(unlessConditionFailed));
    },

    async update(key, changes, condition) {
      const expression = new Expression();
      const input = { ...address(key), UpdateExpression: expression.update(changes), ...guard(condition, expression) };
      const command = new UpdateItemCommand({ ...input, ReturnValues: 'ALL_NEW' });
      const result = await client.send(command).catch(unlessConditionFailed);
      return result?.Attributes && (unmarshall(result.Attributes) as Item);
    },

    async delete(key, condition) {
      const command = new DeleteItemCommand({ ...address(key), ...guard(condition) });
      return Boolean(await client.send(command).catch(unlessConditionFailed));
    },
  };
}

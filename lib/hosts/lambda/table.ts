import {
  type AttributeValue,
  DeleteItemCommand,
  DynamoDBClient,
  type DynamoDBClientConfig,
  GetItemCommand,
  PutItemCommand,
  paginateQuery,
  UpdateItemCommand,
} from '@aws-sdk/client-dynamodb';
import { convertToAttr, marshall, unmarshall } from '@aws-sdk/util-dynamodb';
import { errorMessage } from '../../errors.ts';
import type { Change, Condition, Item, Key, Path, Table, Value } from '../../ledger/table.ts';

interface Placeholders {
  ExpressionAttributeNames?: Record<string, string>;
  ExpressionAttributeValues?: Record<string, AttributeValue>;
}

/** Builds one request's DynamoDB expressions. Every name and value goes through a placeholder. */
export class Expression {
  readonly #names: Record<string, string> = {};
  readonly #values: Record<string, AttributeValue> = {};
  #count = 0;

  path(path: Path): string {
    const placeholders = [path].flat().map((name) => {
      const placeholder = `#n${this.#count++}`;
      this.#names[placeholder] = name;
      return placeholder;
    });
    return placeholders.join('.');
  }

  value(value: Value): string {
    const placeholder = `:v${this.#count++}`;
    this.#values[placeholder] = convertToAttr(value, { removeUndefinedValues: true });
    return placeholder;
  }

  condition(condition: Condition): string {
    if ('all' in condition) return this.#join(condition.all, ' AND ');
    if ('any' in condition) return this.#join(condition.any, ' OR ');
    const path = this.path(condition.path);
    if ('value' in condition) return `${path} ${condition.is} ${this.value(condition.value)}`;
    return condition.is === 'present' ? `attribute_exists(${path})` : `attribute_not_exists(${path})`;
  }

  update(changes: Change[]): string {
    const sets: string[] = [];
    const removals: string[] = [];
    const additions: string[] = [];
    for (const change of changes) {
      const path = this.path(change.path);
      if ('set' in change) sets.push(`${path} = ${this.value(change.set)}`);
      else if ('remove' in change) removals.push(path);
      // ADD is far shorter, and an expression may have 4 KB, but it takes no nested path.
      else if (typeof change.path === 'string') additions.push(`${path} ${this.value(change.add)}`);
      else sets.push(`${path} = if_not_exists(${path}, ${this.value(0)}) + ${this.value(change.add)}`);
    }
    const clause = (verb: string, parts: string[]): string[] =>
      parts.length > 0 ? [`${verb} ${parts.join(', ')}`] : [];
    return [...clause('SET', sets), ...clause('REMOVE', removals), ...clause('ADD', additions)].join(' ');
  }

  /** Call last. DynamoDB refuses empty maps. */
  placeholders(): Placeholders {
    const unlessEmpty = <T extends object>(map: T): T | undefined => (Object.keys(map).length > 0 ? map : undefined);
    return { ExpressionAttributeNames: unlessEmpty(this.#names), ExpressionAttributeValues: unlessEmpty(this.#values) };
  }

  /** DynamoDB refuses redundant parentheses. */
  #join(parts: Condition[], operator: string): string {
    if (parts.length === 1 && parts[0]) return this.condition(parts[0]);
    return parts.map((part) => `(${this.condition(part)})`).join(operator);
  }
}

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

export const openTable = (name: string, config: DynamoDBClientConfig): Table =>
  dynamoTable(new DynamoDBClient(config), name);

import type { AttributeValue } from '@aws-sdk/client-dynamodb';
import { convertToAttr } from '@aws-sdk/util-dynamodb';
import type { Change, Condition, Path, Value } from './table.ts';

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

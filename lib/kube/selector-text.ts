import { InputError } from '../errors.ts';
import type { Requirement } from './selectors.ts';

const NAME = '[A-Za-z0-9](?:[-\\w.]{0,61}[A-Za-z0-9])?';
const KEY = `(?<key>(?:[a-z0-9](?:[-a-z0-9.]{0,251}[a-z0-9])?/)?${NAME})`;
const VALUE = new RegExp(`^(?:${NAME})?$`);

const FORMS: [operator: string, form: RegExp][] = [
  ['Exists', new RegExp(`^${KEY}$`)],
  ['DoesNotExist', new RegExp(`^!\\s*${KEY}$`)],
  ['In', new RegExp(`^${KEY}\\s*==?(?<values>.*)$`)],
  ['NotIn', new RegExp(`^${KEY}\\s*!=(?<values>.*)$`)],
  ['In', new RegExp(`^${KEY}\\s+in\\s*\\((?<values>.*)\\)$`)],
  ['NotIn', new RegExp(`^${KEY}\\s+notin\\s*\\((?<values>.*)\\)$`)],
  ['Gt', new RegExp(`^${KEY}\\s*>\\s*(?<values>\\d+)$`)],
  ['Lt', new RegExp(`^${KEY}\\s*<\\s*(?<values>\\d+)$`)],
];

function parseRequirement(term: string): Requirement {
  for (const [operator, form] of FORMS) {
    const { key, values: text } = form.exec(term)?.groups ?? {};
    const values = text?.split(',').map((value) => value.trim());
    if (key && (values ?? []).every((value) => VALUE.test(value))) return { key, operator, values };
  }
  throw new InputError(
    `${JSON.stringify(term)} is not a label selector, such as key=value, key!=value, key in (a,b), key notin (a,b), key or !key`,
  );
}

/** Reads a label selector as kubectl's `-l` takes it. An empty one, as from an unset variable, is refused. */
export function parseSelector(text: string | undefined): Requirement[] {
  if (text === undefined) return [];
  const commaOutsideParentheses = /,(?![^(]*\))/;
  return text.split(commaOutsideParentheses).map((term) => parseRequirement(term.trim()));
}

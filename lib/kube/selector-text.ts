import { InputError } from '../errors.ts';
import type { Requirement } from './selectors.ts';

const KEY = String.raw`(?<key>[\w./-]+)`;
const FORMS = [
  new RegExp(String.raw`^(?<operator>!?)\s*${KEY}$`),
  new RegExp(String.raw`^${KEY}\s*(?<operator>==?|!=)\s*(?<values>[\w.-]*)$`),
  new RegExp(String.raw`^${KEY}\s+(?<operator>in|notin)\s*\((?<values>[\w.,\s-]*)\)$`),
];
const OPERATORS: Record<string, string> = { '': 'Exists', '!': 'DoesNotExist', '!=': 'NotIn', notin: 'NotIn' };

/** Reads a label selector as kubectl's `-l` takes it, but for `<` and `>`. An empty one is refused. */
export function parseSelector(text: string): Requirement[] {
  return text.split(/,(?![^(]*\))/).map((term) => {
    const { key, operator = '', values } = FORMS.map((form) => form.exec(term.trim())).find(Boolean)?.groups ?? {};
    if (!key)
      throw new InputError(`${JSON.stringify(term)} is not a label selector, such as app=db or "tier in (a,b)"`);
    return { key, operator: OPERATORS[operator] ?? 'In', values: values?.split(',').map((value) => value.trim()) };
  });
}

export interface Requirement {
  key: string;
  operator: string;
  values?: string[];
}

export interface LabelSelector {
  matchLabels?: Record<string, string>;
  matchExpressions?: Requirement[];
}

export function satisfies({ operator, values = [] }: Omit<Requirement, 'key'>, value: string | undefined): boolean {
  if (operator === 'Exists') return value !== undefined;
  if (operator === 'DoesNotExist') return value === undefined;
  if (operator === 'Gt') return Number(value || undefined) > Number(values[0]);
  if (operator === 'Lt') return Number(value || undefined) < Number(values[0]);
  return (value !== undefined && values.includes(value)) === (operator === 'In');
}

export function requirementsOf({ matchLabels = {}, matchExpressions = [] }: LabelSelector): Requirement[] {
  return [
    ...Object.entries(matchLabels).map(([key, value]) => ({ key, operator: 'In', values: [value] })),
    ...matchExpressions.map(({ key, operator, values }) => ({ key, operator, ...(values?.length ? { values } : {}) })),
  ];
}

export function selects(requirements: readonly Requirement[], labels: Record<string, string> = {}): boolean {
  return requirements.every((each) => satisfies(each, Object.hasOwn(labels, each.key) ? labels[each.key] : undefined));
}

/** Keeps a list's URL within the 8 kB that proxies commonly allow. */
const LONGEST_QUERY = 4000;

function spell({ key, operator, values = [] }: Requirement): string | undefined {
  if (operator === 'Exists') return key;
  if (operator === 'DoesNotExist') return `!${key}`;
  // The API server's parser fails on some lists that hold the empty value.
  const named = [...new Set(values)].filter((value) => value !== '');
  if (operator === 'In') return values.includes('') ? key : `${key} in (${named})`;
  return named.length > 0 ? `${key} notin (${named})` : undefined;
}

/**
 * Returns a `labelSelector` that matches at least what `requirements` match. Not every selector can be sent as text, so
 * filter the list with `selects`.
 */
export function selectorQuery(requirements: readonly Requirement[]): string {
  const terms = requirements.flatMap((each) => spell(each) ?? []).toSorted((a, b) => a.length - b.length);
  let length = 0;
  const fits = (term: string): boolean => {
    length += term.length;
    return length <= LONGEST_QUERY;
  };
  return terms.filter(fits).join(',');
}

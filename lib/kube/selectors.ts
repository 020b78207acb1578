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

/** As a list's `labelSelector`. The CRD admits only keys and values that need no quoting. */
export function selectorQuery(requirements: readonly Requirement[]): string {
  const spell = ({ key, operator, values = [] }: Requirement): string => {
    if (operator === 'Exists') return key;
    return operator === 'DoesNotExist' ? `!${key}` : `${key} ${operator.toLowerCase()} (${values})`;
  };
  return requirements.map(spell).join(',');
}

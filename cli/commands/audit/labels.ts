export type Labels = Record<string, string>;

/** The keys that `--by` and `-l` name. No other label is kept, since a large cluster's would not fit in memory. */
export type LabelKeys = readonly string[];

/** Undefined if the object has none of them. */
export function pickLabels(all: Labels, keys: LabelKeys): Labels | undefined {
  const own = [...keys].filter((key) => Object.hasOwn(all, key));
  return own.length > 0 ? Object.fromEntries(own.map((key) => [key, all[key] ?? ''])) : undefined;
}

/** Merges sets of labels. Where two have a key, the earlier one wins. */
export function firstLabels(...all: (Labels | undefined)[]): Labels | undefined {
  const given = all.filter(Boolean);
  return given.length > 1 ? Object.assign({}, ...given.toReversed()) : given[0];
}

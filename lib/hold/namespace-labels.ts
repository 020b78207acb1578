import { digest } from '../digest.ts';
import type { KubeObject } from '../kube/objects.ts';
import type { Requirement } from '../kube/selectors.ts';

type Labels = Record<string, string>;

const PREFIX = 'namespace.stowage.dev/';

/** Under its own key, a label would make the placeholder look like an object of the tool that set the label. */
const copyKey = (key: string): string => PREFIX + digest(key);

/**
 * A namespace's labels, as they are copied to the placeholders of its deleted claims. The copies outlive the namespace,
 * so a SharedQuota can still select the volumes that it left in the trash.
 */
export const copyOfLabels = (labels: Labels = {}): Labels =>
  Object.fromEntries(Object.entries(labels).map(([key, value]) => [copyKey(key), value]));

export const copiedLabelsOf = ({ metadata }: KubeObject): Labels =>
  Object.fromEntries(Object.entries(metadata.labels ?? {}).filter(([key]) => key.startsWith(PREFIX)));

/**
 * Turns a namespace selector into one for the placeholders of those namespaces. The added requirement leaves out
 * placeholders without copies: every namespace has its name as a label.
 */
export const selectingCopies = (selector: readonly Requirement[]): Requirement[] =>
  [{ key: 'kubernetes.io/metadata.name', operator: 'Exists' }, ...selector].map((each) => ({
    ...each,
    key: copyKey(each.key),
  }));

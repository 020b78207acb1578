/** A volume, as a claim asks for it or a PV has it. */
export interface Order {
  namespace: string;
  storageClass: string;
  attributesClass?: string;
  bytes: number;
}

/** How a cluster uses one driver. */
export interface Usage {
  classes: { name: string; isDefault: boolean }[];
  volumes: readonly Order[];
}

const namespacesOf = (orders: readonly Order[]): Set<string> => new Set(orders.map(({ namespace }) => namespace));
const classesOf = ({ storageClass, attributesClass = '' }: Omit<Order, 'namespace' | 'bytes'>): string =>
  `${storageClass} ${attributesClass}`;

/**
 * Whether the claims that a driver has denied, with no volume made since, stand for everyone's. The error cannot tell:
 * a right that Stowage has lost, a foreign key and a policy against one tenant all read alike. Nor can their number,
 * which is a tenant's to choose. So each rule rules out one thing that a tenant may have chosen.
 */
export function failsForEveryone(denied: readonly Order[], { classes, volumes }: Usage): boolean {
  // The size: a policy may limit it.
  const ordinary = denied.filter(({ bytes }) => volumes.length === 0 || volumes.some((each) => each.bytes >= bytes));

  // The namespace, and the names and annotations in it, which reach the backend as tags or parameters.
  const users = namespacesOf([...volumes, ...ordinary]);
  if (namespacesOf(ordinary).size < Math.min(2, users.size)) return false;

  // The classes: they must be the ones that everyone gets, or that most namespaces have volumes of.
  const failing = new Set(ordinary.map(classesOf));
  const common = classes.filter(({ isDefault }) => isDefault || classes.length === 1);
  if (common.some(({ name }) => failing.has(classesOf({ storageClass: name })))) return true;
  const affected = namespacesOf(volumes.filter((volume) => failing.has(classesOf(volume))));
  return affected.size > namespacesOf(volumes).size / 2;
}

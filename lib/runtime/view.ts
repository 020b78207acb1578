import * as z from 'zod';
import type { ObjectName } from '../kube/client.ts';
import type { KubeObject } from '../kube/objects.ts';
import type { Resource } from '../kube/resources.ts';

/** A view names no more objects than this, so that a message stays small. */
export const MAX_VIEW_NAMES = 10;

const version = z.string().regex(/^[1-9]\d*$/);

/**
 * The objects that the bridge's cache held under one key of an index, at one resourceVersion. It travels with a
 * request, so that the reconciler need not list the whole kind. It may be stale or missing.
 */
export const viewSchema = z.object({
  index: z.string(),
  key: z.string(),
  resourceVersion: version,
  /** The bridge has watched without a gap from this version on. */
  listedAt: version.optional(),
  /** Each is `name`, or `namespace/name`. */
  names: z.array(z.string()).max(MAX_VIEW_NAMES),
  /** The store held further objects. */
  more: z.boolean().optional(),
});

export type View = z.infer<typeof viewSchema>;

/** Indexes one kind's objects by keys that no field selector offers, such as a PV's volume handle. */
export interface Index<T extends KubeObject = KubeObject> {
  name: string;
  resource: Resource<T>;
  keys(object: T): string[];
  /** What a look-up returns for an object. */
  describe(object: T): string;
}

export const viewName = ({ namespace, name }: ObjectName): string => (namespace ? `${namespace}/${name}` : name);

export function parseViewName(text: string): ObjectName {
  const [name = '', namespace] = text.split('/').toReversed();
  return { namespace, name };
}

export function findView(views: View[] | undefined, index: string, key: string): View | undefined {
  return views?.find((view) => view.index === index && view.key === key);
}

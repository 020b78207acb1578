import { digest } from '../../lib/digest.ts';

/** A kind of object as `count/…` spells it: `pods`, `deployments.apps`. */
export type ResourceName = string;

export const CLAIMS = 'persistentvolumeclaims';
/** modify begins a change of class by writing this subresource, and that write must fit the budgets. */
export const CLAIM_STATUS = `${CLAIMS}/status`;
export const PODS = 'pods';
export const SERVICES = 'services';
export const DEVICE_CLAIMS = 'resourceclaims.resource.k8s.io';

export const PARAMETER_PREFIX = 'parameters.stowage.dev/';
export const STORAGE_CLASS_SUFFIX = '.storageclass.storage.k8s.io/';
export const STORAGE = 'requests.storage';
export const TRASH_STORAGE = 'trash.stowage.dev/storage';
const CLASS_STORAGE_SUFFIX = STORAGE_CLASS_SUFFIX + STORAGE;
const CLASS_TRASH_SUFFIX = `.storageclass.${TRASH_STORAGE}`;
export const DEVICES_SUFFIX = '.deviceclass.resource.k8s.io/devices';

/** These count under their bare name as well as under `count/`. */
export const COUNT_ALIASES = ['configmaps', 'secrets', 'replicationcontrollers', 'resourcequotas', CLAIMS, SERVICES];

const COUNT = /^count\/([a-z0-9][-a-z0-9]*(?:\.[a-z0-9][-a-z0-9]*)*)$/;
/** Kubernetes' own quota ignores these too. Apart from Events, they are calls that store nothing. */
export const NEVER_COUNTED = [
  'events',
  'events.events.k8s.io',
  'bindings',
  'componentstatuses',
  'tokenreviews.authentication.k8s.io',
  'selfsubjectreviews.authentication.k8s.io',
  'localsubjectaccessreviews.authorization.k8s.io',
  'selfsubjectaccessreviews.authorization.k8s.io',
  'selfsubjectrulesreviews.authorization.k8s.io',
  'subjectaccessreviews.authorization.k8s.io',
];
const POD_NAME = /^(pods|((requests|limits)\.)?(cpu|memory|ephemeral-storage)|(requests\.)?hugepages-.+)$/;
const CLAIM_NAME = /^(.+\.storageclass\.storage\.k8s\.io\/)?(requests\.storage|persistentvolumeclaims)$/;

/** An object's name, within the 253 characters of most kinds. The name of a Role, for one, may be of any length. */
export const shortName = (name: string): string => (name.length > 253 ? `${name.slice(0, 200)}/${digest(name)}` : name);

export const isExtendedResource = (name: string): boolean => name.includes('/') && !name.includes('kubernetes.io/');

export const isTrashName = (name: string): boolean => name === TRASH_STORAGE || name.endsWith(CLASS_TRASH_SUFFIX);

/** The name under which storage counts once it is in the trash. Undefined for a name that is not about storage. */
export function trashNameOf(name: string): string | undefined {
  if (name === STORAGE) return TRASH_STORAGE;
  return name.endsWith(CLASS_STORAGE_SUFFIX) ? name.replace(CLASS_STORAGE_SUFFIX, CLASS_TRASH_SUFFIX) : undefined;
}

export const storageNameOf = (trashName: string): string =>
  trashName === TRASH_STORAGE ? STORAGE : trashName.replace(CLASS_TRASH_SUFFIX, CLASS_STORAGE_SUFFIX);

/** Kubernetes' own quota accepts such a name, and limits nothing by it. */
export const isStowageName = (name: string): boolean => name.startsWith(PARAMETER_PREFIX) || isTrashName(name);

/** The kind of object that consumes a quota name, or undefined if no kind does. */
export function consumerOf(name: string): ResourceName | undefined {
  const counted = COUNT.exec(name)?.[1];
  if (counted) return NEVER_COUNTED.includes(counted) ? undefined : counted;
  if (COUNT_ALIASES.includes(name)) return name;
  if (CLAIM_NAME.test(name) || isStowageName(name)) return CLAIMS;
  if (name === 'services.loadbalancers' || name === 'services.nodeports') return SERVICES;
  if (name.endsWith(DEVICES_SUFFIX)) return DEVICE_CLAIMS;
  return POD_NAME.test(name) || (name.startsWith('requests.') && isExtendedResource(name)) ? PODS : undefined;
}

export function consumersOf(names: Iterable<string>): ResourceName[] {
  return [...new Set([...names].flatMap((name) => consumerOf(name) ?? []))].toSorted();
}

/** The volume parameters that these quota names limit. */
export function parametersOf(names: Iterable<string>): string[] {
  return [...names].flatMap((name) => (name.startsWith(PARAMETER_PREFIX) ? [name.slice(PARAMETER_PREFIX.length)] : []));
}

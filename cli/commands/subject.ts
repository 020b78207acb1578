import { resourceQuotas, sharedQuotas } from '../../functions/quota/quota.ts';
import { storageClients } from '../../functions/storage-client/resource.ts';
import { InputError } from '../../lib/errors.ts';
import * as resources from '../../lib/kube/resources.ts';
import type { Entry } from '../../lib/ledger/entries.ts';
import type { Target } from './target.ts';

/** The object that a command is asked about. It need not exist. */
export interface Subject {
  resource: resources.Resource;
  kind: string;
  /** Empty for a cluster-scoped object. */
  namespace: string;
  name: string;
}

const KINDS: { resource: resources.Resource; short: string; namespaced?: boolean }[] = [
  { resource: resources.claims, short: 'pvc', namespaced: true },
  { resource: resources.persistentVolumes, short: 'pv' },
  { resource: resources.attributesClasses, short: 'vac' },
  { resource: resources.snapshots, short: 'volumesnapshot', namespaced: true },
  { resource: resourceQuotas, short: 'quota', namespaced: true },
  { resource: sharedQuotas, short: 'sharedquota' },
  { resource: storageClients, short: 'storageclient' },
];

/** Reads `KIND/NAME` and `KIND NAME` as kubectl does, and `KIND/NAMESPACE/NAME` as Stowage prints it. */
export function parseSubject(words: string[]): (defaultNamespace: string) => Subject {
  const [word = '', ...rest] = words.join('/').split('/');
  const spelled = word.toLowerCase().split('.')[0] ?? '';
  const known = KINDS.find(({ resource, short }) =>
    [short, resource.plural, resource.kind.toLowerCase()].includes(spelled),
  );
  if (!known)
    throw new InputError(`unknown kind "${word}": expected one of ${KINDS.map(({ short }) => short).join(', ')}`);
  const { resource, namespaced } = known;
  const name = rest.at(-1);
  if (!name || rest.length > (namespaced ? 2 : 1) || rest.some((part) => /^\.{0,2}$/.test(part))) {
    throw new InputError(`expected KIND/NAME, such as ${known.short}/example, not "${words.join(' ')}"`);
  }
  return (fallback) => ({
    resource,
    kind: resource.kind,
    namespace: namespaced ? (rest.at(-2) ?? fallback) : '',
    name,
  });
}

/** By name, so the entries of deleted objects that had the name are among them. */
export async function entriesOf({ entries }: Target, { kind, namespace, name }: Subject): Promise<Entry[]> {
  return (await entries.list()).filter(
    ({ object }) => object.kind === kind && object.namespace === namespace && object.name === name,
  );
}

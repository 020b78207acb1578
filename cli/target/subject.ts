import type { CommandScope, Subject } from '../../lib/commands/hooks.ts';
import { InputError } from '../../lib/errors.ts';
import { isObjectName } from '../../lib/kube/client.ts';
import type { Resource } from '../../lib/kube/resources.ts';
import type { Entry } from '../../lib/ledger/entry.ts';
import { loadExplainers } from './hooks.ts';
import { readableEntries } from './ledger.ts';

const briefName = ({ shortName, kind }: Resource): string => shortName ?? kind.toLowerCase();

/** Reads a kind's name, plural or short name. */
export async function parseKind(
  word: string,
  moreKinds: Resource[] = [],
  otherForms: string[] = [],
): Promise<Resource> {
  const spelled = word.toLowerCase().split('.')[0] ?? '';
  const known = [...(await loadExplainers()).map((explainer) => explainer.resource), ...moreKinds];
  const resource = known.find(({ shortName, plural, kind }) =>
    [shortName, plural, kind.toLowerCase()].includes(spelled),
  );
  if (!resource) {
    const expected = [...new Set(known.map(briefName)), ...otherForms];
    throw new InputError(`unknown kind "${word}": expected one of ${expected.join(', ')}`);
  }
  return resource;
}

/**
 * Reads `KIND/NAME` and `KIND NAME` as kubectl does, and `KIND/NAMESPACE/NAME` as Stowage prints it.
 * `otherForms` are what the caller reads by itself, for the error to name.
 */
export async function parseSubject(
  words: string[],
  moreKinds: Resource[] = [],
  otherForms: string[] = [],
): Promise<(defaultNamespace: string) => Subject> {
  const [word = '', ...rest] = words.join('/').split('/');
  const resource = await parseKind(word, moreKinds, otherForms);
  const { namespaced } = resource;
  const name = rest.at(-1);
  if (!name || words.length > 2 || rest.length > (namespaced ? 2 : 1) || !rest.every(isObjectName)) {
    throw new InputError(`expected KIND/NAME, such as ${briefName(resource)}/example, not "${words.join(' ')}"`);
  }
  return (fallback) => ({
    resource,
    kind: resource.kind,
    namespace: namespaced ? (rest.at(-2) ?? fallback) : '',
    name,
  });
}

/** Goes by the name, so the entries of deleted objects that had that name are included. */
export async function entriesOf(target: CommandScope, { kind, namespace, name }: Subject): Promise<Entry[]> {
  return (await readableEntries(target)).filter(
    ({ object }) => object.kind === kind && object.namespace === namespace && object.name === name,
  );
}

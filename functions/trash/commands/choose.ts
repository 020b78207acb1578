import { refuseFirst, type SelectionOptions } from '../../../lib/commands/format.ts';
import { isOperator, type TenantScope } from '../../../lib/commands/hooks.ts';
import { InputError } from '../../../lib/errors.ts';
import { TRASH_NAMESPACE } from '../../../lib/hold/names.ts';
import { claimNameOf, timeText } from '../../../lib/hold/placeholder.ts';
import { listNames } from '../../../lib/list-names.ts';
import type { HeldVolume } from '../hold/observe.ts';
import { type HoldFilter, readTrash, type TrashListing, withVolumes } from './list.ts';
import { withoutPutAside } from './replace.ts';

/** One volume, as the user names it. Without a namespace it is looked for in all of them. */
export interface VolumeName {
  namespace?: string;
  name: string;
  /** Set if the name can be only a PV's, or only a claim's. */
  kind?: 'pv' | 'pvc';
}

export const describeChoices = (holds: HeldVolume[]): string =>
  listNames(
    holds.map(({ pv, hold }) => `${pv.metadata.name} (${claimNameOf(hold)}, deleted ${timeText(hold.heldAt)})`),
    10,
  );

/** As kubectl spells them. A TrashedVolume has its PV's name. */
const KINDS: [RegExp, VolumeName['kind']][] = [
  [/^(pvc|persistentvolumeclaims?)$/i, 'pvc'],
  [/^(pv|persistentvolumes?|trashedvolumes?(\.stowage\.dev)?)$/i, 'pv'],
];

/**
 * Reads `NAME`, `NAMESPACE/NAME`, `pv/NAME` and `pvc/NAME`. `within` is the namespace of a bare name, and undefined under
 * `-A`. As in kubectl, no claim is looked for by name in every namespace.
 */
export function parseVolumeName(word: string, within: string | undefined): VolumeName {
  const [first = '', ...rest] = word.split('/');
  const [, kind] = KINDS.find(([spelling]) => rest.length > 0 && spelling.test(first)) ?? [];
  const [, namespace = within, name] = /^(?:([^/]+)\/)?([^/]+)$/.exec(kind ? rest.join('/') : word) ?? [];
  if (!name) throw new InputError(`expected NAME or NAMESPACE/NAME, not "${word}"`);
  if (namespace) return { namespace, name, kind };
  if (kind === 'pvc') throw new InputError('a claim cannot be named across all namespaces. Give -n in place of -A');
  return { name, kind: 'pv' };
}

async function notFound({ scope, elsewhere }: TrashListing, { namespace, name }: VolumeName): Promise<InputError> {
  if (!namespace)
    return new InputError(`the PV "${name}" was not found in the trash. With -A, name a PV. For a claim, give -n`);
  const missing = `"${name}" was not found in the trash of the namespace ${namespace}`;
  const others = await withVolumes(scope.kube, elsewhere);
  if (others.length > 0)
    return new InputError(`${missing}. If you mean another namespace's, give -n: ${describeChoices(others)}`);
  const hidden = isOperator(scope) ? '' : `. ${ONLY_FOR_OPERATORS}`;
  return new InputError(
    `${missing}. It may have expired or been restored, or a pod may still hold its claim: ` +
      `stowage trash list -n ${namespace} shows what is there${hidden}`,
  );
}

export const ONLY_FOR_OPERATORS =
  'Only a cluster administrator can see and restore the volumes of an earlier namespace of this name';

/** Nothing outside the name's namespace is ever picked. A name that fits several is refused, since the wrong one may be purged. */
export async function pick(
  given: TenantScope,
  wanted: VolumeName,
  purpose: 'restore' | 'end',
): Promise<{ scope: TrashListing['scope']; listed: HeldVolume; byPv: boolean }> {
  const { namespace, name, kind } = wanted;
  const isPv = (pvName: string): boolean => kind !== 'pvc' && pvName === name;
  const fits: HoldFilter = (hold, pvName) => isPv(pvName) || (kind !== 'pv' && hold.claim.metadata.name === name);
  const seen = await readTrash(given, namespace, fits);
  const { scope, holds } = seen;
  const named = holds.find(({ pv }) => isPv(pv.metadata.name));
  if (named) return { scope, listed: named, byPv: true };
  const [listed, ...others] = purpose === 'restore' ? withoutPutAside(holds) : holds;
  if (!listed) throw await notFound(seen, wanted);
  if (others.length === 0) return { scope, listed, byPv: false };
  throw new InputError(
    `"${name}" is in the trash more than once. Name the PV: ${describeChoices([listed, ...others])}`,
  );
}

export interface TrashOptions extends SelectionOptions {
  name?: string;
  toNamespace?: string;
  replace?: boolean;
  /** The user to impersonate. */
  as?: string;
}

/** The command line. `within` is the namespace in which the command looks, and undefined under `-A`. */
export interface Invocation extends TrashOptions {
  action: string;
  within?: string;
  volume?: VolumeName;
}

export function checkChoice(invocation: Invocation): void {
  const { action, within, volume, all, selector, namespace, allNamespaces, name, toNamespace, replace } = invocation;
  const many = all || selector !== undefined;
  refuseFirst([
    [[name, toNamespace].includes(''), '--name and --to-namespace need a name'],
    [
      [volume ? volume.namespace : within, toNamespace].includes(TRASH_NAMESPACE),
      `${TRASH_NAMESPACE} has only placeholders. Give -n the namespace of the claim, or give -A`,
    ],
    // kubectl lets -A win, which is harmless only for a list.
    [action !== 'list' && namespace && allNamespaces, 'give -n or -A, not both'],
    [action !== 'restore' && (name || toNamespace || replace), '--name, --to-namespace and --replace are for restore'],
    [action === 'list' && volume, 'list takes no name. Narrow it with -n or -l'],
    [action !== 'list' && !volume && !many, `name the PV or the deleted claim to ${action}, or give --all or -l`],
    [volume && many, 'give a name, or --all or -l, not both'],
    [many && name, '--name is for one claim'],
    [
      volume && namespace && volume.namespace !== namespace,
      `the name says namespace ${volume?.namespace}, and -n says ${namespace}. ` +
        (action === 'restore'
          ? `To restore into ${namespace}, give --to-namespace in place of -n`
          : 'Give one of them'),
    ],
  ]);
}

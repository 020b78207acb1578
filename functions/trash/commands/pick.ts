import type { CommandScope } from '../../../lib/commands/hooks.ts';
import { InputError } from '../../../lib/errors.ts';
import { claimNameOf, timeText } from '../../../lib/hold/placeholder.ts';
import { listNames } from '../../../lib/list-names.ts';
import { from, type Listed, listHolds } from './list.ts';
import { withoutPutAside } from './replace.ts';

export const describeChoices = (holds: Listed[]): string =>
  listNames(
    holds.map(({ pv, hold }) => `${pv.metadata.name} (${claimNameOf(hold)}, deleted ${timeText(hold.heldAt)})`),
    10,
  );

/**
 * A name that fits several is refused, since the wrong one may be purged. A claim's bare name is looked for only in
 * `namespace`, if that is given, so that one tenant never gets another's data by accident. To end a hold, so is any name.
 */
export async function pick(
  scope: CommandScope,
  word: string,
  namespace: string | undefined,
  purpose: 'restore' | 'end',
): Promise<Listed> {
  const name = word.replace(/^(pv|pvc)\/(?=.)/, '');
  const holds = await listHolds(
    scope,
    (hold, pvName) =>
      (purpose === 'restore' || from(namespace)(hold)) &&
      (pvName === name || hold.claim.metadata.name === name || claimNameOf(hold) === word),
  );
  const byPv = holds.filter(({ pv }) => pv.metadata.name === name);
  const byPath = holds.filter(({ hold }) => claimNameOf(hold) === word);
  const byName = holds.filter(({ hold }) => from(namespace)(hold));
  const fitting = [byPv, byPath, byName].find((some) => some.length > 0) ?? [];
  const [found, ...others] = purpose === 'restore' ? withoutPutAside(fitting) : fitting;
  if (!found && holds.length > 0)
    throw new InputError(
      `${namespace}/${name} is not in the trash. To bring in another namespace's volume, name its PV: ${describeChoices(holds)}`,
    );
  if (!found)
    throw new InputError(
      `"${word}" is not in the trash. It may have expired, been restored or be another namespace's, or a pod may still ` +
        'hold its claim: stowage trash list shows what is there',
    );
  if (others.length === 0) return found;
  throw new InputError(`"${word}" is in the trash more than once. Name the PV: ${describeChoices([found, ...others])}`);
}

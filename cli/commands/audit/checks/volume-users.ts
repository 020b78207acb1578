import { listNames } from '../../../../lib/list-names.ts';
import type { Inventory, PvSummary } from '../inventory.ts';
import { pathOf } from '../inventory.ts';
import type { Use } from './claim-users.ts';
import { ClaimUsers, isUser } from './claim-users.ts';

/** One index serves all the PVs of a reading. */
const indexes = new WeakMap<Inventory, ClaimUsers>();

function usersIn(inventory: Inventory): ClaimUsers {
  const { claims = new Map(), pods = [], workloads = [] } = inventory;
  const users =
    indexes.get(inventory) ??
    // A pod that has finished never mounts anything again.
    new ClaimUsers({ ...inventory, claims, workloads, pods: pods.filter(({ state }) => state !== 'finished') });
  indexes.set(inventory, users);
  return users;
}

const titleOf = ({ user }: Use): string => `${user.kind} ${isUser(user) ? pathOf(user) : user.name}`;

/** Says what still wants a PV that has no claim. */
export function whoWants(inventory: Inventory, { name, claim }: PvSummary): string | undefined {
  const users = usersIn(inventory);
  const ofVolume = users.ofVolume(name);
  if (ofVolume) return `${titleOf(ofVolume)} names it`;
  // Where there is a newer claim of that name, that is the one which is meant.
  const ofClaim = claim && inventory.claims?.has(pathOf(claim)) === false ? users.ofName(claim) : undefined;
  return ofClaim && `${titleOf(ofClaim)} still names that claim, and may need its data`;
}

/** Names the kinds that could not be searched for users of a PV, if there are any. */
export function whereNotSearched({ customUsers }: Inventory): string | undefined {
  const unread = customUsers?.unread.map(({ name }) => name).toSorted() ?? ['custom resources'];
  return unread.length > 0 ? `Something may name it in ${listNames(unread)}, which could not be read` : undefined;
}

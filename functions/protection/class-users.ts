import { listNames } from '../../lib/list-names.ts';
import { LookUp } from '../../lib/runtime/look-up.ts';
import type { Scope } from '../../lib/runtime/scope.ts';
import { findView } from '../../lib/runtime/view.ts';
import { CLAIMS_BY_CLASS, VOLUMES_BY_CLASS } from './decide.ts';

const SHOWN = 5;

/** A class passes from a claim to its PV, so the claims are read first. */
const LOOK_UPS = [
  { index: CLAIMS_BY_CLASS.name, lookUp: new LookUp(CLAIMS_BY_CLASS) },
  { index: VOLUMES_BY_CLASS.name, lookUp: new LookUp(VOLUMES_BY_CLASS) },
];

/** Returns, as a phrase, what uses the class that the request names. It is empty if nothing does. */
export async function describeClassUsers(scope: Scope): Promise<string> {
  const { name, views } = scope.request;
  const viewed = LOOK_UPS.map(({ index, lookUp }) => ({ lookUp, view: findView(views, index, name) }));
  // One live user is enough to hold the class. Only its release needs every user to be found.
  const found = await Promise.all(viewed.map(({ lookUp, view }) => lookUp.among(scope, name, view?.names ?? [])));
  const users = found.flat();
  // The view was cut short, so there are more users. Each sends a request as it goes, and the last has a full view.
  if (viewed.some(({ view }) => view?.more))
    return users.length > 0 ? `${users.slice(0, SHOWN).join(', ')} and others` : 'its last users to go';
  if (users.length > 0) return listNames(users);

  const all: string[][] = [];
  for (const { lookUp, view } of viewed) all.push(await lookUp.all(scope, name, view));
  return listNames(all.flat());
}

import { adoption } from './adoption.ts';
import { budget } from './budget.ts';
import { modify } from './modify.ts';
import { protection } from './protection.ts';
import { pvSave } from './pv-save.ts';
import { quota } from './quota.ts';
import { recovery } from './recovery.ts';
import { secondThoughts } from './second-thoughts.ts';
import { storageClient } from './storage-client.ts';
import { trash } from './trash.ts';

/**
 * A scenario names the `controllers` that run, the `variants` of their settings, and those whose story is `recorded`
 * (by default all). `npm test` breaks only the calls that match `sliced`, if it is given.
 * Its `intrusions` name the actions, given by `begin` under those names, that users take at every moment of the story.
 * Its `begin` sets the scene and gives:
 * - `story`: [second, action] pairs that lead through the controller's main paths;
 * - `moves`: the actions that a random schedule draws from;
 * - `end`: lifts the obstacles that users put up, once the faults stop;
 * - `broken` and `unfinished`: complaints of its own, as a promise gives them;
 * - `seen`: what has become of the volumes, by which a test tells that the story still goes where it should;
 * - `secrets`: texts that must reach no log, ledger item, Event or status.
 */
export const SCENARIOS = {
  'pv-save': pvSave,
  'second-thoughts': secondThoughts,
  protection,
  modify,
  quota,
  budget,
  'storage-client': storageClient,
  adoption,
  trash,
  recovery,
};

import { adoptableNamed } from '../adoption/election.ts';
import { readLeadership, whoServes } from '../adoption/leadership.ts';
import { isEnabled } from '../config/schema.ts';
import { type Claim, isTerminating, type PersistentVolume } from '../kube/objects.ts';
import { listNames } from '../list-names.ts';
import type { CommandScope } from './hooks.ts';

const MOST_NAMES = 20;

export const waitsFor = (dependents: string[]): string[] =>
  dependents.length > 0 ? [`Deletion waits for ${listNames(dependents, MOST_NAMES)}`] : [];

export const switchedOff = ({ settings }: CommandScope, controller: string): string[] =>
  isEnabled(settings, controller) ? [] : [`The ${controller} controller is switched off in the settings`];

/** Says who serves a driver. Empty for a driver without `sidecars`, which only Stowage can serve. */
export async function servedBy(scope: CommandScope, driver: string | undefined): Promise<string[]> {
  if (!driver || !adoptableNamed(scope.settings, driver)) return [];
  const leadership = await readLeadership(scope, driver);
  const since = leadership.since ? `, since ${new Date(leadership.since).toISOString()}` : '';
  return [`${driver} is served by ${whoServes(leadership)}${since}`];
}

/**
 * Says why a claim has lost its volume, if it has. A claim's status stays Bound for a while after its PV has gone, and
 * for as long as the PV is Terminating.
 */
export function whyVolumeIsLost({ metadata, spec }: Claim, pv: PersistentVolume | undefined): string | undefined {
  const its = `Its PV ${spec.volumeName}`;
  if (!pv) return `${its} does not exist, so no new pod can use the claim. Its volume may have been deleted`;
  if (pv.spec.claimRef?.uid !== metadata.uid) return `${its} is not bound to it`;
  if (isTerminating(pv))
    return `${its} has been deleted, and stays only for its finalizers. Check that its volume still exists`;
  return undefined;
}

import { MINUTE, SECOND } from '../../../lib/clock.ts';
import type { CommandScope, TenantScope } from '../../../lib/commands/hooks.ts';
import { InputError } from '../../../lib/errors.ts';
import { isHeld, SAVED_PV } from '../../../lib/hold/names.ts';
import { isConflict } from '../../../lib/kube/errors.ts';
import { poll } from '../../../lib/until.ts';
import { type BoundHold, type HeldVolume, type HoldScope, readHoldObjects } from '../hold/observe.ts';
import { isBoundHold, repairHold } from '../hold/reconcile.ts';
import { publish } from '../published/publish.ts';

export const TIMEOUT = MINUTE;
export const POLL = SECOND / 10;
/** How long Stowage gets to answer, before it is taken to be down or to have said no. */
export const ANSWER_TIMEOUT = 20 * SECOND;

/** Returns the first result of `read`, or undefined if there is none in time. */
export const awaitAnswer = <T>({ clock }: TenantScope, read: () => Promise<T>): Promise<T | undefined> =>
  poll(clock, ANSWER_TIMEOUT, read, 2 * POLL);

/** A command takes the controller's own steps, so it also works while the controller is down. The sweep makes up for a lost request. */
export const holdScopeOf = (scope: CommandScope): HoldScope => ({
  ...scope,
  log: scope.log.child({}, { level: 'warn' }),
  enqueue: (requests) => scope.enqueue('trash', [...requests]).catch(() => {}),
});

export class NoLongerHeldError extends InputError {
  constructor(name: string) {
    super(`${name} has just left the trash: it has expired, or someone has restored or purged it`);
  }
}

/** Finishes any half-done move of the hold, and runs `act` on it. After a conflict it reads again and retries. */
export async function withHold<T>(scope: HoldScope, name: string, act: (held: BoundHold) => Promise<T>): Promise<T> {
  const done = await poll(scope.clock, TIMEOUT, async () => {
    try {
      const outcome = await repairHold(scope, name);
      if (isBoundHold(outcome)) return { result: await act(outcome) };
    } catch (error) {
      if (!isConflict(error)) throw error;
    }
    const { pv, placeholder } = await readHoldObjects(scope.kube, name);
    if (pv ? !isHeld(pv) : !placeholder?.metadata.annotations?.[SAVED_PV]) throw new NoLongerHeldError(name);
    return undefined;
  });
  if (done) return done.result;
  throw new Error(`${name} is not at rest. See stowage explain pv/${name}, and run this again`);
}

/** Removes the placeholder and the TrashedVolume of a hold that has ended. If that fails, the controller does it. */
export async function removeLeftovers(scope: HoldScope, { pv, hold }: HeldVolume): Promise<void> {
  const { name } = pv.metadata;
  await repairHold(scope, name).catch(() => {});
  await publish(scope.kube, { namespace: hold.claim.metadata.namespace, name }).catch(() => {});
}

import type { EC2Client } from '@aws-sdk/client-ec2';
import { type Clock, SECOND } from '../../../lib/clock.ts';
import type { CommandScope } from '../../../lib/commands/hooks.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import type { Fixes } from '../audit/fixes.ts';

/** What a fix works with. */
export interface FixScope {
  kube: Kube;
  clock: Clock;
  fixes: Fixes;
  /** The context's name. */
  context: string;
  /** Throws if AWS is not to be called, or the region is not known. */
  ec2(): EC2Client;
  /** Set if Stowage is installed. */
  installation?: CommandScope;
  hasTrash: boolean;
}

/** The work on one finding. */
export interface Job {
  /** `CHECK/UID`. */
  name: string;
  /** Throws a `Refusal` unless a reading that begins after this call still has the finding, with the same fix. */
  checkAgain(): Promise<void>;
  progress(text: string): void;
}

/** The fix is no longer right, and nothing more was done. */
export class Refusal extends Error {}

const POLL = SECOND / 10;

/** Waits for one of Kubernetes' own controllers. Returns false if that takes longer than it should. */
export async function soon(clock: Clock, check: () => Promise<boolean>, patience = 30 * SECOND): Promise<boolean> {
  for (let waited = 0, pause = POLL; waited < patience; waited += pause, pause = Math.min(1.5 * pause, SECOND)) {
    if (await check()) return true;
    await clock.sleep(pause);
  }
  return check();
}

import { EC2Client } from '@aws-sdk/client-ec2';
import { type Clock, SECOND, systemClock } from '../../../lib/clock.ts';
import type { CommandScope } from '../../../lib/commands/hooks.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import type { Access } from '../../target/target.ts';
import type { Site } from '../audit/read/site.ts';
import type { FixCommands } from '../audit/remedy.ts';

export interface FixScope {
  kube: Kube;
  clock: Clock;
  fixes: FixCommands;
  /** The context's name. */
  context: string;
  /** Throws if AWS is not to be called, or the region is not known. */
  ec2(): EC2Client;
  /** Set if Stowage is installed. */
  installation?: CommandScope;
  /** The installation, if its trash is switched on. */
  trash?: CommandScope;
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

const FIRST_PAUSE = SECOND / 10;
const TIMEOUT = 30 * SECOND;

/** Waits for one of Kubernetes' own controllers. Returns the last reading, which is not done if that took too long. */
export async function readUntil<T>(clock: Clock, read: () => Promise<T>, isDone: (last: T) => boolean): Promise<T> {
  for (let waited = 0, pause = FIRST_PAUSE; ; waited += pause, pause = Math.min(1.5 * pause, SECOND)) {
    const last = await read();
    if (isDone(last) || waited >= TIMEOUT) return last;
    await clock.sleep(pause);
  }
}

/** A run of many fixes meets EC2's rate limits, and should slow down and not fail. */
const SLOW_RETRIES = { maxAttempts: 10, retryMode: 'adaptive', userAgentAppId: 'stowage-cli' };

export function openFixScope({ kube, context }: Access, site: Site, fixes: FixCommands): FixScope {
  let ec2: EC2Client | undefined;
  return {
    kube,
    context,
    fixes,
    clock: systemClock,
    ec2: () => (ec2 ??= new EC2Client({ ...SLOW_RETRIES, ...site.ec2Config() })),
    installation: site.installation,
    trash: site.hasTrash ? site.installation : undefined,
  };
}

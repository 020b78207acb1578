import { EC2Client } from '@aws-sdk/client-ec2';
import { type Clock, SECOND, systemClock } from '../../../lib/clock.ts';
import type { CommandScope } from '../../../lib/commands/hooks.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import type { Access } from '../../target/target.ts';
import type { FixCommands } from '../audit/fix-commands.ts';
import type { Site } from '../audit/read/site.ts';

/** What a fix works with. */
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
export async function eventually(clock: Clock, check: () => Promise<boolean>, timeout = 30 * SECOND): Promise<boolean> {
  for (let waited = 0, pause = POLL; waited < timeout; waited += pause, pause = Math.min(1.5 * pause, SECOND)) {
    if (await check()) return true;
    await clock.sleep(pause);
  }
  return check();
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
    hasTrash: site.hasTrash,
  };
}

import type { DriverSettings } from '../../lib/config/driver.ts';
import { type Notice, recordEvent, warning } from '../../lib/kube/events.ts';
import { claims } from '../../lib/kube/resources.ts';
import { unsettled, type Verdict } from '../../lib/loop/attempt.ts';
import type { Context } from '../../lib/loop/context.ts';
import type { Lease } from '../../lib/loop/lease.ts';
import type { ObjectKey } from '../../lib/loop/message.ts';
import type { ProvisionState } from './state.ts';

/** One attempt at one claim's volume, under its lease. The claim itself may be gone. */
export interface Job {
  context: Context;
  lease: Lease<ProvisionState>;
  claim: ObjectKey;
  driver: string;
  settings: DriverSettings;
  /** The source that the entry has held at any time in this attempt. */
  source?: ObjectKey;
}

export function tell({ context, claim }: Job, notice: Notice): Promise<void> {
  return recordEvent(context, claims, claim, notice);
}

export async function fail(job: Job, reason: string, after?: Parameters<typeof unsettled>[1]): Promise<Verdict> {
  await tell(job, warning('ProvisioningFailed', reason));
  return unsettled(reason, after);
}

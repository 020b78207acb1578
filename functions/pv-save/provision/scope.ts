import type { DriverSettings } from '../../../lib/config/driver.ts';
import type { KubeEvent } from '../../../lib/kube/objects.ts';
import { events } from '../../../lib/kube/resources.ts';
import type { Gate } from '../../../lib/runtime/gate.ts';
import type { LeasedScope } from '../../../lib/runtime/lease.ts';
import type { ObjectKey } from '../../../lib/runtime/request.ts';
import { type Delay, failed, type Result } from '../../../lib/runtime/result.ts';
import type { Scope } from '../../../lib/runtime/scope.ts';
import type { View } from '../../../lib/runtime/view.ts';
import type { Driver } from '../request/prepare.ts';
import type { ProvisionState } from './state.ts';

/** The scope of an attempt at one claim's volume, before the lease. The claim itself may be gone. */
export interface ClaimScope extends Scope<ProvisionState> {
  /** The same as `request`, unless the entry is that of a superseded request. `recorder` records on this claim. */
  claimKey: ObjectKey;
  driverName: string;
  driverSettings: DriverSettings;
  driverGate: Gate;
  /** A sidecar may have worked on the claim since its entry was made, and may have saved a PV for it. */
  sidecarsLed: boolean;
  /**
   * The request's views. A claim that has been failing for long has none, so that it reads the nodes live and sees new
   * ones.
   */
  views: View[] | undefined;
}

/** The same, under the lease. */
export interface ProvisionScope extends ClaimScope, LeasedScope<ProvisionState> {
  /** The source that the entry has named at any time in this attempt. */
  source?: ObjectKey;
}

/** What a step returns when it has moved the state on, and the next step can follow in the same attempt. */
export const proceed = Symbol('proceed');
export type StepResult = Result | typeof proceed;

/** Asks the driver for its capabilities, which also shows that it can be reached. */
export async function readDriver(scope: ClaimScope | ProvisionScope): Promise<Driver> {
  const { backend, driverName, driverSettings, clock } = scope;
  const deadline = 'lease' in scope ? scope.lease.deadline() : clock.now() + driverSettings.timeout;
  const capabilities = await (await backend(driverName)).capabilities(deadline);
  return { name: driverName, settings: driverSettings, capabilities };
}

/** Records the failure on the claim, and returns it. */
export async function fail(
  { lease, recorder }: ProvisionScope,
  reason: string,
  options?: { after?: Delay; cause?: unknown },
): Promise<Result> {
  await recorder.warning(lease.state?.superseded ? 'ProvisioningCleanupFailed' : 'ProvisioningFailed', reason);
  return failed(reason, options);
}

export function listClaimEvents({ kube, claimKey: { namespace, uid } }: ProvisionScope): Promise<readonly KubeEvent[]> {
  return kube.list(events, { namespace, fieldSelector: `involvedObject.uid=${uid}` });
}

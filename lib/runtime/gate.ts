import type { SidecarName } from '../adoption/election.ts';
import type { DriverLeadership, ServedBy } from '../adoption/leadership.ts';
import { isLeader, readLeadership, servedByOf, sidecarsLead, whoServes, willLead } from '../adoption/leadership.ts';
import type { Cluster } from './ports.ts';
import { done, type Result, requeueAfter } from './result.ts';

/** What the leader election with a driver's sidecars allows a controller. For a driver without sidecars, everything. */
export interface Gate extends DriverLeadership {
  /** The controller may begin new work on the driver's volumes. */
  isLeader: boolean;
  /** It may call the driver. While the driver is being released it may, but only to finish what it has begun. */
  mayCall: boolean;
  /** It is not the leader, but no sidecar will do the work either, so the work must wait for it. */
  willLead: boolean;
  /** Stowage holds no Lease, and neither does another deployment. */
  sidecarsLead: boolean;
  servedBy: ServedBy;
  /** The result for work that it may not begin: wait if it will lead, and otherwise leave the work to the sidecars. */
  standBy(): Result;
}

/** Reads the driver's Leases live, for the controller that `replaces` a sidecar. */
export async function readGate(cluster: Cluster, driver: string, replaces?: SidecarName): Promise<Gate> {
  const read = await readLeadership(cluster, driver);
  const isLeftOut = read.provisionerOnly && replaces === 'csi-resizer';
  const leadership: DriverLeadership = isLeftOut
    ? { state: 'standing-by', callsUntil: 0, retryAt: read.retryAt }
    : read;
  return {
    ...leadership,
    isLeader: isLeader(leadership),
    mayCall: leadership.callsUntil > 0,
    willLead: willLead(leadership),
    sidecarsLead: sidecarsLead(leadership),
    servedBy: servedByOf({ ...leadership, switchedOff: undefined }),
    standBy: () =>
      willLead(leadership)
        ? requeueAfter(leadership.retryAt - cluster.clock.now(), `its driver is served by ${whoServes(leadership)}`)
        : done,
  };
}

import { PROVISION_ENTRIES } from '../../../functions/pv-save/api.ts';
import type { Adoptable, SidecarLease } from '../../../lib/adoption/election.ts';
import { isSidecarEvent, lastSeen, sidecarWorkOf } from '../../../lib/adoption/sidecar-events.ts';
import { SECOND } from '../../../lib/clock.ts';
import { type CheckResult, fault, ok } from '../../../lib/health/check.ts';
import type { KubeEvent } from '../../../lib/kube/objects.ts';
import { claims, events } from '../../../lib/kube/resources.ts';
import { listNames } from '../../../lib/list-names.ts';
import type { Target } from '../../target/target.ts';
import { isLedBySidecar } from './stray-leases.ts';

/** Longer than csi-provisioner's default timeout. */
const CREATE_WAIT = 15 * SECOND;

const isFromProvisionerOf = (event: KubeEvent, driver: string): boolean =>
  isSidecarEvent(event) && event.source?.component?.split('_')[0] === driver;

/**
 * Names the deleted claims whose create is known only to a csi-provisioner, which has worked on it at or after `since`.
 * Their Events say neither the size nor the class, so Stowage could not repeat the request.
 */
export async function findUnrecordedCreates(target: Target, driver: string, since: number): Promise<string[]> {
  const { kube, clock, entries } = target;
  const all = await kube.list(events, { fieldSelector: `involvedObject.kind=${claims.kind}` });
  const found: string[] = [];
  for (const [uid = '', own] of Map.groupBy(all, ({ involvedObject }) => involvedObject.uid)) {
    const recent = own.find((event) => isFromProvisionerOf(event, driver) && lastSeen(event) > since - SECOND);
    // Stowage records an Event only on a claim that it has taken up.
    const takenUp = own.some((event) => event.reason?.startsWith('Provisioning') && !isSidecarEvent(event));
    if (!recent || takenUp || sidecarWorkOf(own, clock.now()) !== 'under-way') continue;
    const { namespace, name = '' } = recent.involvedObject;
    if ((await kube.get(claims, { namespace, name, uid })) || (await entries.get(PROVISION_ENTRIES, uid))) continue;
    found.push(`${namespace}/${name} (UID ${uid})`);
  }
  return found;
}

/** Looks only at the present leader's creates: what an earlier one had in memory is already lost. */
export async function checkUnrecordedCreates(
  target: Target,
  { name }: Adoptable,
  lease: SidecarLease | undefined,
): Promise<CheckResult> {
  const { clock } = target;
  if (!lease || !isLedBySidecar(lease, clock.now())) return ok('No csi-provisioner leads');
  const since = Date.parse(lease.spec?.acquireTime ?? '') || 0;
  const find = (): Promise<string[]> => findUnrecordedCreates(target, name, since);
  let unfinished = await find();
  for (const deadline = clock.now() + CREATE_WAIT; unfinished.length > 0 && clock.now() < deadline; ) {
    await clock.sleep(3 * SECOND);
    const now = await find();
    unfinished = unfinished.filter((claim) => now.includes(claim));
  }
  if (unfinished.length === 0) return ok('csi-provisioner is making no volume for one that Stowage has not recorded');
  return fault(
    `Only csi-provisioner remembers its unfinished create for ${listNames(unfinished)}, and an adoption makes it exit`,
    'Run this again once the driver has answered it. If it never will, delete any volume that has the UID in its ' +
      'name, and restart csi-provisioner.',
  );
}

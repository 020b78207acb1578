import { expect, it } from 'vitest';
import { resourceQuotas } from '../../functions/quota/quota.ts';
import { storageClients } from '../../functions/storage-client/resource.ts';
import { claims, pods } from '../../lib/kube/resources.ts';
import { storeQuota } from '../quota/support.ts';
import { createClient, startProvider, storageClass, TICKET } from '../storage-client/support.ts';
import { bound, createClaim, createClass, createPod, eventSeen, gone } from '../support/storage.ts';
import { eventually, sleep } from '../support/wait.ts';
import { growAndModify } from './in-use.ts';

/** Longer than a lease, a reservation, and the time for which a connection to the API server is trusted. */
const FREEZE = 65_000;

export function itOutlastsALongFreeze(deployment) {
  it('works on after a long freeze in which its connections were dropped', async ({ onTestFinished }) => {
    const { west, driver, functions, nat, pauseQueues } = deployment();
    const namespace = await west.namespace();
    const spec = { hard: { persistentvolumeclaims: '1' } };
    const quota = await storeQuota(west.kube, resourceQuotas, { metadata: { name: 'one', namespace }, spec });
    await eventually(async () => expect((await west.live(resourceQuotas, quota)).status?.used).toBeDefined());
    const own = await createClass(west, driver, { metadata: { annotations: { 'stowage.dev/keep-deleted': '1s' } } });
    const provider = await startProvider([storageClass('thawed')]);
    onTestFinished(provider.stop);

    const { resume } = await pauseQueues();
    expect(nat.forgetConnections()).toBeGreaterThan(0);
    await sleep(FREEZE);
    const before = Object.entries(functions).map(([name, { handled }]) => [name, [...handled]]);
    resume();

    // The API server does not ask twice, so admission has to get over its dead connections within one invocation.
    const created = await createClaim(west, own, { metadata: { namespace } });
    await expect(createClaim(west, own, { metadata: { namespace } })).rejects.toThrow(/exceeded quota: one/);
    await functions.sweep.invoke({ full: true });
    const { claim, pv } = await bound(west, created);
    await growAndModify(west, claim, driver, { iops: '200' });
    expect((await west.events(claim)).filter(({ type }) => type === 'Warning')).toEqual([]);
    const pod = await createPod(west, claim);
    await west.kube.delete(claims, claim);
    await eventSeen(west, claim, 'DeletionHeld');
    await west.forceDelete(pods, pod);
    await eventSeen(west, claim, 'MovedToTrash');
    await eventually(() =>
      expect(driver.requests('DeleteVolume').map(({ volumeId }) => volumeId)).toContain(pv.spec.csi.volumeHandle),
    );
    const client = await createClient(west, provider, { onboardingTicket: `${TICKET}-thawed` });
    await eventually(async () => expect((await west.live(storageClients, client)).status?.phase).toBe('Connected'));
    await west.kube.delete(storageClients, client);
    await gone(west, storageClients, client);

    for (const [name, earlier] of before) {
      const later = functions[name].handled.slice(earlier.length);
      const survivors = later.filter(({ pid }) => earlier.some((invocation) => invocation.pid === pid));
      expect(survivors, name).not.toEqual([]);
    }
  });
}

import { afterAll, describe, expect, it } from 'vitest';
import { sidecarLeases } from '../../lib/adoption/election.ts';
import { claims, events, persistentVolumes, pods } from '../../lib/kube/resources.ts';
import { runStowage } from '../cli/run.ts';
import { grpcError } from '../support/driver.ts';
import { startHarness } from '../support/harness.ts';
import { scratchDirectory, unique } from '../support/scratch.ts';
import { bound, createClaim, createClass, eventSeen, gone } from '../support/storage.ts';
import { consistently, eventually } from '../support/wait.ts';
import { startSidecars } from './sidecars.ts';

const scratch = scratchDirectory();
const inNamespace = (namespace: string) => ({ settings: { timeout: '2s', sidecars: { namespace } } });
const { cluster, drivers, stowage } = await startHarness({
  builtins: true,
  drivers: {
    timingOut: inNamespace('kube-system'),
    ...Object.fromEntries(['stranded', 'frozen', 'earlier', 'refusing'].map((key) => [key, inNamespace('default')])),
  },
});
const { kube } = cluster;
const endpoint = await drivers.timingOut.endpointFor('sidecar', `unix://${scratch.path}/sidecar.sock`);
const stopSidecars = startSidecars(cluster, { name: drivers.timingOut.name, endpoint });
afterAll(() => scratch.remove(stopSidecars()));

const run = (...args) => runStowage(stowage.stateDir, [...args, '--kubeconfig', cluster.kubeconfig]);
const entriesOf = async (claim) => (await stowage.entries()).filter(({ object }) => object.uid === claim.metadata.uid);
const leaseNames = ({ name }) => ['', 'external-resizer-'].map((prefix) => prefix + name.replaceAll('.', '-'));
const leasesOf = (driver, namespace = 'default') =>
  Promise.all(leaseNames(driver).map((name) => kube.get(sidecarLeases, { namespace, name })));
const makeAndFail = (driver, code) =>
  driver.script('CreateVolume', Boolean, (_request, proceed) => proceed() && Promise.reject(grpcError(code)));

/** Leases whose leader stops within a second, and does not look overdue for as long as a test lasts. */
function elect(driver, holderIdentity = 'leader') {
  const renewTime = new Date(Date.now() + 600_000).toISOString().replace('Z', '000Z');
  const spec = { holderIdentity, leaseDurationSeconds: 1, renewTime };
  return Promise.all(
    leaseNames(driver).map((name) => kube.create(sidecarLeases, { metadata: { namespace: 'default', name }, spec })),
  );
}

async function adopt({ name }) {
  const { code, stdout, stderr } = await run('adopt', name, '--yes');
  expect(code, stdout + stderr).toBe(0);
}

/** An Event as csi-provisioner records it. */
const sidecarSays = (driver, { metadata: { name, uid } }, reason: string, message = '') =>
  kube.create(events, {
    metadata: { namespace: 'default', name: unique('event') },
    involvedObject: { kind: claims.kind, namespace: 'default', name, uid },
    source: { component: `${driver.name}_host_id` },
    reason,
    message,
  });

describe.concurrent('a create whose claim is gone', () => {
  it('loses its volume after an adoption, although only a sidecar had asked for it', async () => {
    const driver = drivers.timingOut;
    await eventually(async () => expect(await leasesOf(driver, 'kube-system')).not.toContain(undefined));
    driver.script(
      'CreateVolume',
      () => driver.calls.at(-1).caller === 'sidecar',
      (_request, proceed) => proceed() && Promise.reject(grpcError('DeadlineExceeded')),
    );
    const claim = await createClaim(cluster, await createClass(cluster, driver));
    await eventually(() => expect(driver.requests('CreateVolume').length).toBeGreaterThan(2));
    // Its checks go through pv-save's queue, behind the claim.
    expect(await run('adopt', driver.name)).toMatchObject({ code: 0 });
    await kube.delete(claims, claim);
    await gone(cluster, claims, claim);
    await consistently(() =>
      expect(driver.calls.filter(({ method, caller }) => method === 'CreateVolume' && !caller)).toEqual([]),
    );
    expect(driver.volumes.list()).toHaveLength(1);
    await adopt(driver);
    await eventually(() => expect(driver.volumes.list()).toEqual([]));
  });

  it('is finished after a fail-back, with a PV for the sidecar to reclaim', async () => {
    const driver = drivers.stranded;
    await elect(driver);
    await adopt(driver);
    const heal = makeAndFail(driver, 'Aborted');
    const claim = await createClaim(cluster, await createClass(cluster, driver));
    await eventSeen(cluster, claim, 'ProvisioningFailed', /Aborted/);
    for (const lease of await leasesOf(driver))
      await cluster.edit(sidecarLeases, lease, { spec: { holderIdentity: 'leader', leaseDurationSeconds: 600 } });
    await eventually(async () => expect((await entriesOf(claim))[0].lastError).toMatch(/after a fail-back/));
    heal();
    await kube.delete(claims, claim);
    await eventually(async () => expect(await entriesOf(claim)).toEqual([]), 60_000);
    const [{ id, name }] = driver.volumes.list();
    await eventually(async () =>
      expect(await kube.get(persistentVolumes, { name })).toMatchObject({
        spec: { csi: { volumeHandle: id }, persistentVolumeReclaimPolicy: 'Delete' },
        status: { phase: 'Released' },
      }),
    );
    expect(driver.requests('DeleteVolume')).toEqual([]);
  });

  it('is forgotten without a call if the driver refused it to the sidecar', async () => {
    const driver = drivers.refusing;
    await elect(driver);
    const claim = await createClaim(cluster, await createClass(cluster, driver));
    await eventually(async () => expect((await run('status')).stdout).toMatch(`${claim.metadata.name} `));
    await sidecarSays(driver, claim, 'ProvisioningFailed', 'failed: rpc error: code = ResourceExhausted desc = full');
    await kube.delete(claims, claim);
    await eventually(async () => expect(await entriesOf(claim)).toEqual([]), 60_000);
    expect(driver.requests('CreateVolume')).toEqual([]);
  });

  it('holds up an adoption for as long as only the sidecar remembers it', async () => {
    const driver = drivers.earlier;
    await elect(driver);
    const claim = { metadata: { name: 'before-stowage', uid: 'its-uid' } };
    await sidecarSays(driver, claim, 'ProvisioningFailed', 'failed: rpc error: code = DeadlineExceeded desc = late');
    expect(await run('adopt', driver.name, '--yes')).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('default/before-stowage (UID its-uid)'),
    });
    await sidecarSays(driver, claim, 'ProvisioningSucceeded');
    await adopt(driver);
  });
});

it.concurrent("an adoption waits until the last leader's container has restarted", async () => {
  const driver = drivers.frozen;
  await elect(driver, 'controller-0');
  const containers = ['csi-provisioner', 'csi-resizer'].map((name) => ({
    name,
    image: name,
    args: ['--leader-election'],
  }));
  const pod = await kube.create(pods, {
    metadata: { namespace: 'default', name: 'controller-0' },
    spec: { containers },
  });
  function report(...restarts: number[]) {
    const state = { running: { startedAt: '2020-01-01T00:00:00Z' } };
    const containerStatuses = containers.map(({ name, image }, index) => {
      return { name, image, imageID: image, ready: true, restartCount: restarts[index], state };
    });
    return cluster.edit(pods, pod, { status: { containerStatuses } }, 'status');
  }
  await report(0, 0);
  const claim = await createClaim(cluster, await createClass(cluster, driver));
  const adopting = adopt(driver);
  await eventually(async () => expect((await leasesOf(driver))[0].spec.holderIdentity).toMatch(/^stowage/));
  await report(0, 1);
  // By the Lease alone, the leader has stopped after two seconds.
  await consistently(() => expect(driver.requests('CreateVolume')).toEqual([]), 12_000);
  await report(1, 1);
  await adopting;
  await bound(cluster, claim);
});

import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, describe, expect, it, onTestFinished } from 'vitest';
import { driverStatus } from '../../cli/commands/status.ts';
import { installBasics } from '../../dev/install.ts';
import { CONTROLLERS } from '../../functions/index.ts';
import { ADOPTION, holderIdentity, leaseName, SIDECARS, sidecarLeases } from '../../lib/adoption/election.ts';
import { EbsBackend } from '../../lib/backends/ebs/backend.ts';
import { Ec2 } from '../../lib/backends/ebs/ec2.ts';
import { EBS_DRIVER } from '../../lib/config/driver.ts';
import { driverProbeKey, readDriverProbe } from '../../lib/health/probe.ts';
import { findProblems } from '../../lib/health/run-probe.ts';
import { readHealth } from '../../lib/health/survey.ts';
import { claims, persistentVolumes, secrets, storageClasses } from '../../lib/kube/resources.ts';
import { MARK_LEASE, markLeases } from '../../lib/ledger/mark.ts';
import { startEc2 } from '../ebs/scripted-ec2.ts';
import { startCluster } from '../support/cluster.ts';
import { grpcError, startDriver } from '../support/driver.ts';
import { bound, createClaim, createClass } from '../support/storage.ts';
import { eventually } from '../support/wait.ts';
import { deploymentOver } from './deployment.ts';

const cluster = await startCluster({ builtins: true });
afterAll(() => cluster.stop());
await installBasics(cluster.kube);

async function withDriver(settings = {}) {
  const driver = await startDriver();
  onTestFinished(driver.stop);
  const drivers = { [driver.name]: { endpoint: driver.endpoint, ...settings } };
  return { driver, deployment: deploymentOver(cluster.connection.transport, { drivers }) };
}

async function waitingClaim(storageClass) {
  const claim = await createClaim(cluster, storageClass, { metadata: { namespace: await cluster.namespace() } });
  await eventually(async () => expect((await cluster.live(claims, claim)).metadata.annotations).toBeDefined());
  return claim;
}

it("finds no problem in a probe that takes longer than a driver's short timeout, as a connection's set-up can", async () => {
  const { driver, deployment } = await withDriver({ timeout: '1s' });
  driver.script('Probe', Boolean, (_request, proceed) => sleep(1200).then(proceed));
  const pvSave = CONTROLLERS.find(({ name }) => name === 'pv-save');
  expect(await findProblems(deployment.runtime, pvSave, 'dev', new AbortController().signal)).toEqual([]);
});

it('rings within five minutes of a consumer stopping, and no longer once it is back', async () => {
  const { deployment } = await withDriver();
  expect(await deployment.after(5)).toEqual([]);
  deployment.stopped.add('modify');
  expect(await deployment.after(4)).toEqual(['stopped-consumer']);
  expect(await deployment.faults()).toEqual(['probe modify']);
  const { consumers } = await deployment.report();
  expect(consumers.filter(({ lagMs }) => lagMs > 150_000).map(({ controller }) => controller)).toEqual(['modify']);
  deployment.stopped.clear();
  expect(await deployment.after(3)).toEqual([]);
  expect(await deployment.faults()).toEqual([]);
});

it('does not blame the consumers for a time without sweeps', async () => {
  const { deployment } = await withDriver();
  await deployment.after(1);
  deployment.skip(60);
  expect(await deployment.faults()).toEqual(['health report']);
  expect(await deployment.after(1)).toEqual([]);
});

it("publishes no controller's metrics for a probe, since each would be billed", async () => {
  const deployment = deploymentOver(cluster.connection.transport);
  await deployment.after(2);
  expect((await deployment.report()).consumers.filter(({ answeredAt }) => answeredAt)).toHaveLength(5);
  expect(deployment.published.flat().filter((values) => 'Done' in values)).toEqual([]);
});

it('rings for a driver that is down while no claim waits', async () => {
  const { driver, deployment } = await withDriver();
  const mend = driver.script('ControllerGetCapabilities', Boolean, () => Promise.reject(grpcError('Unavailable')));
  expect(await deployment.after(4)).toEqual(['failed-probe']);
  expect(await deployment.faults()).toEqual([`driver ${driver.name}`]);
  deployment.stopped.add('pv-save').add('modify');
  // The last answers still count while the next probes are in the queues.
  await deployment.after(1);
  expect(await deployment.faults()).toEqual([`driver ${driver.name}`]);
  deployment.stopped.clear();
  const failing = (await deployment.report()).consumers.filter(({ problems }) => problems.length > 0);
  expect(failing.map(({ controller }) => controller).toSorted()).toEqual(['modify', 'pv-save']);
  expect(failing[0].problems).toEqual([{ check: 'driver', reason: expect.stringContaining(driver.name) }]);
  mend();
  expect(await deployment.after(3)).toEqual([]);
});

it("pages nobody for one tenant's claim that fails for an hour, but does once another's fails too", async () => {
  const { driver, deployment } = await withDriver();
  driver.script('CreateVolume', Boolean, () => Promise.reject(grpcError('Aborted')));
  const storageClass = await createClass(cluster, driver);
  const anHourLater = async () => {
    deployment.skip(5);
    await deployment.after(1);
    deployment.skip(60);
    return deployment.after(5);
  };
  await waitingClaim(storageClass);
  expect(await anHourLater()).toEqual([]);
  expect((await deployment.report()).work.groups).toMatchObject([{ state: 'uncertain-create', count: 1 }]);
  await waitingClaim(storageClass);
  expect(await anHourLater()).toEqual(['stuck-entry']);
});

it('rings for a single volume that has had no PV for half an hour', async () => {
  const { driver, deployment } = await withDriver();
  const storageClass = await createClass(cluster, driver);
  await Promise.all([cluster.refuseVolumes(storageClass.metadata.name), waitingClaim(storageClass)]);
  expect(await deployment.after(5)).toEqual([]);
  deployment.skip(30);
  expect(await deployment.after(4)).toEqual(['stuck-entry']);
  expect(await deployment.faults()).toEqual(['stuck entries']);
});

async function holdLeases(deployment, driver, failBackAfter: number) {
  const holder = await holderIdentity(await deployment.runtime.cluster('dev'));
  const annotations = { [ADOPTION]: JSON.stringify({ holder, phase: 'serving' }) };
  const renewTime = new Date().toISOString().replace('Z', '000Z');
  return Promise.all(
    SIDECARS.map((sidecar) =>
      cluster.kube.create(sidecarLeases, {
        metadata: { namespace: 'kube-system', name: leaseName(sidecar, driver.name), annotations },
        spec: { holderIdentity: holder, leaseDurationSeconds: failBackAfter * 60, renewTime },
      }),
    ),
  );
}

async function adopted(failBackAfter: number) {
  const { driver, deployment } = await withDriver({ sidecars: { failBackAfter: `${failBackAfter}m` } });
  const leases = await holdLeases(deployment, driver, failBackAfter);
  const failBack = async () => {
    for (const lease of leases) await cluster.edit(sidecarLeases, lease, { spec: { holderIdentity: 'sidecar-0' } });
  };
  return { driver, deployment, failBack, leases };
}

it('rings within two minutes of a fail-back, and says who serves', async () => {
  const { deployment, failBack } = await adopted(5);
  expect(await deployment.after(2)).toEqual([]);
  expect((await deployment.report()).drivers).toMatchObject([{ servedBy: 'stowage', lost: false }]);
  await failBack();
  expect(await deployment.after(2)).toEqual(['fail-back']);
  expect((await deployment.report()).drivers).toMatchObject([{ servedBy: 'sidecars', lost: true }]);
});

describe('creates that are denied while the probe passes', () => {
  const deny = (driver, matches = Boolean) =>
    driver.script('CreateVolume', matches, () => Promise.reject(grpcError('PermissionDenied', 'not this role')));
  const statusOf = async ({ runtime }, { name }) => {
    const { drivers, errors } = await readHealth({ ...(await runtime.cluster('dev')), controllers: CONTROLLERS });
    expect(errors).toEqual([]);
    return driverStatus(drivers.find((each) => each.name === name));
  };
  const twoWaiting = (storageClass) => Promise.all([waitingClaim(storageClass), waitingClaim(storageClass)]);

  it('ring with their cause, and no longer once they are mended', async () => {
    const { driver, deployment } = await withDriver();
    const mend = deny(driver);
    const waiting = await twoWaiting(await createClass(cluster, driver));
    expect(await deployment.after(6)).toEqual(['failed-probe']);
    expect((await deployment.report()).consumers.flatMap(({ problems }) => problems)).toEqual([
      { check: 'driver', reason: `${driver.name}: every create fails: PermissionDenied` },
    ]);
    expect((await statusOf(deployment, driver)).outage.error).toContain('not this role');
    mend();
    expect(await deployment.after(4)).toEqual([]);
    await Promise.all(waiting.map((claim) => bound(cluster, claim)));
    expect((await statusOf(deployment, driver)).outage).toBeUndefined();
  });

  it('stop the renewals, keep their cause after the fail-back, and do not stand in the way of an adoption', async () => {
    const { driver, deployment, failBack, leases } = await adopted(3);
    const mend = deny(driver);
    await twoWaiting(await createClass(cluster, driver));
    expect(await deployment.after(7)).toEqual(['failed-probe', 'fail-back']);
    expect(await statusOf(deployment, driver)).toMatchObject({ tenure: 'lapsed' });
    await failBack();
    expect(await deployment.after(3)).toEqual(['fail-back']);
    expect(await statusOf(deployment, driver)).toMatchObject({
      tenure: 'failed-back',
      outage: { cause: 'PermissionDenied' },
    });
    const probe = await readDriverProbe(deployment.runtime.table, driverProbeKey('dev', 'pv-save', driver.name));
    expect(probe.problem).toBeUndefined();

    mend();
    const now = new Date(deployment.runtime.clock.now()).toISOString().replace('Z', '000Z');
    for (const lease of leases)
      await cluster.edit(sidecarLeases, lease, { spec: { ...lease.spec, acquireTime: now, renewTime: now } });
    expect(await statusOf(deployment, driver)).toMatchObject({ tenure: 'serving', outage: undefined });
    expect(await deployment.after(4)).toEqual([]);
  });

  it('ring and end the renewals when EC2 drops every volume of the default key', async () => {
    const ec2 = await startEc2();
    onTestFinished(ec2.stop);
    ec2.newVolumes = 'error';
    const driver = { name: EBS_DRIVER };
    const drivers = { [EBS_DRIVER]: { native: true, immediateTopology: false, sidecars: { failBackAfter: '3m' } } };
    const deployment = deploymentOver(
      cluster.connection.transport,
      { drivers },
      {
        async openBackend() {
          const clock = { now: deployment.runtime.clock.now, sleep: async () => {} };
          return new EbsBackend(new Ec2({ endpoint: ec2.endpoint, region: 'us-east-1' }, clock), {
            clusterId: 'dev',
            extraTags: {},
          });
        },
      },
    );
    await holdLeases(deployment, driver, 3);
    await twoWaiting(await createClass(cluster, driver, { parameters: { encrypted: 'true' } }));
    expect(await deployment.after(7)).toEqual(['failed-probe', 'fail-back']);
    expect((await statusOf(deployment, driver)).outage.cause).toContain('KMS key');
    expect(ec2.volumes.size).toBe(0);
  });

  it('count no longer once their claims have gone', async () => {
    const { driver, deployment } = await adopted(5);
    deny(driver);
    const waiting = await twoWaiting(await createClass(cluster, driver));
    await deployment.after(2);
    expect((await statusOf(deployment, driver)).outage).toBeDefined();
    await Promise.all(waiting.map((claim) => cluster.forceDelete(claims, claim)));
    await deployment.after(2);
    expect(await statusOf(deployment, driver)).toMatchObject({ tenure: 'serving', outage: undefined });
  });

  it("are everyone's in the only namespace left, whatever others left in the trash or retained", async () => {
    const { driver, deployment } = await withDriver();
    const annotations = { 'stowage.dev/keep-deleted': '7d', 'storageclass.kubernetes.io/is-default-class': 'true' };
    const storageClass = await createClass(cluster, driver, { metadata: { annotations } });
    onTestFinished(() => cluster.kube.delete(storageClasses, storageClass));
    const retaining = await createClass(cluster, driver, { reclaimPolicy: 'Retain' });
    const gone = await Promise.all([storageClass, retaining].map((each) => waitingClaim(each)));
    deployment.skip(5);
    await deployment.after(1);
    const [trashed, retained] = await Promise.all(gone.map((claim) => bound(cluster, claim)));
    deployment.skip(5);
    await deployment.after(1);
    await Promise.all(gone.map((claim) => cluster.kube.delete(claims, claim)));
    await eventually(async () => {
      deployment.skip(5);
      await deployment.after(1);
      const held = { spec: { claimRef: { namespace: 'stowage-trash' } }, status: { phase: 'Bound' } };
      expect(await cluster.live(persistentVolumes, trashed.pv)).toMatchObject(held);
      expect((await cluster.live(persistentVolumes, retained.pv)).status.phase).toBe('Released');
    });
    deny(driver);
    await waitingClaim(storageClass);
    deployment.skip(5);
    await deployment.after(3);
    expect((await statusOf(deployment, driver)).outage).toBeDefined();
  });

  it.for(['a class that nobody else uses', "a class's empty Secret"])(
    'neither ring nor fail back for %s',
    async (cause) => {
      const { driver, deployment } = await adopted(3);
      deny(driver);
      const parameters = {};
      if (cause.endsWith('Secret')) {
        const metadata = { namespace: 'default', name: driver.name };
        await cluster.kube.create(secrets, { metadata });
        parameters['csi.storage.k8s.io/provisioner-secret-name'] = metadata.name;
        parameters['csi.storage.k8s.io/provisioner-secret-namespace'] = metadata.namespace;
      } else await createClass(cluster, driver);
      await twoWaiting(await createClass(cluster, driver, { parameters }));
      expect(await deployment.after(6)).toEqual([]);
      expect(driver.requests('CreateVolume').length).toBeGreaterThan(4);
      expect(await statusOf(deployment, driver)).toMatchObject({ tenure: 'serving', outage: undefined });
    },
  );
});

async function provisioned(deployment, driver) {
  const claim = await waitingClaim(await createClass(cluster, driver));
  deployment.skip(5);
  await deployment.after(1);
  return bound(cluster, claim);
}

it("rings while a volume's PV has vanished, though no bridge saw it go", async () => {
  const { driver, deployment } = await withDriver();
  const { pv } = await provisioned(deployment, driver);
  await cluster.forceDelete(persistentVolumes, pv);
  deployment.skip(5);
  expect(await deployment.after(5)).toEqual(['stuck-entry']);
  await cluster.kube.create(persistentVolumes, { metadata: { name: `by-hand-${pv.metadata.name}` }, spec: pv.spec });
  deployment.skip(5);
  expect(await deployment.after(3)).toEqual([]);
});

it.for(['remembers', 'has forgotten'])(
  'does not ring for a volume that a sidecar deleted unseen, if the API server %s that',
  async (history) => {
    const { driver, deployment, failBack } = await adopted(10);
    const { claim, pv } = await provisioned(deployment, driver);
    const records = () => deployment.runtime.table.query('dev#volumes');
    expect(await records()).toHaveLength(1);
    await failBack();
    await cluster.kube.delete(claims, claim);
    await eventually(async () => expect((await cluster.live(persistentVolumes, pv)).status.phase).toBe('Released'));
    await cluster.forceDelete(persistentVolumes, pv);
    if (history === 'has forgotten') await cluster.restartApiServer();
    deployment.skip(5);
    expect(await deployment.after(6)).toEqual(['fail-back']);
    expect(await records()).toEqual([]);
  },
);

it('rings for a PV that a restore of etcd took under the sidecars, though no resourceVersion went back', async () => {
  const { driver, deployment, failBack } = await adopted(10);
  const { claim, pv } = await provisioned(deployment, driver);
  await failBack();
  await deployment.after(2);
  await cluster.forceDelete(claims, claim);
  await cluster.forceDelete(persistentVolumes, await cluster.live(persistentVolumes, pv));
  await cluster.kube.delete(markLeases, await cluster.kube.get(markLeases, MARK_LEASE));
  await cluster.restartApiServer();
  deployment.skip(5);
  expect((await deployment.after(6)).toSorted()).toEqual(['fail-back', 'stuck-entry']);
});

it('rings for a deletion that has lacked its Secret for half an hour, and not for one that only fails', async () => {
  const { driver, deployment } = await withDriver();
  driver.script('DeleteVolume', Boolean, () => Promise.reject(grpcError('Unauthenticated')));
  const { claim, pv } = await provisioned(deployment, driver);
  await cluster.kube.delete(claims, claim);
  await eventually(async () => expect((await cluster.live(persistentVolumes, pv)).status.phase).toBe('Released'));
  await deployment.after(5);
  deployment.skip(30);
  expect(await deployment.after(5)).toEqual([]);
  const stem = 'volume.kubernetes.io/provisioner-deletion-secret';
  const annotations = { [`${stem}-namespace`]: 'gone', [`${stem}-name`]: 'key' };
  await cluster.edit(persistentVolumes, pv, { metadata: { annotations } });
  deployment.skip(5);
  expect(await deployment.after(5)).toEqual(['stuck-entry']);
});

it('still reports on a cluster that cannot be reached', async () => {
  const deployment = deploymentOver(() => Promise.reject(new Error('no route')));
  await expect(deployment.after(1)).rejects.toThrow(/sweep of dev: .*no route/);
  expect(await deployment.report()).toMatchObject({ swept: false, work: { groups: [] } });
});

import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, describe, expect, it, onTestFinished } from 'vitest';
import { PROVISION_ENTRIES } from '../../functions/pv-save/provision/state.ts';
import { ADOPTION, sidecarLeases } from '../../lib/adoption/election.ts';
import { claims, events, nodes, persistentVolumes, pods } from '../../lib/kube/resources.ts';
import { Entries } from '../../lib/ledger/entries.ts';
import { keyOf } from '../../lib/runtime/request.ts';
import { runStowage } from '../cli/run.ts';
import { ec2Error, startEc2 } from '../ebs/scripted-ec2.ts';
import { grpcError } from '../support/driver.ts';
import { startHarness } from '../support/harness.ts';
import { configOf } from '../support/in-process.ts';
import { unique } from '../support/scratch.ts';
import { createSnapshot, installSnapshotKinds } from '../support/snapshots.ts';
import { bound, createClaim, createClass, eventSeen, gone } from '../support/storage.ts';
import { consistently, eventually } from '../support/wait.ts';

const withSidecars = (more = {}) => ({ settings: { timeout: '1s', sidecars: { namespace: 'default' }, ...more } });
const EBS = { name: 'ebs.csi.aws.com' };
const ec2 = await startEc2();
afterAll(() => ec2.stop());
const { cluster, drivers, stowage } = await startHarness({
  builtins: true,
  // Only the functions know of this EC2. The commands have neither its address nor credentials.
  env: { AWS_ENDPOINT_URL_EC2: ec2.endpoint },
  config: {
    drivers: { [EBS.name]: withSidecars({ native: true, clusterId: 'prod', backoff: { max: '1s' } }).settings },
  },
  drivers: {
    plain: {},
    ...Object.fromEntries(
      [
        'bare',
        'rivalled',
        'flagged',
        'misread',
        'down',
        'halfDone',
        'overtaken',
        'failing',
        'stranded',
        'keeping',
        'dead',
        'lone',
      ].map((key) => [key, withSidecars()]),
    ),
  },
});
const { kube } = cluster;

const run = (...args) => runStowage(stowage.stateDir, [...args, '--kubeconfig', cluster.kubeconfig]);
const leaseNames = ({ name }) => ['', 'external-resizer-'].map((prefix) => prefix + name.replaceAll('.', '-'));
const liveLeases = (driver) =>
  Promise.all(leaseNames(driver).map((name) => kube.get(sidecarLeases, { namespace: 'default', name })));
const holders = async (driver) => (await liveLeases(driver)).map(({ spec }) => spec.holderIdentity);
const entriesOf = async (claim) => (await stowage.entries()).filter(({ object }) => object.uid === claim.metadata.uid);
const pvName = (claim) => `pvc-${claim.metadata.uid}`;

/** Leases whose leader stops within `seconds`. */
function elect(driver, holderIdentity = 'leader', seconds = 1, names = leaseNames(driver)) {
  const spec = {
    holderIdentity,
    leaseDurationSeconds: seconds,
    renewTime: new Date().toISOString().replace('Z', '000Z'),
  };
  return Promise.all(
    names.map((name) => kube.create(sidecarLeases, { metadata: { namespace: 'default', name }, spec })),
  );
}

async function adopt({ name }) {
  const { code, stdout, stderr } = await run('adopt', name, '--yes');
  expect(code, stdout + stderr).toBe(0);
}

/** As after an outage of minutes, the PV's history cannot be read. */
async function forgetHistory(entry) {
  const forgotten = { ...entry, revision: unique('test'), state: { ...entry.state, absentAt: undefined } };
  expect(await new Entries(stowage.table, 'dev').replace(PROVISION_ENTRIES, entry, forgotten)).toBe(true);
}

async function expectRefusal(driver, cause) {
  const before = await liveLeases(driver);
  const { code, stdout } = await run('adopt', driver.name, '--yes');
  expect(stdout).toMatch(cause);
  expect(code).toBe(1);
  expect(await liveLeases(driver)).toEqual(before);
}

describe.concurrent('adopt refuses, and changes nothing, for', () => {
  it('a driver that is unknown, or has no sidecars', async () => {
    expect(await run('adopt', 'typo.test', '--yes')).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/unknown driver "typo.test"/),
    });
    expect(await run('release', drivers.plain.name)).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/has no sidecars/),
    });
  });

  it('a missing Lease, and meanwhile provisions nothing', async () => {
    const claim = await createClaim(cluster, await createClass(cluster, drivers.bare));
    await expectRefusal(drivers.bare, /There is no Lease default\/csi-/);
    await eventually(async () => expect(await entriesOf(claim)).toMatchObject([{ state: { inherited: true } }]));
    expect(drivers.bare.requests('CreateVolume')).toEqual([]);
    expect(await run('release', drivers.bare.name, '--yes')).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/there is no Lease default\/csi-.*, and no Lease default\/external-resizer-/),
    });
  });

  it('a second deployment', async () => {
    await elect(drivers.rivalled, 'stowage.dev/other-1', 3600);
    await expectRefusal(drivers.rivalled, /Another Stowage deployment, stowage.dev\/other-1/);
  });

  it('a flag that has no counterpart, and a sidecar outside the election', async () => {
    await elect(drivers.flagged, 'controller-1');
    const containers = [
      {
        name: 'csi-provisioner',
        image: 'image',
        args: ['--leader-election', '--enable-capacity', '--volume-name-prefix', 'vol'],
      },
      { name: 'csi-resizer', image: 'image', args: ['--leader-election=false'] },
    ];
    const decoy = containers.map((container) => ({ ...container, args: ['--leader-election'] }));
    await kube.create(pods, { metadata: { namespace: 'default', name: 'a-decoy' }, spec: { containers: decoy } });
    await kube.create(pods, { metadata: { namespace: 'default', name: 'controller-1' }, spec: { containers } });
    await expectRefusal(
      drivers.flagged,
      /csi-resizer in the pod controller-1 would go on.*--volume-name-prefix=vol.*--enable-capacity/s,
    );
  });

  it('a parameter that it would not read', async () => {
    await elect(drivers.misread);
    await createClass(cluster, drivers.misread, { parameters: { 'csi.storage.k8s.io/novelty': 'x' } });
    await expectRefusal(drivers.misread, /StorageClass class-\w+: unknown parameter csi.storage.k8s.io\/novelty/);
  });

  it('a driver that the functions cannot reach, with the cause even if that takes longer than its timeout', async () => {
    await elect(drivers.down);
    drivers.down.script('Probe', Boolean, () =>
      sleep(2000).then(() => Promise.reject(grpcError('Unavailable', 'no route'))),
    );
    await expectRefusal(drivers.down, /The functions cannot serve .* no route/);
  });
});

describe.concurrent('an adopted driver', () => {
  it('needs no resizer, and leaves one that comes later alone until the next adoption', async () => {
    const driver = drivers.lone;
    const [provisioner, resizer] = leaseNames(driver);
    await elect(driver, 'leader', 1, [provisioner]);
    await adopt(driver);
    const storageClass = await createClass(cluster, driver, { allowVolumeExpansion: true });
    const { claim } = await bound(cluster, await createClaim(cluster, storageClass));
    await cluster.edit(claims, claim, { spec: { resources: { requests: { storage: '2Gi' } } } });
    expect((await run('doctor')).stdout).toMatch(new RegExp(`adoption ${driver.name} +ok.*csi-provisioner only`));
    expect((await liveLeases(driver))[1]).toBeUndefined();

    const [theirs] = await elect(driver, 'resizer', 1, [resizer]);
    await run('resync');
    await bound(cluster, await createClaim(cluster, storageClass));
    expect((await run('status')).stdout).toMatch(new RegExp(`${driver.name} .*csi-provisioner only`));
    expect((await liveLeases(driver))[1]).toEqual(theirs);
    expect(driver.requests('ControllerExpandVolume')).toEqual([]);

    await adopt(driver);
    await eventually(() => expect(driver.requests('ControllerExpandVolume')).not.toEqual([]));
  });

  it("has its sidecar's half-done creates finished, even that of a claim which goes meanwhile", async () => {
    const driver = drivers.halfDone;
    await elect(driver, 'leader', 9);
    const storageClass = await createClass(cluster, driver);
    const [kept, deleted] = [await createClaim(cluster, storageClass), await createClaim(cluster, storageClass)];
    const [volume] = [kept, deleted].map((claim) =>
      driver.volumes.create({ name: pvName(claim), bytes: String(2 ** 30), attributes: {} }),
    );
    const adopting = run('adopt', driver.name, '--yes');
    await eventually(async () => expect(await entriesOf(deleted)).toMatchObject([{ state: { inherited: true } }]));
    await kube.delete(claims, deleted);
    expect(await adopting).toMatchObject({ code: 0, stdout: expect.stringMatching(/leader election +warning/) });
    expect((await bound(cluster, kept)).pv.spec.csi.volumeHandle).toBe(volume.id);
    await eventually(() => expect(driver.volumes.list()).toEqual([volume]));
  });

  it("does not make a volume again that its sidecar's Event shows to have had a PV", async () => {
    const driver = drivers.overtaken;
    await elect(driver, 'leader', 9);
    const claim = await createClaim(cluster, await createClass(cluster, driver));
    const adopting = adopt(driver);
    await eventually(async () => expect(await entriesOf(claim)).toMatchObject([{ state: { inherited: true } }]));
    await kube.create(events, {
      metadata: { namespace: 'default', name: unique('saved') },
      involvedObject: keyOf(claims, claim),
      reason: 'ProvisioningSucceeded',
      source: { component: driver.name },
    });
    await kube.delete(claims, claim);
    await eventually(async () => {
      expect(await kube.get(claims, claim.metadata)).toBeUndefined();
      await forgetHistory((await entriesOf(claim))[0]);
    });
    await adopting;
    await eventually(async () => expect(await entriesOf(claim)).toEqual([]));
    expect(driver.requests('CreateVolume')).toEqual([]);
  });

  it('is renewed only while it can be reached, and is left alone once a sidecar has a Lease again', async () => {
    const driver = drivers.failing;
    await elect(driver);
    await adopt(driver);
    const renewals = async () => (await liveLeases(driver)).map(({ spec }) => spec.renewTime);
    const heal = driver.script('Probe', Boolean, () => Promise.reject(grpcError('Unavailable', 'no route')));
    await run('resync');
    await eventually(async () =>
      expect((await run('doctor')).stdout).toMatch(new RegExp(`adoption ${driver.name} +fault.*no route`)),
    );
    const stopped = await renewals();
    await consistently(async () => expect(await renewals()).toEqual(stopped), 3000);
    heal();
    await eventually(async () => expect((await renewals())[0]).not.toBe(stopped[0]), 90_000);

    // The sidecar finishes the call that Stowage has in doubt.
    driver.script('CreateVolume', Boolean, (_request, proceed) => proceed() && Promise.reject(grpcError('Aborted')));
    const claim = await createClaim(cluster, await createClass(cluster, driver));
    await eventSeen(cluster, claim, 'ProvisioningFailed', /Aborted/);
    await cluster.edit(sidecarLeases, (await liveLeases(driver))[0], {
      spec: { holderIdentity: 'leader', leaseDurationSeconds: 15 },
    });
    await eventually(async () => expect((await entriesOf(claim))[0].lastError).toMatch(/after a fail-back/));
    const calls = driver.requests('CreateVolume').length;
    const { accessModes, storageClassName } = claim.spec;
    const csi = { driver: driver.name, volumeHandle: driver.volumes.named(pvName(claim)).id };
    const spec = { claimRef: keyOf(claims, claim), capacity: { storage: '1Gi' }, accessModes, storageClassName, csi };
    await kube.create(persistentVolumes, { metadata: { name: pvName(claim) }, spec });
    await run('resync');
    await eventually(async () => expect(await entriesOf(claim)).toEqual([]));
    await eventually(async () => expect((await liveLeases(driver))[1].spec.leaseDurationSeconds).toBe(65));
    expect(driver.requests('CreateVolume')).toHaveLength(calls);
    expect((await holders(driver))[0]).toBe('leader');
  });

  it('cleans up, at the next adoption, a create that a fail-back stranded', async () => {
    const driver = drivers.stranded;
    await elect(driver);
    await adopt(driver);
    const heal = driver.script(
      'CreateVolume',
      Boolean,
      (_request, proceed) => proceed() && Promise.reject(grpcError('Aborted')),
    );
    const claim = await createClaim(cluster, await createClass(cluster, driver));
    await eventSeen(cluster, claim, 'ProvisioningFailed', /Aborted/);
    for (const lease of await liveLeases(driver))
      await cluster.edit(sidecarLeases, lease, { spec: { holderIdentity: 'leader', leaseDurationSeconds: 1 } });
    await eventually(async () => {
      const [entry] = await entriesOf(claim);
      expect(entry.lastError).toMatch(/after a fail-back/);
      await forgetHistory(entry);
    });
    await kube.delete(claims, claim);
    heal();
    await adopt(driver);
    await eventually(() => expect(driver.volumes.list()).toEqual([]));
  });

  it("is released with a twin's volume held, so that its sidecar will not delete it", async () => {
    const driver = drivers.keeping;
    await elect(driver);
    await adopt(driver);
    const { claim, pv } = await bound(cluster, await createClaim(cluster, await createClass(cluster, driver)));
    const spec = { ...pv.spec, claimRef: undefined, storageClassName: 'none', persistentVolumeReclaimPolicy: 'Retain' };
    await kube.create(persistentVolumes, { metadata: { name: unique('twin') }, spec });
    await kube.delete(claims, claim);
    await eventSeen(cluster, pv, 'VolumeFailedDelete', /names the same volume/);
    const isHeld = { spec: { claimRef: { namespace: 'stowage-trash' } }, status: { phase: 'Bound' } };
    await eventually(async () => expect(await cluster.live(persistentVolumes, pv)).toMatchObject(isHeld));
    const held = await holders(driver);
    expect((await run('release', driver.name)).stdout).toMatch(/It would.*Give up the Leases/s);
    expect(await holders(driver)).toEqual(held);
    expect(await run('release', driver.name, '--yes')).toMatchObject({ code: 0 });
    expect(await holders(driver)).toEqual(['', '']);
    expect(await cluster.live(persistentVolumes, pv)).toMatchObject(isHeld);
  });
});

describe('native EBS', () => {
  const OURS = { 'ebs.csi.aws.com/cluster-name': 'prod' };
  const trialEntries = async () => (await stowage.entries()).filter(({ object }) => object.kind === 'StowageProof');
  const trialVolumes = () => [...ec2.volumes.values()].filter(({ tags }) => /^stowage-trial-/.test(tags.CSIVolumeName));
  const made = () => ec2.requests('CreateVolume').filter(({ DryRun }) => !DryRun);
  const checks = async (...flags) => {
    const { stdout } = await run('adopt', EBS.name, '-o', 'json', ...flags);
    return Object.fromEntries(JSON.parse(stdout).checks.map((check) => [check.name, check]));
  };
  const createPv = (volumeHandle, spec = {}) =>
    kube.create(persistentVolumes, {
      metadata: { name: unique('pv'), annotations: { 'pv.kubernetes.io/provisioned-by': EBS.name } },
      spec: {
        capacity: { storage: '1Gi' },
        accessModes: ['ReadWriteOnce'],
        csi: { driver: EBS.name, volumeHandle },
        ...spec,
      },
    });

  it("is refused in another account, and for volumes without the cluster's tag. A dry run makes nothing", async () => {
    await elect(EBS);
    await createClass(cluster, EBS);
    await createClass(cluster, EBS, { parameters: { encrypted: 'true' } });
    for (const type of ['gp2', 'gp3'])
      await createClass(cluster, EBS, { parameters: { type, kmsKeyId: 'alias/team' } });
    await kube.create(nodes, { metadata: { name: 'node' }, spec: { providerID: 'aws:///us-east-1a/i-0abc' } });
    await expectRefusal(
      EBS,
      /region and account +fault.*no volume in us-east-1 of the cluster's instances, such as i-0abc/,
    );

    ec2.add({ instanceId: 'i-0abc' });
    const old = ec2.add();
    for (const { volumeId } of [old, ec2.add({ tags: OURS })]) await createPv(volumeId);
    const command = `aws ec2 create-tags --region us-east-1 --tags Key=ebs.csi.aws.com/cluster-name,Value=prod --resources ${old.volumeId}`;
    expect(await checks('--yes')).toMatchObject({
      'region and account': { result: 'ok', detail: expect.stringContaining('2 PVs') },
      'volume tags': { result: 'fault', fix: expect.stringContaining(command), commands: [command] },
    });

    old.tags = OURS;
    expect(await checks()).toMatchObject({
      'volume tags': { result: 'ok' },
      'KMS keys': { result: 'unknown', detail: expect.stringContaining('3 trial volumes') },
    });
    expect(made()).toEqual([]);
  });

  it('warns of snapshots that it could not restore, and says how to tag only those of no cluster', async () => {
    expect((await checks())['snapshot tags']).toMatchObject({ result: 'ok' });
    await installSnapshotKinds(cluster);
    const tagged = (value) => [{ key: 'ebs.csi.aws.com/cluster-name', value }];
    const tagSets = { 'snap-ours': tagged('prod'), 'snap-old': [], 'snap-theirs': tagged('other'), 'snap-unused': [] };
    onTestFinished(
      ec2.script('DescribeSnapshots', (query) => ({
        snapshotSet: Object.values(query).flatMap((id) => (tagSets[id] ? { snapshotId: id, tagSet: tagSets[id] } : [])),
      })),
    );
    for (const id of ['snap-ours', 'snap-old', 'snap-theirs', 'snap-gone']) await createSnapshot(cluster, EBS, id);
    await createSnapshot(cluster, drivers.plain, 'snap-unused');
    expect((await checks())['snapshot tags']).toMatchObject({
      result: 'warning',
      detail: expect.stringMatching(/1 snapshot without the tag \S+: snap-old; nor 1 snapshot .*: snap-theirs$/),
      commands: [expect.stringMatching(/Value=prod --resources snap-old$/)],
    });
  });

  it('is refused for a key that fails after EC2 has answered, and leaves no trial volume, even one whose answer was lost', async () => {
    onTestFinished(
      ec2.script('CreateVolume', (query, proceed) => {
        const reply = proceed();
        if (query.KmsKeyId) ec2.volumes.get(reply.volumeId).status = 'error';
        else if (query.Encrypted === 'true') throw ec2Error('InternalError', 500);
        return reply;
      }),
    );
    await expectRefusal(EBS, /KMS keys +fault.*\(alias\/team\): .*cannot use the KMS key/);
    expect(made()).toHaveLength(3);
    expect(trialVolumes()).toMatchObject([{ size: 1, tags: OURS }]);
    expect((await run('status')).stdout).toMatch(/trial-volume/);
    await eventually(async () => {
      await run('resync');
      expect(trialVolumes()).toEqual([]);
    });
    expect(made()).toHaveLength(3);

    await eventually(async () => {
      const [entry] = await trialEntries();
      expect(entry.leasedUntil).toBeUndefined();
      const aged = { ...entry, revision: unique('test'), createdAt: 0, notBefore: 0, retryToken: undefined };
      expect(await new Entries(stowage.table, 'dev').replace(PROVISION_ENTRIES, entry, aged)).toBe(true);
    });
    await run('resync');
    await eventually(async () => expect(await trialEntries()).toEqual([]));
  });

  it('once adopted, takes NotFound for deleted only in the right region and account', async () => {
    await adopt(EBS);
    expect([trialVolumes(), await trialEntries()]).toEqual([[], []]);
    const released = (zone) => {
      const matchExpressions = [{ key: 'topology.kubernetes.io/zone', operator: 'In', values: [zone] }];
      return createPv(`vol-${zone}`, {
        persistentVolumeReclaimPolicy: 'Delete',
        claimRef: { namespace: 'default', name: 'gone', uid: 'gone' },
        nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions }] } },
      });
    };
    const root = [...ec2.volumes.values()].find(({ instanceId }) => instanceId);
    ec2.volumes.delete(root.volumeId);
    const [here, there] = [await released('us-east-1a'), await released('eu-west-1a')];
    await eventSeen(cluster, here, 'VolumeFailedDelete', /may exist: the account in which/);
    await eventSeen(cluster, there, 'VolumeFailedDelete', /may exist: .* us-east-1, which has no zone eu-west-1a/);
    ec2.volumes.set(root.volumeId, root);
    await gone(cluster, persistentVolumes, here);
    expect(await kube.get(persistentVolumes, there.metadata)).toBeDefined();
    await cluster.edit(persistentVolumes, there, { spec: { persistentVolumeReclaimPolicy: 'Retain' } });
  });
});

it('status and doctor do not count on sidecars that stopped long ago', async () => {
  const { name } = drivers.dead;
  for (const lease of await elect(drivers.dead))
    await cluster.edit(sidecarLeases, lease, { spec: { renewTime: '2020-01-01T00:00:00.000000Z' } });
  expect((await run('status')).stdout).toMatch(new RegExp(`${name} .*nobody renews a Lease`));
  expect((await run('doctor')).stdout).toMatch(new RegExp(`adoption ${name} +warning.*nobody renews a Lease`));
});

it('doctor finds sidecars at work on a driver whose settings leave them out', async () => {
  const finding = async () =>
    JSON.parse((await run('doctor', '-o', 'json')).stdout).checks.find(({ name }) => name.startsWith('sidecars of'));
  const leases = await elect(drivers.plain, 'leader', 60);
  expect(await finding()).toMatchObject({
    name: `sidecars of ${drivers.plain.name}`,
    result: 'fault',
    fix: expect.stringContaining('sidecars: { namespace: default }'),
  });
  await cluster.edit(sidecarLeases, leases[0], { spec: { renewTime: '2020-01-01T00:00:00.000000Z' } });
  await cluster.edit(sidecarLeases, leases[1], { spec: { holderIdentity: '' } });
  expect(await finding()).toBeUndefined();
  await Promise.all(leases.map((lease) => kube.delete(sidecarLeases, lease)));
});

it('uninstall releases first, even Leases without their annotation, and names those that the settings do not', async () => {
  const [holderIdentity] = await holders(drivers.halfDone);
  expect(holderIdentity).toMatch(/^stowage.dev\/dev-/);
  for (const lease of await liveLeases(drivers.halfDone))
    await cluster.edit(sidecarLeases, lease, { metadata: { annotations: { [ADOPTION]: null } } });
  await elect(drivers.plain, holderIdentity);
  await elect(drivers.bare, '', 1, leaseNames(drivers.bare).slice(0, 1));
  await adopt(drivers.bare);
  await elect({ name: 'theirs.test' }, 'stowage.dev/other-1');
  const command = `kubectl --kubeconfig=${cluster.kubeconfig} -n default delete lease ${leaseNames(drivers.plain).join(' ')}\n`;
  const { stdout: diagnosis } = await run('doctor');
  expect(diagnosis).toMatch(new RegExp(`adoption ${drivers.halfDone.name} +fault.*served by nobody`));
  expect(diagnosis).toContain(command);

  const { stdout } = await run('uninstall', '--trash', 'keep', '--yes');
  expect(stdout).toContain(command);
  expect(stdout).toContain(`Release ${drivers.halfDone.name} to its sidecars`);
  expect(await holders(drivers.halfDone)).toEqual(['', '']);
  expect(await liveLeases(drivers.bare)).toMatchObject([{ spec: { holderIdentity: '' } }, undefined]);
});

describe('the settings', () => {
  const read = (settings) => () => configOf({ drivers: settings }).clusters.get('dev').drivers;

  it('give native EBS its defaults under either name', () => {
    const { native, defaultFsType, sidecars } = read({ 'ebs.csi.aws.com': { native: true, sidecars: {} } })().get(
      'ebs.csi.aws.com',
    );
    expect({ native, defaultFsType, sidecars }).toEqual({
      native: true,
      defaultFsType: 'ext4',
      sidecars: { namespace: 'kube-system', failBackAfter: 300_000 },
    });
  });

  it.each([
    [{ 'a.test': { native: true } }, /native: is only for ebs.csi.aws.com/],
    [{ 'ebs.csi.aws.com': { native: true, endpoint: 'a:1' } }, /endpoint: is only for a CSI driver/],
    [
      { 'a.test': { endpoint: 'a:1', sidecars: { failBackAfter: '90s' } } },
      /failBackAfter: expected never, or a duration from 2m/,
    ],
    [{ 'a.test': { endpoint: 'a:1', sidecars: { failBackAfter: 300 } } }, /failBackAfter: expected never/],
  ])('refuse %j', (settings, cause) => expect(read(settings)).toThrow(cause));
});

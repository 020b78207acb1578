import { describe, expect, it } from 'vitest';
import { judgeVolumes } from '../../cli/commands/adoption/ebs-checks.ts';
import { checkEbsVersion } from '../../cli/commands/adoption/ebs-version.ts';
import { flagsOf, judgeEbsFlags, judgeFlags } from '../../cli/commands/adoption/flags.ts';
import { refuseWithoutLedger } from '../../cli/commands/adoption/release.ts';
import { candidateChecks } from '../../cli/commands/adoption/sidecar-checks.ts';
import { findLeader } from '../../cli/commands/adoption/sidecar-pods.ts';
import { Proof } from '../../functions/pv-save/proofs/proof.ts';
import { nextStep } from '../../functions/pv-save/provision/decide.ts';
import { allowedStep } from '../../functions/pv-save/provision/sidecar.ts';
import { ADOPTION, SIDECARS } from '../../lib/adoption/election.ts';
import { isLost, leadershipOf, servedByOf, whoServes } from '../../lib/adoption/leadership.ts';
import {
  released,
  releasing,
  renewing,
  taking,
  vacating,
  waitBeforeVacating,
  waitForLeader,
} from '../../lib/adoption/patches.ts';
import { SIDECAR_SILENCE, sidecarWorkOf } from '../../lib/adoption/sidecar-events.ts';
import { inspectorOf } from '../../lib/backends/ebs/inspector.ts';
import { pods } from '../../lib/kube/resources.ts';
import { Memo } from '../../lib/runtime/memo.ts';
import { configOf, ledgerInMemory } from '../support/in-process.ts';
import { lostBySidecar } from './extra-volumes.ts';

const [US, EBS, NOW, FOR_EVER] = ['stowage.dev/dev-1', 'ebs.csi.aws.com', Date.now(), 2 ** 31 - 1];
const settingsOf = (more = {}) =>
  configOf({ drivers: { [EBS]: { native: true, sidecars: {}, ...more } } })
    .clusters.get('dev')
    .drivers.get(EBS);
const settings = settingsOf();

function lease(holderIdentity, leaseDurationSeconds = 15, phase = undefined) {
  const time = new Date(NOW).toISOString();
  const annotations = phase ? { [ADOPTION]: JSON.stringify({ holder: US, phase }) } : {};
  return {
    metadata: { namespace: 'kube-system', name: 'lease', annotations },
    spec: { holderIdentity, leaseDurationSeconds, acquireTime: time, renewTime: time },
  };
}
const after = (start, ...changes) =>
  changes.reduce((live, change) => {
    const { metadata, spec } = change(live, US, NOW) ?? {};
    return { metadata: { ...live.metadata, ...metadata }, spec: { ...live.spec, ...spec } };
  }, start);
const leadership = (...leases) => leadershipOf(leases, US, settings, NOW);
const serving = lease(US, FOR_EVER, 'serving');

describe('an adoption that is given up before it serves', () => {
  const givenUp = after(lease('leader', 137), taking, releasing, released);

  it('keeps standbys out until the last leader must have stopped', () => {
    expect(waitBeforeVacating([givenUp], US, 20_000)).toBe(183_000);
    expect(givenUp.spec.leaseDurationSeconds).toBeGreaterThanOrEqual(183);
    expect(after(lease('leader', 137), taking, released).spec.leaseDurationSeconds).toBe(183);
    expect(waitBeforeVacating([after(serving, releasing, released)], US, 20_000)).toBe(21_000);
  });

  it('passes its wait on to the next', () => {
    expect(waitForLeader(after(givenUp, vacating), US)).toBe(183);
    expect(waitForLeader(after(serving, releasing, released, vacating), US)).toBe(0);
  });
});

describe('a function that finds the other Lease taken by a sidecar', () => {
  const [own, other] = [lease(US, 120, 'serving'), lease('leader', 15, 'serving')];
  const lettingGoAt = (now) =>
    after(own, () => renewing({ own, other, holder: US, failBackAfter: 120_000, ready: true, now }));

  it('holds its own for as long as a call may be under way', () => {
    expect(lettingGoAt(NOW + 119_999).spec).toMatchObject({ holderIdentity: US, leaseDurationSeconds: 65 });
  });

  it('vacates one that has run out, so that the standby does not wait all over again', () => {
    const vacated = lettingGoAt(NOW + 120_000);
    expect(vacated.spec.holderIdentity).toBe('');
    expect(leadership(other, vacated).state).toBe('failed-back');
  });
});

describe('who serves', () => {
  it('is nobody when a held Lease has lost its annotation, and a release gives it back', () => {
    const bare = lease(US, FOR_EVER);
    expect(whoServes(leadership(bare, serving))).toMatch(/^nobody/);
    expect(isLost(leadership(bare, bare))).toBe(true);
    expect(after(bare, releasing, released, vacating).spec).toMatchObject({
      holderIdentity: '',
      leaseDurationSeconds: 15,
    });
    expect(released(lease('leader'), US)).toBeUndefined();
  });

  it.each([
    ['deleted', undefined, 'letting-go'],
    ['made anew', lease('leader'), 'letting-go'],
    ['taken', lease('leader', 15, 'serving'), 'failing-back'],
  ])('is not the sidecars while Stowage holds one Lease and the other was %s', (_, other, state) => {
    expect(leadership(other, serving)).toMatchObject({ state, callsUntil: 0 });
    expect(whoServes(leadership(other, serving))).toMatch(/still holds/);
  });

  it.each(['leader', ''])('is not the sidecars once nobody has renewed a Lease of %j for a minute', (holder) => {
    const later = (ms) => leadershipOf([lease(holder), lease('leader', 3600)], US, settings, NOW + ms);
    expect(servedByOf(later(75_000))).toBe('sidecars');
    expect(servedByOf(later(75_001))).toBe('nobody');
    expect(whoServes(later(75_001))).toMatch(/nobody renews/);
  });

  it('has no time after a release, until the sidecars lead', () => {
    const stopped = after(serving, releasing, released);
    const vacated = after(stopped, vacating);
    expect(leadership(stopped, stopped).since).toBeUndefined();
    expect(leadership(vacated, lease('leader'))).toMatchObject({ state: 'standing-by', since: undefined });
    expect(leadership(lease('leader'), lease('leader')).since).toBe(NOW);
  });
});

describe('a driver without a csi-resizer', () => {
  const renewed = (own, now = NOW) =>
    after(own, () => renewing({ own, other: lease('resizer'), holder: US, failBackAfter: 120_000, ready: true, now }));
  const taken = after(lease(''), (own) => taking(own, US, NOW, { provisionerOnly: true }));
  const adopted = renewed(renewed(taken));

  it.each([undefined, lease('resizer')])('is served, released and lost by one Lease (%#)', (resizer) => {
    expect(leadership(taken, resizer).state).toBe('adopting');
    expect(leadership(adopted, resizer)).toMatchObject({ state: 'serving', provisionerOnly: true });
    expect(leadership(after(adopted, releasing), resizer).state).toBe('releasing');
    expect(leadership(after(adopted, releasing, released, vacating), resizer).state).toBe('standing-by');
    expect(leadership({ ...adopted, spec: lease('leader').spec }, resizer).state).toBe('failed-back');
  });

  it('is not what a driver becomes when its adopted resizer loses its Lease', () => {
    expect(leadership(serving, undefined)).toMatchObject({ state: 'letting-go', callsUntil: 0 });
    expect(leadership(lease('leader'), undefined).state).toBe('standing-by');
  });
});

describe("the EBS CSI driver's version", () => {
  const ID = ['--k8s-tag-cluster-id=prod'];
  const DIGEST = `@sha256:${'1'.repeat(64)}`;
  const replica = (tag, args = [], labels = {}) => ({
    metadata: { name: 'controller', labels },
    spec: { containers: [{ name: 'plugin', image: `mirror.test:5000/aws-ebs-csi-driver${tag}`, args }] },
  });

  it.each([
    ['ok', /^1.58 /, [replica(':v1.58.0-eksbuild.1', ID)]],
    ['ok', /^1.100 /, [replica(`:v1.100.2${DIGEST}`, ID)]],
    ['ok', /^1.52 /, [replica(':v1.52.0')]],
    ['fault', /1.57, which leaves out the tag \S+cluster-name\. /, [replica(':v1.64.0', ID), replica(':v1.57.1', ID)]],
    ['fault', /1.49, which leaves out the tags of iopsPerGB; gives gp3 at most 16,000 IOPS\. /, [replica(':v1.49.2')]],
    ['fault', /1.50 by its label/, [replica(DIGEST, [], { 'app.kubernetes.io/version': '1.50.0' })]],
    ['warning', /names no version/, [replica(DIGEST, ID)]],
    ['warning', /names no version/, [replica(':2026.1.5', ID)]],
    ['warning', /no pod in kube-system/, []],
  ])('is %s for %s', (result, detail, all) =>
    expect(checkEbsVersion(all, 'kube-system')).toMatchObject({ result, detail: expect.stringMatching(detail) }),
  );
});

describe("the cluster's volumes", () => {
  const some = (...names) => ({ count: names.length, names });
  const none = { untagged: some(), missing: some(), foreign: some(), foreignRetained: some() };
  const judged = (found) =>
    judgeVolumes({ count: 2, region: 'us-east-1', location: 'right', ...none, ...found }, EBS, 'prod');

  it.each([
    [['fault'], { location: 'unknown', missing: some('a', 'b') }],
    [['warning', 'ok'], { location: 'unknown', count: 0 }],
    [['warning', 'ok'], { missing: some('a') }],
    [['ok', 'fault'], { foreign: some('a') }],
    [['ok', 'warning'], { foreignRetained: some('a') }],
  ])('are judged %j (%#)', (results, found) => expect(judged(found).map(({ result }) => result)).toEqual(results));

  it('are read 200 at a time, and thousands without the tag take a few lines', async () => {
    const ids = Array.from({ length: 5000 }, (_, index) => `vol-${index}`);
    const requests = [];
    const ec2 = {
      region: async () => 'us-east-1',
      reserve: async () => async () => {},
      volumes: async ([{ Values }]) => requests.push(Values) && Values.map((VolumeId) => ({ VolumeId })),
    };
    const { untagged } = await inspectorOf(ec2, { clusterId: 'prod' }).findVolumes(
      ids,
      { zones: [], instances: [] },
      NOW,
    );
    expect(requests).toHaveLength(25);
    const [, { detail, fix, commands }] = judged({ untagged: some(...untagged) });
    expect((detail + fix).length).toBeLessThan(400);
    expect(commands.flatMap((command) => command.match(/vol-\d+/g))).toEqual(ids);
  });
});

describe('the checks', () => {
  const containers = SIDECARS.map(({ program }) => ({
    name: program,
    args: ['--leader-election', '--enable-capacity'],
  }));
  const pod = { metadata: { name: 'other-0' }, spec: { containers } };
  const kube = { list: async () => [], listAs: async (resource) => (resource === pods ? [pod] : []) };
  const checkOf = async (name, held) =>
    (await candidateChecks({ kube, driver: EBS, namespace: 'kube-system', leases: [held, held], holder: US })).find(
      (each) => each.name === name,
    );

  it("do not take another driver's pod for the Lease's holder", async () => {
    expect(await checkOf('sidecar flags', lease('ebs-0'))).toMatchObject({
      result: 'warning',
      detail: expect.stringMatching(/no pod in kube-system is seen/),
    });
  });

  it.each(['other-0', '', '1700000000000-8081-ebs-csi-aws-com'])(
    'name the pod under the holder "%s"',
    async (holder) => {
      expect(await checkOf('sidecar flags', lease(holder))).toMatchObject({
        result: 'fault',
        detail: expect.stringMatching(/--enable-capacity.*pod other-0/),
      });
    },
  );

  it('refuse a holder that cannot be waited for', async () => {
    expect(await checkOf('Leases', lease('my-pod', FOR_EVER, 'serving'))).toMatchObject({
      result: 'fault',
      detail: expect.stringMatching(/held by my-pod for 2147483647 s/),
      fix: expect.stringContaining('kubectl -n kube-system delete lease'),
    });
    expect(await checkOf('Leases', serving)).toMatchObject({ result: 'ok' });
  });

  const detailsOf = (kind, results) => results.filter(({ result }) => result === kind).map(({ detail }) => detail);

  it.each([
    ['team=x', { team: 'x' }, 0, 0],
    ['team=x', {}, 1, 0],
    ['', { team: 'x' }, 1, 0],
    ['$(TAGS)', { team: 'x' }, 0, 2],
  ])('compare --extra-tags=%s with %j', (theirs, extraTags, faults, warnings) => {
    const found = judgeEbsFlags(new Map([['extra-tags', theirs]]), '', settingsOf({ extraTags }));
    expect([detailsOf('fault', found).length, detailsOf('warning', found).length]).toEqual([faults, warnings]);
  });

  it('merge repeats of --extra-tags, and trim them', () => {
    const env = [
      { name: 'A', value: 'x' },
      { name: 'B', value: 'team=$(A)' },
    ];
    const flags = flagsOf({ env, args: ['--extra-tags=$(B), cost = 1', '--extra-tags', 'cost=a=b ,price=$$5'] });
    const judged = (extraTags) => judgeEbsFlags(flags, '', settingsOf({ extraTags }));
    expect(judged({ team: 'x', cost: 'a=b', price: '$5' })).toEqual([]);
    expect(detailsOf('fault', judged({ cost: 'a=b', price: '$5' }))).toEqual([expect.stringContaining('has team=x')]);
  });

  it('merge repeats of --feature-gates, and give a switch no value from the next word', () => {
    const args = ['--feature-gates=CrossNamespaceVolumeDataSource = true', '--feature-gates=Topology=true'];
    const flags = flagsOf({ args: [...args, '--default-fstype=ext4', '--extra-create-metadata', 'false'] });
    expect(detailsOf('fault', judgeFlags(SIDECARS[0], flags, settings))).toEqual([
      expect.stringContaining('CrossNamespace'),
    ]);
  });

  it("ask for a resizer's Lease only if one runs beside the provisioner", async () => {
    const leaseCheck = async (holder, ...all) => {
      const kube = { listAs: async (resource) => (resource === pods ? all : []) };
      const leases = [lease(holder), undefined];
      return (await candidateChecks({ kube, driver: 'efs.test', namespace: 'kube-system', leases, holder: US }))[0];
    };
    const efs = { metadata: { name: 'efs-0' }, spec: { containers: containers.slice(0, 1) } };
    expect(await leaseCheck('efs-0', pod, efs)).toMatchObject({ result: 'ok' });
    expect(await leaseCheck('other-0', pod, efs)).toMatchObject({
      result: 'fault',
      detail: 'There is no Lease kube-system/external-resizer-efs-test',
    });
  });

  describe('of the EBS add-on, beside the EFS add-on', () => {
    const FLAGS = ['--leader-election', '--extra-create-metadata', '--default-fstype=ext4'];
    const replica = (name, { tag = 'v1.64.0', plugin = [], provisioner = FLAGS, phase = 'Running' } = {}) => {
      const service = name.slice(0, 3);
      const resizer = ['--leader-election', '--extra-modify-metadata', '--handle-volume-inuse-error=false'];
      const containers = [
        { name: `${service}-plugin`, image: `ecr.test/eks/aws-${service}-csi-driver:${tag}`, args: plugin },
        { name: 'csi-provisioner', args: provisioner },
        ...(service === 'ebs' ? [{ name: 'csi-resizer', args: resizer }] : []),
      ];
      return { metadata: { name, ownerReferences: [{ name: service }] }, spec: { containers }, status: { phase } };
    };
    async function findings(driver, ...all) {
      const listAs = async (resource, _, project) =>
        resource === pods ? all.flatMap((each) => project(each) ?? []) : [];
      const leases = [lease(`1700000000000-8081-${driver}`), driver === EBS ? lease('ebs-0') : undefined];
      const native = driver === EBS && { clusterId: '', checkParameters() {} };
      const candidate = { kube: { listAs }, driver, namespace: 'kube-system', leases, holder: US, settings, ...native };
      const checks = await candidateChecks(candidate);
      return checks.filter(({ result }) => result !== 'ok').map(({ result, detail }) => `${result}: ${detail}`);
    }

    it("tell the two apart, though neither pod gives its driver's name", async () => {
      const [ebs, efs] = [replica('ebs-0'), replica('efs-0', { provisioner: FLAGS.slice(0, 2) })];
      expect(await findings(EBS, efs, ebs)).toEqual([]);
      expect(await findings('efs.csi.aws.com', ebs, efs)).toEqual([expect.stringMatching(/^fault.*fstype.*pod efs-0/)]);
    });

    it("compare every replica's tags", async () => {
      const rolledOut = replica('ebs-1', { plugin: ['--extra-tags=team=x'] });
      expect(await findings(EBS, replica('ebs-0'), rolledOut)).toEqual([
        expect.stringMatching(/^fault.*team=x.*pod ebs-1/),
      ]);
    });

    it.each(['Failed', 'Succeeded'])('leave out a pod that has %s', async (phase) => {
      const old = replica('ebs-old', { tag: 'v1.40.0', plugin: ['--extra-tags=team=x'], provisioner: [], phase });
      expect(await findings(EBS, old, replica('ebs-0'))).toEqual([]);
    });
  });

  it('refuse a difference in extraCreateMetadata', () => {
    expect(detailsOf('fault', judgeFlags(SIDECARS[0], new Map([['default-fstype', 'ext4']]), settings))).toEqual([
      expect.stringContaining('extraCreateMetadata'),
    ]);
  });
});

it('a question and its answer expire, since an interrupted adopt does not remove them', async () => {
  const table = ledgerInMemory();
  const proof = new Proof({ cluster: 'dev', table, clock: { now: () => 0 } }, 'a');
  const question = { about: 'volumes' };
  const stored = () => table.get({ pk: 'dev#cluster', sk: 'proof#a' });
  await proof.ask(question);
  expect(await stored()).toMatchObject({ ttl: 3600 });
  await proof.answer(question, {});
  expect(await stored()).toMatchObject({ ttl: 3600, answer: {} });
});

it('release says how to do without a ledger that is down', async () => {
  const table = { get: () => Promise.reject(new Error('ECONNREFUSED')) };
  const target = { cluster: 'dev', table, memo: new Memo(), deployment: { table: 'ledger' } };
  await expect(refuseWithoutLedger(target, { name: 'a.b', sidecars: settings.sidecars })).rejects.toThrow(
    /cannot read the ledger.*ECONNREFUSED.*kubectl -n kube-system delete lease a-b external-resizer-a-b$/,
  );
});

it("the hand-over test excuses only the volume of a sidecar's last create, whose claim Stowage never recorded", () => {
  const at = (seconds) => new Date(seconds * 1000).toISOString();
  const call = { method: 'CreateVolume', caller: 'sidecar', at: at(20) };
  const timeline = (deleted, command = 'adopt a.b --yes') => [
    { what: command, at: at(0) },
    { what: 'claim deleted', at: at(deleted), uid: 'u' },
    { what: `ended ${command}`, at: at(38) },
  ];
  const lost = { calls: [call], events: [], entries: [], timeline: timeline(22.7) };
  expect(lostBySidecar(lost, [20_000, 20_700, 160_000])).toBe(true);
  expect(lostBySidecar(lost, [20_000, 25_000])).toBe(false);
  for (const other of [
    { calls: [call, { ...call, caller: 'stowage' }] },
    { events: [{ by: 'stowage', reason: 'Provisioning' }] },
    { entries: [{ state: { kept: true } }] },
    { timeline: timeline(30) },
    { timeline: timeline(22.7, 'release a.b --yes') },
  ])
    expect(lostBySidecar({ ...lost, ...other }, [20_000])).toBe(false);
});

describe("a sidecar's work on a claim, by its Events", () => {
  const event = (reason, second, message = '', component = 'a.b_host_id') => ({
    metadata: {},
    reason,
    message,
    source: { component },
    lastTimestamp: new Date(second * 1000).toISOString(),
  });
  const failed = (second, code) => event('ProvisioningFailed', second, `failed: rpc error: code = ${code} desc = x`);

  it.each([
    ['unknown', []],
    ['not-begun', [event('ExternalProvisioning', 1, '', 'binder'), event('Provisioning', 1, '', 'stowage')]],
    ['under-way', [event('Provisioning', 1)]],
    ['under-way', [event('Provisioning', 1), failed(2, 'DeadlineExceeded')]],
    ['under-way', [failed(1, 'Internal'), event('Provisioning', 2)]],
    ['under-way', [failed(1, 'Aborted'), failed(2, 'Internal')]],
    ['under-way', [event('ProvisioningFailed', 1, 'error getting secret')]],
    ['refused', [event('Provisioning', 1), failed(1, 'ResourceExhausted')]],
    ['saved', [failed(1, 'Aborted'), event('ProvisioningSucceeded', 2)]],
    ['dropped', [event('Provisioning', 1)], SIDECAR_SILENCE + 1000],
  ])('is %s (%#)', (work, events, now = 3000) => expect(sidecarWorkOf(events, now)).toBe(work));
});

describe('beside the sidecars', () => {
  const gate = {
    state: 'failed-back',
    isLeader: false,
    mayCall: false,
    willLead: false,
    sidecarsLead: true,
    retryAt: 0,
  };
  const stepFor = (state, facts) => {
    const observed = { now: 100, state, ...facts };
    return allowedStep(nextStep(observed), observed, gate).do;
  };
  const creating = { phase: 'creating', request: {} };
  const discarding = { phase: 'discarding', lastCreateMayApplyUntil: 0, mayHaveHadPv: false };
  const released = { spec: { persistentVolumeReclaimPolicy: 'Delete' }, status: { phase: 'Released' } };

  it.each([
    ['replay', creating, { sidecarWork: 'not-begun' }],
    ['stand-by', creating, { sidecarWork: 'under-way' }],
    ['stand-by', { ...creating, superseded: true }, {}],
    ['stand-by', { ...creating, leftToSidecarUntil: 101 }, { sidecarWork: 'unknown' }],
    ['replay', { ...creating, leftToSidecarUntil: 99 }, { sidecarWork: 'dropped' }],
    ['finish', { ...creating, leftToSidecarUntil: 99 }, { sidecarWork: 'not-begun' }],
    ['delete-volume', discarding, { sidecarWork: 'unknown' }],
    ['stand-by', discarding, {}],
    ['stand-by', { phase: 'saving', recreated: true, tries: 0 }, { hasPv: true, pvWithSameName: released }],
    ['confirm-saved', { phase: 'saving', recreated: true, tries: 1 }, { hasPv: true, pvWithSameName: released }],
  ])('the step is %s (%#)', (step, state, facts) => expect(stepFor(state, facts)).toBe(step));
});

describe("the last leader's container", () => {
  const replica = (name, startedAt = '2020-01-01T00:00:00Z') => ({
    metadata: { name, uid: name, ownerReferences: [{ name: 'controller' }] },
    spec: { containers: [{ name: 'csi-provisioner' }] },
    status: { containerStatuses: [{ name: 'csi-provisioner', restartCount: 0, state: { running: { startedAt } } }] },
  });
  const among = (holderIdentity, ...all) => {
    const lease = { metadata: { name: 'a-b' }, spec: { holderIdentity, renewTime: '2021-01-01T00:00:00.000000Z' } };
    return findLeader(all, 'a.b', lease).map(({ pod }) => pod);
  };

  it('is in the pod that the Lease names, or else in any replica', () => {
    expect(among('two', replica('one'), replica('two'))).toEqual(['two']);
    expect(among('1700000000000-1-a-b', replica('one'), replica('two'))).toEqual(['one', 'two']);
  });

  it('is not waited for if it may have exited already', () => {
    expect(among('gone', replica('a.b-one'))).toEqual([]);
    expect(among('1700000000000-1-a-b', replica('one'), replica('two', '2022-01-01T00:00:00Z'))).toEqual([]);
  });
});

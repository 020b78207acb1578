import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { symlinkSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { SendMessageCommand } from '@aws-sdk/client-sqs';
import { afterAll, describe, expect, it } from 'vitest';
import { parse, stringify } from 'yaml';
import { kubernetesPrograms } from '../../dev/cluster/programs.ts';
import { controllerNamed, WEBHOOKS } from '../../functions/index.ts';
import { resourceQuotas, sharedQuotas } from '../../functions/quota/quota.ts';
import { parseList } from '../../functions/quota/resource-list.ts';
import { CounterWriter, readCounter } from '../../functions/quota/store/counter.ts';
import { ledgerKeysOf } from '../../functions/quota/store/ledger-keys.ts';
import { storageClients } from '../../functions/storage-client/resource.ts';
import { encodeMessage } from '../../lib/hosts/lambda/message.ts';
import { deadLetterUrl } from '../../lib/hosts/lambda/queues.ts';
import {
  claims,
  configMaps,
  events,
  mutatingWebhooks,
  namespaces,
  persistentVolumes,
  pods,
} from '../../lib/kube/resources.ts';
import { bind, boundUid } from '../../lib/ledger/binding.ts';
import { Entries } from '../../lib/ledger/entries.ts';
import { ownVersion } from '../../lib/package-file.ts';
import { keyOf } from '../../lib/runtime/request.ts';
import { storeQuota } from '../quota/support.ts';
import { grpcError } from '../support/driver.ts';
import { startHarness } from '../support/harness.ts';
import { startProxy } from '../support/proxy.ts';
import { scratchDirectory, unique } from '../support/scratch.ts';
import {
  bound,
  claimManifest,
  createAttributesClass,
  createClaim,
  createClass,
  createPod,
  eventSeen,
  gone,
} from '../support/storage.ts';
import { eventually } from '../support/wait.ts';
import { runStowage } from './run.ts';

const home = scratchDirectory();

// Nothing is retried by itself, so every second try here is a command's doing.
const { cluster, stowage, drivers } = await startHarness({
  drivers: { driver: { settings: { backoff: { start: '1h', max: '1h' } } } },
  config: { sweep: { listInterval: '24h' } },
});
const { driver } = drivers;
symlinkSync(stowage.stateDir, join(home.path, '.stowage'));

afterAll(home.remove);

/** With no kubeconfig: the commands find the running stack. */
const run = (...args) => runStowage(home.path, args);

async function json(...args) {
  const { code, stdout, stderr } = await run(...args, '-o', 'json');
  expect(stdout, stderr).not.toBe('');
  return { code, ...JSON.parse(stdout) };
}

const entryOf = (claim, controller = 'pv-save') =>
  new Entries(stowage.table, 'dev').get(controllerNamed(controller), claim.metadata.uid);
const asleep = (claim, concern?) =>
  eventually(async () => expect((await entryOf(claim, concern))?.notBefore).toBeGreaterThan(Date.now() + 20_000));
const pvc = ({ metadata }) => [`pvc/${metadata.name}`, '-n', metadata.namespace];
const faults = ({ checks }) => checks.filter(({ result }) => result === 'fault');

/** A claim in a namespace of its own whose CreateVolume ended in doubt. `heal` makes the driver answer. */
async function uncertainClaim(labels = {}) {
  const storageClass = await createClass(cluster, driver, { parameters: { stuck: await cluster.namespace() } });
  const namespace = storageClass.parameters.stuck;
  const heal = driver.script(
    'CreateVolume',
    ({ parameters }) => parameters.stuck === namespace,
    () => Promise.reject(grpcError('Unavailable', 'the array is \u001b[31mdown')),
  );
  const claim = await createClaim(cluster, storageClass, { metadata: { namespace, labels } });
  await asleep(claim);
  return { claim, heal };
}

/** Runs `look` while the commands, but not the functions, see changed settings. */
async function withSettings(change, look) {
  const published = await cluster.kube.get(configMaps, { namespace: 'stowage-system', name: 'stowage' });
  await cluster.edit(configMaps, published, { data: { 'stowage.yaml': change(published.data['stowage.yaml']) } });
  try {
    return await look();
  } finally {
    await cluster.edit(configMaps, published, { data: published.data });
  }
}

describe('a healthy stack', () => {
  it('passes doctor, which finds it with no set-up', async () => {
    await eventually(async () => expect(await stowage.table.get({ pk: 'dev#cluster', sk: 'sweep' })).toBeDefined());
    const { code, stdout, stderr } = await run('doctor');
    expect(stdout).toMatch(new RegExp(`driver ${driver.name} +ok`));
    expect(stdout).toMatch(/webhook protection +ok +It answers/);
    expect(stdout).toMatch(/webhook quota +ok +It answers/);
    expect({ code, stderr }).toEqual({ code: 0, stderr: 'Using the stowage dev that runs in this folder.\n' });
  });

  it.each([
    [{ modify: 'off' }, 'stowage', /Stowage, with modify off/],
    [{ modify: 'off', 'pv-save': 'off' }, 'sidecars', /its sidecars, if any run: pv-save and modify are off/],
  ])('does not claim in status to do the work of %j', async (concerns, servedBy, shown) => {
    const [report, { stdout }] = await withSettings(
      (text) => stringify({ ...parse(text), concerns }),
      () => Promise.all([json('status'), run('status')]),
    );
    expect(report.drivers).toMatchObject([{ servedBy }]);
    expect(stdout).toMatch(shown);
  });

  it('passes doctor on a newer Kubernetes than the tests run', async () => {
    const newer = await startProxy(cluster, { gitVersion: 'v1.99.1-eks-4096722' });
    const { checks } = await json('doctor', '--kubeconfig', newer.kubeconfig).finally(newer.stop);
    expect(checks).toContainEqual({ name: 'Kubernetes', result: 'ok', detail: expect.stringMatching(/^v1\.99\.1/) });
  });
});

describe('the commands', () => {
  it.concurrent('show an uncertain create, and resync retries it at once', async () => {
    const { claim, heal } = await uncertainClaim();
    const status = await json('status', '-n', claim.metadata.namespace, '--kubeconfig', cluster.kubeconfig);
    expect(status).toMatchObject({
      code: 0,
      totals: { uncertainCreates: 1 },
      entries: [{ object: keyOf(claims, claim) }],
    });
    const { stdout } = await run('explain', ...pvc(claim));
    expect(stdout).toMatch(/: Pending\n.*Last error: .*the array is .*Next try: in \d+m.*ProvisioningFailed/s);
    expect(stdout).not.toContain('\u001b');

    heal();
    expect(await json('resync', ...pvc(claim))).toMatchObject({ code: 0, messages: 1 });
    await bound(cluster, claim);
  });

  it.concurrent('show an unsaved PV of a deleted claim, and settle it only when told to', async () => {
    const storageClass = await createClass(cluster, driver);
    await cluster.refuseVolumes(storageClass.metadata.name);
    const claim = await createClaim(cluster, storageClass, { metadata: { namespace: await cluster.namespace() } });
    await asleep(claim);
    await cluster.forceDelete(claims, claim);
    const { handle } = (await entryOf(claim)).state;
    const entries = [{ state: 'unsaved-pv', volume: { handle } }];
    expect(await json('explain', ...pvc(claim))).toMatchObject({ code: 0, state: 'NotFound', entries });

    expect((await run('settle', ...pvc(claim))).stdout).toMatch(new RegExp(`${handle}.*Nothing was changed`, 's'));
    expect(await entryOf(claim)).toBeDefined();
    const mark = async () => (await stowage.table.get({ pk: 'dev#cluster', sk: 'mark' }))?.count ?? 0;
    const markBefore = await mark();
    expect(await json('settle', ...pvc(claim), '--yes')).toMatchObject({ code: 0, settled: true });
    expect(await mark()).toBeGreaterThan(markBefore);
    expect(await entryOf(claim)).toBeUndefined();
    expect(driver.volumes.get(handle)).toBeDefined();
    await eventSeen(cluster, claim, 'SettledByOperator', new RegExp(handle));
  });

  it.concurrent('list the Events of one second in the order of their writing', async () => {
    const namespace = await cluster.namespace();
    const claim = await cluster.kube.create(claims, claimManifest('', { metadata: { namespace } }));
    const { uid } = claim.metadata;
    for (const reason of ['c', 'a', 'b']) {
      const event = { reason, involvedObject: { namespace, uid }, lastTimestamp: '2026-01-01T00:00:00Z' };
      await cluster.kube.create(events, { metadata: { namespace, name: reason }, ...event });
    }
    const explained = await json('explain', ...pvc(claim));
    expect(explained.events.slice(0, 3).map(({ reason }) => reason)).toEqual(['c', 'a', 'b']);
  });

  it.concurrent('show an uncertain expansion, and resync retries it at once', async () => {
    const metadata = { namespace: await cluster.namespace() };
    const { claim, pv } = await bound(
      cluster,
      await createClaim(cluster, await createClass(cluster, driver), { metadata }),
    );
    const heal = driver.script(
      'ControllerExpandVolume',
      ({ volumeId }) => volumeId === pv.spec.csi.volumeHandle,
      () => Promise.reject(grpcError('DeadlineExceeded')),
    );
    await cluster.edit(claims, claim, { spec: { resources: { requests: { storage: '2Gi' } } } });
    await asleep(claim, 'modify');
    const { findings, entries } = await json('explain', ...pvc(claim));
    expect(findings).toContainEqual(expect.stringContaining('It has 1Gi, and wants 2Gi'));
    expect(entries).toMatchObject([{ state: 'uncertain-change', detail: expect.stringContaining('2Gi') }]);

    heal();
    await run('resync', ...pvc(claim));
    await eventually(async () => expect((await cluster.live(claims, claim)).status.capacity.storage).toBe('2Gi'));
  });

  it.concurrent('explain a claim that has no class and waits for a pod to let go', async () => {
    const claim = await cluster.kube.create(claims, claimManifest('missing'));
    const pod = await createPod(cluster, claim);
    await cluster.kube.delete(claims, claim);
    const { state, findings } = await json('explain', 'pvc', claim.metadata.name);
    expect(state).toBe('Terminating');
    expect(findings).toContain(`Deletion waits for Pod default/${pod.metadata.name}`);
    expect(findings).toContain('Its StorageClass missing does not exist');
    await cluster.forceDelete(pods, pod);
    await gone(cluster, claims, claim);
  });

  // An admission has six seconds, so these two do not share the processor with the other tests' commands.
  it('explain a pooled quota and the claims under it, and retire a member', async () => {
    const [pool, iops] = [unique('pool'), 'parameters.stowage.dev/iops'];
    const namespace = await cluster.namespace({ pool });
    const spec = { namespaceSelector: { matchLabels: { pool } }, hard: { [iops]: '5k' }, pool };
    const quota = await storeQuota(cluster.kube, sharedQuotas, { metadata: { name: pool }, spec });
    const shows = (used) =>
      eventually(async () => expect((await cluster.live(sharedQuotas, quota)).status?.used).toEqual({ [iops]: used }));
    await shows('0');
    const storageClass = await createClass(cluster, driver, { parameters: { iops: '3000' } });
    const { claim } = await bound(cluster, await createClaim(cluster, storageClass, { metadata: { namespace } }));
    await shows('3k');

    const [own, charged, refused] = await Promise.all([
      json('explain', `sharedquota/${pool}`),
      json('explain', ...pvc(claim)),
      run('explain', 'pvc/refused', '-n', namespace),
    ]);
    expect(own.quotas).toMatchObject([
      { free: { [iops]: '2k' }, members: [{ cluster: 'dev', used: { [iops]: '3k' } }] },
    ]);
    expect(charged.findings).toContain(`SharedQuota/${pool} charges it ${iops}=3k`);
    expect(refused).toMatchObject({ code: 1, stdout: expect.stringMatching(/iops +5k +3k +0 +2k/) });

    // A create that is admitted and then fails leaves its reservation.
    await expect(
      createClaim(cluster, storageClass, { metadata: { namespace, name: claim.metadata.name } }),
    ).rejects.toThrow(/exists/);
    expect((await run('status', '-n', namespace)).stdout).toMatch(
      new RegExp(`Reservations:\n.*${claim.metadata.name}`, 's'),
    );

    const account = ledgerKeysOf('gone', { uid: 'uid', pool });
    const writer = new CounterWriter(stowage.table, account);
    await writer.open(Date.now(), 'epoch');
    const member = (await readCounter(stowage.table, account.counter)).members.get(account.member);
    const [hard, used] = [parseList(spec.hard), parseList({ [iops]: '2k' })];
    const count = { name: pool, hard, observed: used, counted: used, countedAt: 1, changedAt: 1, classes: [] };
    await writer.commit(member, member, { epoch: 'next', fingerprint: '', count });
    const small = await createClass(cluster, driver, { parameters: { iops: '2000' } });
    await expect(createClaim(cluster, small, { metadata: { namespace } })).rejects.toThrow(/exceeded quota/);
    expect(await json('retire', 'gone', '--pool', pool)).toMatchObject({ code: 0, share: { [iops]: '2k' } });
    await bound(cluster, await createClaim(cluster, small, { metadata: { namespace } }));
  });

  it('explain a ResourceQuota', async () => {
    const namespace = await cluster.namespace();
    const metadata = { name: 'disks', namespace };
    const quota = await storeQuota(cluster.kube, resourceQuotas, {
      metadata,
      spec: { hard: { 'requests.storage': '5Gi' } },
    });
    const shows = (used) =>
      eventually(async () =>
        expect((await cluster.live(resourceQuotas, quota)).status?.used).toEqual({ 'requests.storage': used }),
      );
    await shows('0');
    await bound(cluster, await createClaim(cluster, await createClass(cluster, driver), { metadata: { namespace } }));
    await shows('1Gi');
    expect(await run('explain', 'quota/disks', '-n', namespace)).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/Stowage enforces it.*requests\.storage +5Gi +1Gi +0 +4Gi/s),
    });
  });

  it.concurrent('list leaked volumes at a loopback EC2 with dummy credentials', async () => {
    const signatures = [];
    const tags =
      '<tagSet><item><key>CSIVolumeName</key><value>pvc-lost</value></item><item><key>KubernetesCluster</key><value>dev</value></item></tagSet>';
    const volume = `<volumeId>vol-1</volumeId><size>8</size><createTime>2020-01-01T00:00:00Z</createTime>${tags}`;
    const ec2 = createServer((request, reply) => {
      signatures.push(request.headers.authorization);
      reply.end(`<DescribeVolumesResponse><volumeSet><item>${volume}</item></volumeSet></DescribeVolumesResponse>`);
    });
    await once(ec2.listen(0, '127.0.0.1'), 'listening');
    const own = { AWS_ACCESS_KEY_ID: 'operator', AWS_SECRET_ACCESS_KEY: 'operator' };
    const result = await runStowage(
      home.path,
      ['audit', '--check', 'leaked-volume', '--region', 'us-east-1', '--cluster-id', 'dev'],
      {
        ...own,
        AWS_ENDPOINT_URL_EC2: `http://127.0.0.1:${ec2.address().port}`,
      },
    );
    ec2.close();
    expect(result).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/ \d+d +EBSVolume vol-1\n +8 GiB .*pvc-lost/),
    });
    expect(signatures[0]).toContain('Credential=local/');
  });

  it.concurrent.each([
    [['explain', 'pv/none'], /PersistentVolume\/none: not found/],
    [['resync', 'pv/none'], /PersistentVolume\/none not found/],
    [['settle', 'pv/none', '--yes'], /no such entry/],
    [['status', '--context', 'none', '--kubeconfig', '.stowage/none'], /kubeconfig .stowage\/none/],
    [['retire', 'gone', '--pool', 'none'], /no share of pool "none"/],
  ])('fail for %j', async (args, message) => {
    const { code, stdout, stderr } = await run(...args);
    expect(stdout + stderr).toMatch(message);
    expect(code).toBe(1);
  });

  it.concurrent("redrive this cluster's dead letters, and leave the rest until told", async () => {
    const QueueUrl = deadLetterUrl(stowage.session.env.STOWAGE_QUEUE_PREFIX, 'protection');
    const key = { kind: 'PersistentVolume', namespace: '', name: 'dead-letter', uid: 'uid' };
    for (const MessageBody of [
      encodeMessage({ ...key, cluster: 'dev' }),
      encodeMessage({ ...key, cluster: 'b' }),
      '{',
    ]) {
      await stowage.sqs.send(new SendMessageCommand({ QueueUrl, MessageBody }));
    }
    expect(await json('redrive', 'protection', '--dry-run')).toMatchObject({ code: 0, moved: 1, left: 2 });
    expect(await json('redrive')).toMatchObject({ code: 1, moved: 1, left: 2 });
    await eventually(() => expect(stowage.output()).toContain('PersistentVolume/dead-letter'));
    expect(await json('redrive', 'protection', '--discard-rest')).toMatchObject({ code: 0, moved: 0, discarded: 2 });
  });
});

describe("kubectl's habits", () => {
  it.concurrent('include flags before the command, -o yaml and version', async () => {
    const { stdout } = await run('-n=default', 'status', '-o', 'yaml');
    expect(parse(stdout)).toMatchObject({ cluster: 'dev', halted: false });
    expect(await json('version')).toMatchObject({ code: 0, installed: { version: ownVersion() } });
  });

  it.concurrent('resync by labels, in one namespace unless -A is given', async () => {
    const labels = { app: unique('app') };
    const [here, there, unlabelled] = await Promise.all([labels, labels, {}].map((each) => uncertainClaim(each)));
    for (const { heal } of [here, there, unlabelled]) heal();
    const selector = ['-l', `app=${labels.app}`];
    expect(await json('resync', 'pvc', ...selector)).toMatchObject({ code: 0, messages: 0 });
    expect(await json('resync', 'pvc', ...selector, '-n', here.claim.metadata.namespace)).toMatchObject({
      messages: 1,
    });
    await bound(cluster, here.claim);
    await asleep(there.claim);
    await run('resync', 'pvc', ...selector, '-A');
    await bound(cluster, there.claim);
    await asleep(unlabelled.claim);
    await run('resync', 'pvc', '--all', '-n', unlabelled.claim.metadata.namespace);
    await bound(cluster, unlabelled.claim);
  });

  it.concurrent.each([
    [['status', '-n', 'shpo'], /namespace "shpo" not found/],
    [['explain', 'pvc/data', '-n', 'shpo'], /no namespace shpo|namespace "shpo" not found/],
    [['audit', '--no-aws', '-n', 'shpo'], /namespace "?shpo/],
    [['fix', '--check', 'unused-claim', '--no-aws', '-n', 'shpo'], /namespace "?shpo/],
    [['trash', 'list', '-n', 'shpo'], /namespace "shpo" not found/],
    [['resync', 'pvc', '--all', '-n', 'shpo'], /namespace "shpo" not found/],
    [['resync', '-n', 'default'], /about the whole cluster/],
    [['settle', 'pv/a', '-n', 'default', '--yes'], /-n cannot limit this/],
    [['settle', 'pvc/mon/a', '-n', 'default', '--yes'], /says namespace mon, and -n says default/],
  ])('refuse %j', async (args, why) => {
    const { code, stdout, stderr } = await run(...args);
    expect([code, stdout + stderr]).toEqual([1, expect.stringMatching(why)]);
  });

  it.concurrent('accept a deleted namespace of which the ledger has an entry', async () => {
    const { claim } = await uncertainClaim();
    const metadata = { name: claim.metadata.namespace };
    await cluster.forceDelete(claims, claim);
    await cluster.kube.delete(namespaces, await cluster.kube.get(namespaces, metadata));
    await gone(cluster, namespaces, { metadata });
    expect(await json('status', '-n', metadata.name)).toMatchObject({ code: 0, totals: { uncertainCreates: 1 } });
    expect(await json('settle', ...pvc(claim), '--yes')).toMatchObject({ code: 0, settled: true });
  });

  it.concurrent.each([
    ['adopt none', true],
    ['release none', true],
    ['rebind', true],
    ['fix --check unused-claim --no-aws', true],
    ['uninstall --dry-run', true],
    ['redrive trash --dry-run', true],
    ['resync pv/none', true],
    ['settle pv/none', true],
    ['retire none --pool none', true],
    ['trash keep none', true],
    ['vanished forget none', true],
    ['vanished list', false],
  ])('name the context first for %s: %s', async (line, isNamed) => {
    const context = (await cluster.kubectl('config', 'current-context')).trim();
    const { stderr } = await run(...line.split(' '), '--kubeconfig', cluster.kubeconfig);
    expect(stderr.startsWith(`Context "${context}" (https://127.0.0.1:`), stderr).toBe(isNamed);
  });
});

describe('native EBS', () => {
  const withDriver = (name, section) => (text) => {
    const settings = parse(text);
    settings.drivers[name] = section;
    return stringify(settings);
  };

  it('has its PV explained', async () => {
    const pv = await cluster.kube.create(persistentVolumes, {
      metadata: {
        name: unique('ebs'),
        annotations: { 'pv.kubernetes.io/provisioned-by': 'ebs.csi.aws.com' },
      },
      spec: {
        storageClassName: 'ebs',
        capacity: { storage: '1Gi' },
        accessModes: ['ReadWriteOnce'],
        persistentVolumeReclaimPolicy: 'Delete',
        csi: { driver: 'ebs.csi.aws.com', volumeHandle: 'vol-1' },
      },
    });
    const explained = await withSettings(withDriver('ebs.csi.aws.com', { native: true }), () =>
      json('explain', `pv/${pv.metadata.name}`),
    );
    await cluster.forceDelete(persistentVolumes, pv);

    expect(explained.findings).toEqual([expect.stringMatching(/EBS volume vol-1.*ebs\.csi\.aws\.com attaches/)]);
  });

  it('has doctor and uninstall say what to do about the retired name', async () => {
    const retired = { name: 'ebs.stowage.dev' };
    const [storageClass, attributes] = await Promise.all([
      createClass(cluster, retired),
      createAttributesClass(cluster, retired, { iops: '4000' }),
    ]);
    const [{ checks }, leaving] = await withSettings(withDriver(retired.name, {}), () =>
      Promise.all([json('doctor'), json('uninstall', '--keep-finalizers')]),
    );
    await cluster.kubectl('delete', `sc/${storageClass.metadata.name}`, `vac/${attributes.metadata.name}`);

    expect(checks.filter(({ name }) => name === retired.name)).toMatchObject([
      { result: 'fault', fix: expect.stringContaining('native: true') },
      { result: 'fault', detail: expect.stringContaining(storageClass.metadata.name) },
      { result: 'warning', detail: expect.stringContaining(attributes.metadata.name) },
    ]);
    expect(leaving.next.filter((step) => step.includes('ebs.stowage.dev'))).toEqual([
      expect.stringContaining('provisioned-by=ebs.csi.aws.com'),
    ]);
  });
});

describe('a broken stack', () => {
  it('has doctor name each fault and its cure', async () => {
    const hook = await cluster.kube.get(mutatingWebhooks, { name: 'stowage-protection' });
    const [{ clientConfig, ...rest }] = hook.webhooks;
    await cluster.edit(mutatingWebhooks, hook, {
      webhooks: [{ ...rest, clientConfig: { ...clientConfig, url: `${clientConfig.url}-none` } }],
    });
    const heal = driver.script(
      'GetPluginInfo',
      () => true,
      () => Promise.reject(grpcError('Internal', 'broken')),
    );
    await stowage.queues.deadLetter('modify', '{', 'not JSON');
    await eventually(async () => {
      const report = await json('doctor');
      expect(faults(report).map(({ name }) => name)).toEqual([
        'queue modify',
        'webhook protection',
        `driver ${driver.name}`,
      ]);
      expect(faults(report)[0].fix).toContain('stowage redrive modify');
      expect(report.code).toBe(1);
    });
    heal();
    await cluster.edit(mutatingWebhooks, hook, { webhooks: hook.webhooks });
  });

  it('has doctor name a missing CRD, with a command that installs it from any folder', async () => {
    const env = {
      PATH: `${await kubernetesPrograms()}:/usr/bin:/bin`,
      HOME: home.path,
      KUBECONFIG: cluster.kubeconfig,
    };
    const paste = (command: string) => promisify(execFile)('sh', ['-ec', command], { env, cwd: home.path });
    const diagnosis = async () => (await json('doctor')).checks.find(({ name }) => name === 'CRDs');
    await paste('kubectl delete crd appliedsharedquotas.stowage.dev');
    const missing = await diagnosis();
    expect(missing).toMatchObject({ result: 'fault', detail: 'AppliedSharedQuota is not installed' });
    await paste(missing.fix);
    await eventually(async () => expect(await diagnosis()).toMatchObject({ result: 'ok' }));
  });
});

describe('a halted cluster', () => {
  /** Makes the cluster look rebuilt to the ledger. Returns its real UID. */
  async function halt() {
    const uid = await boundUid(stowage.table, 'dev');
    await bind(stowage.table, 'dev', 'the-old-uid', uid);
    return uid;
  }

  it("can be looked at, and is rebound only with a decision on the old cluster's entries", async () => {
    const { claim, heal } = await uncertainClaim();
    const uid = await halt();
    const [status, doctor, resync, dryRun, undecided] = await Promise.all([
      json('status'),
      json('doctor'),
      run('resync'),
      run('rebind'),
      run('rebind', '--yes'),
    ]);
    expect(status).toMatchObject({ code: 0, halted: true, totals: { uncertainCreates: 1 } });
    expect(faults(doctor)[0]).toMatchObject({ name: 'binding', fix: expect.stringContaining('stowage rebind') });
    expect(resync).toMatchObject({ code: 1, stderr: expect.stringContaining('halted') });
    expect(dryRun).toMatchObject({ code: 0, stdout: expect.stringContaining(`pvc-${claim.metadata.uid}`) });
    expect(undecided).toMatchObject({ code: 1, stdout: expect.stringContaining('Choose with --entries') });
    expect(await boundUid(stowage.table, 'dev')).toBe('the-old-uid');

    heal();
    expect(await json('rebind', '--yes', '--entries', 'finish')).toMatchObject({ code: 0, rebound: true });
    expect(await boundUid(stowage.table, 'dev')).toBe(uid);
    await bound(cluster, claim);
  });

  it("can forget the old cluster's entries", async () => {
    const { claim } = await uncertainClaim();
    await cluster.forceDelete(claims, claim);
    await halt();
    const { entries } = await json('rebind', '--yes', '--entries', 'forget');
    expect(entries).toContainEqual(
      expect.objectContaining({ volume: { driver: driver.name, name: `pvc-${claim.metadata.uid}` } }),
    );
    expect(await entryOf(claim)).toBeUndefined();
  });
});

describe('uninstall', () => {
  const finalizers = async () =>
    [...(await cluster.kube.list(claims)), ...(await cluster.kube.list(persistentVolumes))].flatMap(
      ({ metadata }) => metadata.finalizers ?? [],
    );

  it('refuses while work, a StorageClient or a held deletion remains', async () => {
    const { claim, heal } = await uncertainClaim();
    const held = await cluster.kube.create(claims, claimManifest(''));
    const pod = await createPod(cluster, held);
    await cluster.kube.delete(claims, held);
    await cluster.kubectl('apply', '-f', join(stowage.stateDir, 'storage-client.yaml'));

    const { code, blockers } = await json('uninstall', '--yes');
    for (const name of [claim.metadata.name, pod.metadata.name, 'StorageClient/example'])
      expect(blockers.join()).toContain(name);
    expect(code).toBe(1);

    heal();
    await cluster.forceDelete(pods, pod);
    await cluster.kube.delete(storageClients, await cluster.kube.get(storageClients, { name: 'example' }));
    await run('resync');
    await Promise.all([
      bound(cluster, claim),
      gone(cluster, claims, held),
      gone(cluster, storageClients, { metadata: { name: 'example' } }),
    ]);
  });

  it("leaves the protection finalizers to Kubernetes' own controllers when they are on", async () => {
    const { actions } = await withSettings(
      (text) => text.replace('builtins: off', 'builtins: on'),
      () => json('uninstall'),
    );
    expect(actions.join()).toContain('external-provisioner');
    expect(actions.join()).not.toContain('pvc-protection');
  });

  it('is a dry run until confirmed, and then strands no finalizer or webhook', async () => {
    await eventually(async () => expect(await stowage.entries()).toEqual([]));
    const volumes = driver.volumes.list();
    expect(await run('uninstall')).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/pvc-protection.*Add --yes/s),
    });
    expect(await finalizers()).toContain('kubernetes.io/pvc-protection');

    expect(await json('uninstall', '--yes')).toMatchObject({ code: 0, uninstalled: true });
    expect(await json('status')).toMatchObject({ halted: true, binding: { state: 'uninstalled' } });
    expect(await finalizers()).toEqual([]);
    for (const { name, resource } of WEBHOOKS)
      expect(await cluster.kube.get(resource, { name: `stowage-${name}` })).toBeUndefined();
    expect(driver.volumes.list()).toEqual(volumes);
  });

  it('is undone by rebind', async () => {
    expect(await json('rebind', '--yes')).toMatchObject({ code: 0, rebound: true });
    await eventually(async () => expect(await finalizers()).toContain('kubernetes.io/pvc-protection'));
  });
});

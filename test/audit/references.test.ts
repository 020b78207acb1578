import { once } from 'node:events';
import { createServer } from 'node:http';
import { describe, expect, it, onTestFinished } from 'vitest';
import { runChecks, sourcesFor } from '../../cli/commands/audit/checks/index.ts';
import { LIST_PRICES } from '../../cli/commands/audit/prices.ts';
import { readCustomUsers } from '../../cli/commands/audit/read/custom-users.ts';
import { summarizeClaim, summarizePv } from '../../cli/commands/audit/read/summarize.ts';
import { summarizeEbsVolume } from '../../cli/commands/audit/read/summarize-ebs.ts';
import { summarizeCustom, summarizePod, summarizeWorkload } from '../../cli/commands/audit/read/summarize-users.ts';
import { FixCommands } from '../../cli/commands/audit/remedy.ts';
import { Kube } from '../../lib/kube/client.ts';
import { Connection } from '../../lib/kube/transport.ts';

const NOW = Date.parse('2026-06-30T00:00:00Z');
const [YESTERDAY, LONG_AGO] = ['2026-06-29T12:00:00Z', '2026-01-01T00:00:00Z'];
const PVC = 'PersistentVolumeClaim';
const claimNamed = (name, more = {}) =>
  summarizeClaim(
    {
      metadata: { namespace: 'ns', name, uid: 'c', ...more },
      spec: { volumeName: 'pv-1' },
      status: { phase: 'Bound' },
    },
    [],
  );

/** What the audit says of the claim `ns/NAME`, beside these objects. */
function findingAbout(name, objects, { metadata = {}, ...more } = {}) {
  const sought = { names: new Set([name]), volumes: new Set(['pv-1']), owners: new Set() };
  const all = objects.map(({ kind = 'Thing', metadata, ...body }, uid) => ({
    kind,
    metadata: { namespace: 'ns', name: 'thing', uid: `${uid}`, creationTimestamp: LONG_AGO, ...metadata },
    ...body,
  }));
  const { builtIn = [], custom = [] } = Object.groupBy(all, ({ kind }) =>
    /^(Deployment|StatefulSet)$/.test(kind) ? 'builtIn' : 'custom',
  );
  const inventory = {
    unread: {},
    claims: new Map([[`ns/${name}`, claimNamed(name, metadata)]]),
    pods: [],
    workloads: builtIn.flatMap((each) => summarizeWorkload(each.kind, each) ?? []),
    customUsers: { users: custom.flatMap((each) => summarizeCustom(each.kind, each, sought) ?? []), unread: [] },
    ...more,
  };
  const context = { now: NOW, prices: LIST_PRICES, fixes: new FixCommands('here'), clusterIds: new Map() };
  const { findings } = runChecks(inventory, context, ['unused-claim', 'idle-claim', 'statefulset-leftover']);
  expect(findings.length).toBeLessThan(2);
  return findings[0];
}

const inOther = { namespace: 'other' };
const clusterWide = { namespace: undefined };
const parameter = (value) => ({ claimName: '{{inputs.parameters.disk}}', parameters: [{ name: 'disk', value }] });

describe('the claim data is named by', () => {
  it.each([
    ['a key', { spec: { sourcePVC: 'data' } }],
    ['a list', { spec: { pvcNames: ['x', 'data'] } }],
    ['a dotted key', { spec: { conf: { 'a.volumes.options.claimName': 'data' } } }],
    ['a manifest', { spec: { objects: [{ kind: PVC, metadata: { name: 'data' } }] } }],
    ['a disk template', { spec: { dataVolumeTemplates: [{ metadata: { name: 'data' } }] } }],
    ['a Helm parameter', { spec: { parameters: [{ name: 'persistence.existingClaim', value: 'data' }] } }],
    ['a patch', { spec: { patch: [{ path: '/volumes/0/persistentVolumeClaim/claimName', value: 'data' }] } }],
    ['embedded YAML', { spec: { values: 'a: {{ .b }}\npersistence:\n  existingClaim: "data"\n' } }],
    ['embedded JSON', { spec: { pod: JSON.stringify({ persistentVolumeClaim: { claimName: 'data' } }) } }],
    ['a URL', { spec: { uri: 'pvc://data/models/1' } }],
    ['a parameter', { spec: parameter('data') }],
    ['a status', { status: { resources: [{ kind: PVC, namespace: 'ns', name: 'data' }] }, metadata: inOther }],
    ['an inventory', { status: { entries: [{ id: `ns_data__${PVC}` }] }, metadata: inOther }],
    ['a path', { spec: { claim: 'ns/data' }, metadata: inOther }],
    ['values for its namespace', { spec: { to: { namespace: 'ns' }, values: 'claimName: data' }, metadata: inOther }],
    ['values for any namespace', { spec: { to: { namespace: '{{n}}' }, claimName: 'data' }, metadata: inOther }],
    ['a cluster-scoped object', { spec: { claimName: 'data' }, metadata: clusterWide }],
    ['a report that is written to it', { kind: 'SalesReport', spec: { output: { claimName: 'data' } } }],
    ['a finished backup', { kind: 'Backup', spec: { to: { claimName: 'data' } }, status: { phase: 'Completed' } }],
  ])('%s', (_, object) => {
    expect(findingAbout('data', [object])).toMatchObject({
      check: 'idle-claim',
      message: expect.stringContaining('names it'),
    });
  });
});

describe('a claim that may be meant is idle, even beside an object that runs:', () => {
  const podSpec = { containers: [{ env: [{ name: 'WORKSPACE_PVC', value: 'data' }] }] };
  it.each([
    ['an unknown key', 'data', { spec: { home: 'data' } }],
    ['a template', 'cache-main', { spec: { claimName: 'cache-$(params.branch)' } }],
    ['a template in text', 'home-ada', { spec: { values: 'pvcNameTemplate: home-{username}' } }],
    ['a parameter without a value', 'data', { spec: parameter(undefined) }],
    ["an operator's set", 'data-thing-2', { spec: { volumeClaimTemplates: [{ metadata: { name: 'data' } }] } }],
    ["an operator's storage", 'data-0-thing-kafka-0', { spec: { kafka: { storage: { size: '1Gi' } } } }],
    ['a key among claims', 'data', { spec: { persistentVolumeClaims: { data: '/srv' } } }],
    ['a key among volumes', 'data', { spec: { volumes: { data: { mountPath: '/srv' } } } }],
    ['a mount without a volume', 'data', { spec: { volumeMounts: [{ name: 'data', type: 'pvc' }] } }],
    ['a part of a mount', 'data', { spec: { mounts: ['data:/srv'] } }],
    ['an argument', 'data', { spec: { args: ['--volume=data'] } }],
    ['a format', 'ws-bob', { spec: { claimNameTemplate: 'ws-%s' } }],
    ['a prefix', 'home-ada', { spec: { claimPrefix: 'home-' } }],
    ['a suffix in text', 'ada-home', { spec: { values: 'pvc_suffix: "-home"' } }],
    ['its PV', 'data', { spec: { persistentVolumeName: 'pv-1' }, metadata: inOther }],
    ['a volume in a status', 'data', { status: { volumeName: 'data' } }],
    ['a volume of a cluster-scoped object', 'data', { spec: { volume: 'data' }, metadata: clusterWide }],
    ["a launcher's variable", 'data', { kind: 'Deployment', spec: { template: { spec: podSpec } } }],
  ])('%s', (_, name, object) => {
    const finding = findingAbout(name, [{ ...object, status: { phase: 'Running', ...object.status } }]);
    expect(finding).toMatchObject({ check: 'idle-claim', message: expect.stringContaining(' may '), since: undefined });
  });
});

describe('the claim data is unused beside', () => {
  const typed = { kind: PVC, name: 'data' };
  it.each([
    ["a volume's own name", { spec: { volumes: [{ name: 'data', emptyDir: {} }], volumeMounts: [{ name: 'data' }] } }],
    ['other kinds of that name', { spec: { secretName: 'data', ref: { kind: 'Service', name: 'data' } } }],
    ['labels', { spec: { labels: { app: 'data' }, selector: { matchLabels: { app: 'data' } } } }],
    ["another namespace's user", { spec: { claimName: 'data' }, metadata: inOther }],
    ['a reference to another namespace', { spec: { source: { ...typed, namespace: 'other' } } }],
    ['a template that does not fit', { spec: { claimName: 'cache-{{branch}}' } }],
    ['a prefix that does not fit', { spec: { claimPrefix: 'home-' } }],
    ['a path', { spec: { mountPath: '/data', args: ['--volume=other', '--log=data'] } }],
    ['a key that is not among volumes', { spec: { template: { data: {} } } }],
    ['a word in a status', { status: { tier: 'data' } }],
    ['a snapshot of its PV', { kind: 'Snapshot', spec: { volume: 'pv-1' } }],
    ['a parameter with another value', { spec: parameter('other') }],
    ['a cluster-wide template of any name', { spec: parameter(undefined), metadata: clusterWide }],
    ['a word in a cluster-scoped object', { spec: { tier: 'data' }, metadata: clusterWide }],
    [
      'an alert',
      { spec: { expr: 'used{persistentvolumeclaim="{{ $labels.name }}"}', summary: 'The claim data is full' } },
    ],
    ['a report', { kind: 'ScanReport', spec: { subject: typed }, results: [typed] }],
    ['a violation', { status: { violations: [typed] } }],
    ["a backup's list of what it copied", { kind: 'Backup', status: { volumes: [{ pvcName: 'data' }] } }],
    ["a storage system's record", { kind: 'Volume', metadata: { name: 'pv-1' }, status: { pvcName: 'data' } }],
    ["a chart's templates", { kind: 'ConfigMap', data: { a: 'claimName: {{ .Values.name }}', b: 'data' } }],
  ])('%s', (_, object) => {
    expect(findingAbout('data', [object])?.check).toBe('unused-claim');
  });
});

describe('a claim whose user', () => {
  const using = (spec, status, metadata) => ({ spec: { claimName: 'data', ...spec }, status, metadata });
  const cron = { schedule: '@daily' };
  it.each([
    ['runs', [using({}, { phase: 'Running' })]],
    ['has a schedule that has not come round', [using(cron, {}, { creationTimestamp: YESTERDAY })]],
    ['replicates it on a schedule', [using({ trigger: cron }, { lastSyncTime: YESTERDAY })]],
    ['was suspended since its last run', [using({ ...cron, suspend: true }, { lastScheduleTime: YESTERDAY })]],
    ['is a template with a recent run', [using(), using({}, { phase: 'Succeeded', finishedAt: YESTERDAY })]],
  ])('%s is no finding', (_, objects) => {
    expect(findingAbout('data', objects)).toBeUndefined();
  });

  it('only keeps its manifest in sync is idle', () => {
    expect(findingAbout('data', [using({}, { lastSyncTime: YESTERDAY })])?.check).toBe('idle-claim');
  });

  it('has run several times is idle since the last', () => {
    const runs = [LONG_AGO, YESTERDAY].map((finishedAt, at) =>
      using({}, { phase: 'Failed', finishedAt }, { name: `run-${at}` }),
    );
    expect(findingAbout('data', runs)).toMatchObject({
      since: Date.parse(YESTERDAY),
      message: expect.stringContaining('run-1'),
    });
  });

  it('was scaled by kubectl, which records no time, is idle since its status was written', () => {
    const managedFields = [
      { time: LONG_AGO, fieldsV1: { 'f:spec': { 'f:template': {} } } },
      { subresource: 'scale', fieldsV1: { 'f:spec': { 'f:replicas': {} } } },
      { subresource: 'status', time: YESTERDAY, fieldsV1: { 'f:status': {} } },
    ];
    expect(findingAbout('data', [using({ replicas: 0 }, {}, { managedFields })]).since).toBe(Date.parse(YESTERDAY));
  });

  it('is an owner that was not found is idle, since no known time', () => {
    const metadata = { ownerReferences: [{ kind: 'Database', name: 'db', uid: 'gone' }] };
    expect(findingAbout('data', [], { metadata })).toMatchObject({ check: 'idle-claim', since: undefined });
  });

  it("is an operator's StatefulSet that has shrunk is left over, unless a mark keeps it", () => {
    const set = { kind: 'StatefulSet', spec: { replicas: 1, volumeClaimTemplates: [{ metadata: { name: 'data' } }] } };
    const objects = [set, { spec: { storage: {} } }];
    expect(findingAbout('data-thing-1', objects).check).toBe('statefulset-leftover');
    const metadata = { annotations: { 'strimzi.io/delete-claim': 'false' } };
    expect(findingAbout('data-thing-1', objects, { metadata }).check).toBe('idle-claim');
  });
});

describe("a claim's EBS volume", () => {
  const beside = (Tags) => {
    const spec = {
      csi: { driver: 'ebs.csi.aws.com', volumeHandle: 'vol-1' },
      claimRef: { namespace: 'ns', name: 'data', uid: 'c' },
    };
    const volume = summarizeEbsVolume({ VolumeId: 'vol-1', VolumeType: 'gp3', Size: 100, Tags }, []);
    return findingAbout('data', [{ spec: { claimName: 'data' } }], {
      pvs: new Map([['pv-1', summarizePv({ metadata: { name: 'pv-1', uid: 'p' }, spec }, [])]]),
      ebs: { volumes: new Map([['vol-1', volume]]) },
    });
  };

  it('gives an idle claim a cost, and no saving or remedy', () => {
    const { cost, saving, remedy } = beside([]);
    expect({ cost, saving, remedy }).toEqual({ cost: 8 });
  });

  it('can hide its findings with a tag', () => {
    expect(beside([{ Key: 'stowage.dev/audit-ignore', Value: 'idle-claim' }])).toBeUndefined();
  });
});

describe('a PV without a claim', () => {
  const [PV, ID] = ['pvc-0a1b2c3d-0000-4000-8000-0123456789ab', 'vol-0123456789abcdef0'];
  const Tags = [{ Key: 'kubernetes.io/cluster/blue', Value: 'owned' }];
  const ebs = { volumes: new Map([[ID, summarizeEbsVolume({ VolumeId: ID, State: 'available', Size: 1, Tags }, [])]]) };
  const mounting = { containers: [], volumes: [{ name: 'v', persistentVolumeClaim: { claimName: 'data-db-1' } }] };
  const set = (replicas, spec) => ({
    kind: 'StatefulSet',
    spec: { replicas, volumeClaimTemplates: [{ metadata: { name: 'data' }, spec }] },
  });

  /** Reads the custom kinds from `objects`, as the audit does, and judges the PV. */
  async function audit(phase, objects, { claims = [], isDown = false } = {}) {
    const all = objects.map(({ kind = 'Thing', metadata, ...body }, uid) => ({
      kind,
      metadata: { namespace: 'ns', name: 'db', uid: `${uid}`, ...metadata },
      ...body,
    }));
    const ofKind = (pattern) => all.filter(({ kind }) => pattern.test(kind));
    const custom = ofKind(/^(?!Pod$|Deployment$|StatefulSet$)/);
    const claimRef = phase === 'Available' ? undefined : { namespace: 'ns', name: 'data-db-1', uid: 'old' };
    const spec = { csi: { driver: 'ebs.csi.aws.com', volumeHandle: ID }, claimRef };
    const inventory = {
      unread: {},
      ebs,
      claims: new Map(claims.map((claim) => [`ns/${claim.name}`, claim])),
      pvs: new Map([[PV, summarizePv({ metadata: { name: PV, uid: 'p' }, spec, status: { phase } }, [])]]),
      pods: ofKind(/^Pod$/).map(summarizePod),
      workloads: ofKind(/^(Deployment|StatefulSet)$/).map((each) => summarizeWorkload(each.kind, each)),
    };
    const resources = custom.map(({ kind }) => ({ name: 'things', kind, namespaced: true, verbs: ['list'] }));
    const groups = [{ name: 'acme.io', versions: [{ groupVersion: 'acme.io/v1' }] }];
    const paths = [];
    const kube = {
      request: async ({ path }) => (paths.push(path) && path === '/apis' ? { groups } : { resources }),
      async requestText({ path }) {
        if (isDown) throw new Error('down');
        return JSON.stringify({ items: path.includes('/things') ? custom : [] });
      },
    };
    const checks = [phase === 'Available' ? 'available-volume' : 'released-volume'];
    if (sourcesFor(checks).has('customUsers')) inventory.customUsers = await readCustomUsers(kube, inventory);
    const context = {
      now: NOW,
      prices: LIST_PRICES,
      fixes: new FixCommands('here'),
      clusterIds: new Map([['blue', 'flag']]),
    };
    return { ...runChecks(inventory, context, checks).findings[0], paths };
  }

  it.each([
    ["a parked StatefulSet's template", 'Available', set(0, { volumeName: PV }), 'StatefulSet ns/db names it'],
    ['a waiting pod', 'Released', { kind: 'Pod', spec: mounting, status: { phase: 'Pending' } }, 'Pod ns/db still'],
    [
      'a template',
      'Released',
      { kind: 'Deployment', spec: { template: { spec: mounting } } },
      'Deployment ns/db still',
    ],
    ['an ordinal', 'Released', set(2), 'StatefulSet ns/db still'],
    ["a custom resource's claim", 'Released', { spec: { claimName: 'data-db-1' } }, 'Thing ns/db still'],
    ['a custom resource', 'Available', { spec: { template: { spec: { volumeName: PV } } } }, 'Thing ns/db names it'],
    ['its id in a status', 'Released', { status: { ebs: ID }, metadata: clusterWide }, 'Thing db names it'],
    ['its id in a URL', 'Released', { spec: { from: `aws://us-east-1a/${ID}` } }, 'Thing ns/db names it'],
  ])('is only described beside %s', async (_, phase, object, reason) => {
    const { message, remedy, saving } = await audit(phase, [object]);
    expect({ message, remedy, saving }).toEqual({ message: expect.stringContaining(reason) });
  });

  it.each([
    ['a finished pod', { kind: 'Pod', spec: mounting, status: { phase: 'Succeeded' } }],
    ['a StatefulSet without the ordinal', set(1)],
    ['a user of a newer claim', set(2), { claims: [claimNamed('data-db-1')] }],
    ["another namespace's user", { ...set(2), metadata: inOther }],
    ["a storage system's record", { kind: 'Volume', metadata: { name: PV }, spec: { id: ID } }],
    ['a part of that', { kind: 'Replica', metadata: { name: `${PV}-r-1` }, spec: { volumeName: PV, id: ID } }],
    ['a report', { kind: 'CostReport', spec: { volumeName: PV, claimName: 'other' } }],
    ["a backup's list of what it copied", { kind: 'Backup', status: { volumeName: PV } }],
  ])('may be deleted beside %s', async (_, object, more) => {
    expect((await audit('Released', [object], more)).remedy.action).toBe('delete-volume');
  });

  it('is only described if a kind could not be read', async () => {
    const { message, remedy } = await audit('Released', [{}], { isDown: true });
    expect({ message, remedy }).toEqual({ message: expect.stringContaining('things.acme.io') });
  });

  it('is what makes the audit read the custom kinds', async () => {
    expect((await audit('Released', [])).paths).toContain('/apis');
    expect((await audit('Bound', [])).paths).toEqual([]);
  });
});

it('gives up on an API that hangs, and reads every page of the others', async () => {
  const list = (name) => ({ name, kind: 'Thing', namespaced: true, verbs: ['list'] });
  const answers = {
    '/apis': {
      groups: ['mute', 'slow', 'well'].map((name) => ({
        name: `${name}.io`,
        versions: [{ groupVersion: `${name}.io/v1` }],
      })),
    },
    '/api/v1/configmaps': {},
    '/api/v1/podtemplates': {},
    '/apis/slow.io/v1': { resources: [list('things')] },
    '/apis/well.io/v1': { resources: [list('things'), { name: 'logs', kind: 'Log', verbs: null }] },
    '/apis/well.io/v1/things': { items: [], metadata: { continue: '/2' } },
    '/apis/well.io/v1/things/2': {
      items: [{ metadata: { namespace: 'ns', name: 'last' }, spec: { claimName: 'data' } }],
    },
  };
  const server = createServer(({ url }, reply) => {
    const { pathname, searchParams } = new URL(url, 'http://127.0.0.1');
    const answer = answers[pathname + (searchParams.get('continue') ?? '')];
    if (answer) reply.end(JSON.stringify(answer));
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const { transport } = new Connection({
    server: `http://127.0.0.1:${server.address().port}`,
    options: async () => ({}),
  });
  // Only the requests that get no answer are given a short deadline, so a busy machine changes nothing.
  const kube = new Kube((request) =>
    transport(/mute|slow.*things/.test(request.path) ? request : { ...request, deadline: undefined }),
  );

  const { users, unread } = await readCustomUsers(kube, { claims: new Map([['ns/data', claimNamed('data')]]) }, 100);
  expect(users).toMatchObject([{ name: 'last' }]);
  expect(unread.map(({ name }) => name)).toEqual(['the API mute.io/v1', 'things.slow.io']);
});

import { describe, expect, it } from 'vitest';
import { CHECKS, runChecks } from '../../cli/commands/audit/checks/index.ts';
import { GUESSED } from '../../cli/commands/audit/ownership.ts';
import { LIST_PRICES } from '../../cli/commands/audit/prices.ts';
import { summarizePv } from '../../cli/commands/audit/read/summarize.ts';
import { FixCommands } from '../../cli/commands/audit/remedy.ts';
import { CHECK_NAMES } from '../../cli/commands/audit/report.ts';

const EBS = 'ebs.csi.aws.com';
const common = { namespace: '', uid: 'u', createdAt: 0, storageClass: 'sc', bytes: 100 * 2 ** 30 };
const bound = { phase: 'Bound', provisioned: true, claim: { namespace: 'ns', name: 'c', uid: 'u' } };
const ebs = { driver: EBS, handle: 'vol-1', volumeKey: `${EBS}/vol-1`, deletable: true };
const pv = (more = {}) => ({ ...common, ...bound, ...ebs, name: 'pv', ...more });
const claim = (more = {}) => ({ ...common, namespace: 'ns', name: 'c', phase: 'Bound', volumeName: 'pv', ...more });
const detached = { state: 'available', instances: [], clusterIds: ['blue'] };
const volume = (more = {}) => ({ ...detached, id: 'vol-1', name: 'pv', type: 'gp3', sizeGiB: 100, ...more });
const classes = (name, parameters) => new Map([[name, { ...common, name, driver: EBS, parameters }]]);
const csiPv = (name, csi) => summarizePv({ metadata: { name, uid: name }, spec: { csi } }, []);

function found(check, { pvs = [pv()], claims = [claim()], volumes = [volume()], source = 'settings', ...more }) {
  const inventory = {
    unread: {},
    ledger: {},
    pods: [],
    workloads: [],
    customUsers: { users: [], unread: [] },
    quotas: [],
    pvs: new Map(pvs.map((each) => [each.name, each])),
    claims: claims ? new Map(claims.map((each) => [`${each.namespace}/${each.name}`, each])) : undefined,
    ebs: { region: 'us-east-1', volumes: new Map(volumes.map((each) => [each.id, each])) },
    ...more,
  };
  const context = { now: 1e9, stuckAfter: 1, prices: LIST_PRICES, fixes: new FixCommands(['--context=here']) };
  const { findings } = runChecks(
    inventory,
    {
      ...context,
      hasTrash: more.hasTrash,
      clusterIds: new Map([['blue', source]]),
    },
    [check],
  );
  return findings;
}

const outcomes = (all) => all.map(({ remedy }) => (remedy?.action === 'delete-volume' ? 'deletes' : 'describes'));

describe('the checks', () => {
  it.each([
    ['nothing wants it', {}, ['deletes']],
    ['a Pending claim names it', { claims: [claim({ phase: 'Pending', uid: 'new' })] }, []],
    ['claims are unread', { claims: null, unread: { claims: 'forbidden' } }, ['describes']],
    ['one namespace was read', { onlyNamespace: 'ns' }, ['describes']],
    ['the id is guessed', { source: GUESSED }, ['describes']],
    ['it has no cluster tag', { volumes: [volume({ clusterIds: [] })] }, ['describes']],
  ])('released-volume, when %s', (_, more, expected) => {
    expect(outcomes(found('released-volume', { pvs: [pv({ phase: 'Released' })], claims: [], ...more }))).toEqual(
      expected,
    );
  });

  const day = 86_400_000;
  const available = (more = {}) => ({
    pvs: [pv({ phase: 'Available', claim: undefined, phaseSince: 0, ...more })],
    claims: [],
  });
  it.each([
    ['nothing wants it', available(), ['deletes']],
    ['it has only just been made', available({ phaseSince: 1e9 }), []],
    ["it is a node's directory", available({ free: true }), []],
    ['it is reserved', available({ claim: { namespace: 'ns', name: 'later' } }), ['describes']],
    ['a mark keeps it', available({ keptBy: 'helm.sh/resource-policy: keep' }), ['describes']],
    [
      'a claim of its class waits',
      { ...available(), claims: [claim({ phase: 'Pending', volumeName: undefined })] },
      ['describes'],
    ],
    ['a pod mounts it inline', { ...available(), pods: [{ claims: [], handles: ['vol-1'] }] }, ['describes']],
    ['its claim was removed 29 days ago', available({ fixed: { retained: { until: 1e9 + day } } }), ['describes']],
    ['its claim was removed 31 days ago', available({ fixed: { retained: { until: 1e9 - day } } }), ['deletes']],
  ])('available-volume, when %s', (_, given, expected) => {
    expect(outcomes(found('available-volume', given))).toEqual(expected);
  });

  it.each([
    ['gp3', 8, 3],
    ['sc1', 1.5, undefined],
  ])("takes the last snapshot's price off what deleting %s saves", (type, cost, saving) => {
    const given = { pvs: [pv({ phase: 'Released' })], claims: [], volumes: [volume({ type })] };
    expect(found('released-volume', given)).toMatchObject([{ cost, saving }]);
  });

  it.each([
    [true, 8],
    [false, undefined],
  ])(
    "counts an unused claim's price as saved only if the trash will delete its volume: %s",
    (deletesVolume, saving) => {
      expect(found('unused-claim', { pvs: [pv({ deletesVolume })], hasTrash: true })).toMatchObject([
        { cost: 8, saving },
      ]);
      expect(found('unused-claim', { pvs: [pv({ deletesVolume })] })).toMatchObject([{ cost: 8, saving: undefined }]);
    },
  );

  const leak = { volumes: [volume(), volume({ id: 'vol-2', name: 'other' })] };
  it.each([
    ['everything was read', {}, 'deletes', /or ledger entry names it$/],
    ['a PV backs the guessed id', { source: GUESSED }, 'describes', /--cluster-id/],
    ['there may be a ledger', { ledger: { unknown: true } }, 'describes', /No PV or pending claim names/],
    ['one namespace was read', { onlyNamespace: 'ns' }, 'describes', /one namespace/],
    ['pods are unread', { pods: undefined, unread: { pods: 'forbidden' } }, 'describes', /could not be read/],
  ])('leaked-volume, when %s', (_, more, outcome, message) => {
    const all = found('leaked-volume', { ...leak, ...more });
    expect(outcomes(all)).toEqual([outcome]);
    expect(all[0].message).toMatch(message);
  });

  const imported = { ...leak, source: GUESSED, pvs: [pv({ name: 'imported' })] };
  const made = (parameters, more) => ({ classes: classes('sc', parameters), volumes: [volume(more)] });
  const buckets = (driver, ...names) => ({
    pvs: names.map((bucketName, at) =>
      csiPv(`pv${at}`, { driver, volumeHandle: 'h', volumeAttributes: { bucketName } }),
    ),
  });
  const shares = (...handles) => ({
    pvs: handles.map((volumeHandle, at) =>
      csiPv(`pv${at}`, { driver: 'smb.csi.k8s.io', volumeHandle, volumeAttributes: { source: `//host/share${at}` } }),
    ),
  });
  const url = { pvs: [csiPv('pv', { driver: EBS, volumeHandle: 'aws://us-east-1a/vol-1' })] };
  const noClasses = (phase) => ({
    unread: { classes: 'forbidden' },
    claims: [claim({ phase, volumeName: undefined })],
  });
  it.each([
    ['leaked-volume', 'nothing backs the guessed id', imported, []],
    ['unowned-volume', 'nothing backs the guessed id', imported, ['info']],
    ['unused-claim', 'it is detached', {}, ['warning']],
    ['unused-claim', 'it is attached', { volumes: [volume({ state: 'in-use' })] }, []],
    ['false-status', 'IOPS are per GiB', made({ type: 'io2', iopspergb: '50' }, { type: 'io2', iops: 500 }), []],
    ['false-status', 'gp2 became gp3', made({ type: 'gp2' }, {}), []],
    ['false-status', 'only the StorageClass differs', made({ type: 'st1' }, {}), ['info']],
    ['shared-volume', 'one handle names two buckets', buckets('s3.csi.aws.com', 'a', 'b'), ['warning', 'warning']],
    ['shared-volume', 'one handle names two shares', shares('one', 'one'), ['warning', 'warning']],
    ['shared-volume', 'a directory names two shares', shares('h/a#x', 'h/a#x'), ['warning', 'warning']],
    ['shared-volume', 'two shares have a handle each', shares('one', 'two'), []],
    ['shared-volume', 'the bucket is one', buckets('s3.csi.aws.com', 'a', 'a'), ['info', 'info']],
    ['shared-volume', 'the driver is unknown', buckets('example.com', 'a', 'b'), ['info', 'info']],
    ['missing-volume', 'the handle is a URL', url, []],
    ['leaked-volume', 'the handle is a URL', url, []],
    ['stuck', 'a claim is Lost and classes are unread', noClasses('Lost'), ['critical']],
    ['stuck', 'a claim is Pending and classes are unread', noClasses('Pending'), []],
  ])('%s, when %s', (check, _, given, severities) => {
    expect(found(check, given).map(({ severity }) => severity)).toEqual(severities);
  });

  it.each([
    [EBS, 'gp3-3000-125-2'],
    ['ebs.csi.eks.amazonaws.com', 'gp3-3000-125-ebs.csi.eks.amazonaws.com'],
  ])('proposes a free class name for %s', (driver, name) => {
    const attributesClasses = classes('gp3-3000-125', { type: 'io2' });
    const given = {
      pvs: [pv({ driver, attributesClass: 'old' })],
      volumes: [volume({ type: 'gp2' })],
      attributesClasses,
    };
    expect(found('cheaper-type', given)[0].remedy.attributesClass.name).toBe(name);
  });

  it('does not say that scaling up reuses an ordinal below the start', () => {
    const ordinals = { claimTemplates: ['data'], start: 5, replicas: 1 };
    const workloads = [{ namespace: 'ns', name: 'db', claims: [], handles: [], ordinals }];
    const [{ message }] = found('statefulset-leftover', { workloads, claims: [claim({ name: 'data-db-0' })] });
    expect(message).toContain('starts at ordinal 5');
  });
});

describe("Stowage's own tag", () => {
  const namespaces = new Map([['kube-system', { uid: 'here' }]]);
  const lost = (clusterUid, clusterIds) => ({
    namespaces,
    volumes: [volume(), volume({ id: 'vol-2', name: 'other', clusterUid, clusterIds })],
  });

  it.each([
    ['this cluster, with no id', lost('here', []), ['deletes'], 0],
    ['another cluster, with no id', lost('there', []), [], 0],
    ['another cluster with the same id', lost('there', ['blue']), ['describes'], 0],
    ['this cluster, and another has tagged it since', lost('here', ['green']), [], 0],
    ['a cluster that cannot be told', { ...lost('here', []), namespaces: undefined }, [], 1],
  ])('names %s', (_, given, leaked, unowned) => {
    expect(outcomes(found('leaked-volume', given))).toEqual(leaked);
    expect(found('unowned-volume', given)).toHaveLength(unowned);
  });
});

describe('a held volume', () => {
  const spec = { csi: { driver: EBS, volumeHandle: 'vol-1' }, persistentVolumeReclaimPolicy: 'Delete' };
  const held = (reason) => {
    const annotations = { 'stowage.dev/held-for': reason, 'stowage.dev/held-from': 'shop/data' };
    const claimRef = { namespace: 'stowage-trash', name: 'held', uid: 'u' };
    const object = { metadata: { name: 'held', uid: 'h', annotations }, spec: { ...spec, claimRef } };
    return summarizePv({ ...object, status: { phase: 'Bound' } }, []);
  };
  const placeholder = (phase) => claim({ namespace: 'stowage-trash', name: 'held', volumeName: 'held', phase });

  it.each(['Bound', 'Pending', 'Lost'])('is no finding about its %s placeholder', (phase) => {
    const given = { pvs: [held('trash')], claims: [placeholder(phase)], volumes: [volume({ type: 'gp2' })] };
    expect(found('trashed-volume', given)).toMatchObject([{ namespace: 'shop', name: 'held', cost: 10 }]);
    const others = ['unused-claim', 'stuck', 'cheaper-type', 'released-volume'];
    expect(others.flatMap((check) => found(check, given))).toEqual([]);
  });

  it('is no danger to its twin in use, and purging it would save nothing', () => {
    const given = { pvs: [pv({ deletesVolume: true }), held('twin')] };
    expect(found('shared-volume', given)).toEqual([]);
    expect(found('trashed-volume', given)).toMatchObject([{ name: 'held', cost: undefined }]);
  });

  it('is in danger in the trash, from a PV of its volume under Delete', () => {
    const severities = (deletesVolume) =>
      found('shared-volume', { pvs: [pv({ deletesVolume }), held('trash')] }).map(({ severity }) => severity);
    expect([severities(false), severities(true)]).toEqual([
      ['info', 'info'],
      ['critical', 'critical'],
    ]);
  });

  it('is no leak while its PV is being written anew', () => {
    const given = { pvs: [], volumes: [volume({ name: 'held' })] };
    expect(found('leaked-volume', { ...given, claims: [placeholder('Lost')] })).toEqual([]);
    expect(found('leaked-volume', { ...given, claims: [] })).toHaveLength(1);
  });

  it("shows in an earlier release's trash, and no fix deletes it through a Released twin", () => {
    const metadata = { name: 'old', uid: 'o', annotations: { 'stowage.dev/trashed': 'u' } };
    const old = { metadata, spec: { ...spec, claimRef: bound.claim }, status: { phase: 'Released' } };
    const given = { pvs: [summarizePv(old, []), pv({ phase: 'Released' })], claims: [] };
    expect(found('trashed-volume', given)).toMatchObject([{ namespace: 'ns', name: 'old' }]);
    expect(found('released-volume', given)).toEqual([]);
  });
});

it.each([
  ['nfs.csi.k8s.io', 'host#share#a#', { server: 'host', share: '/share/a/b' }, ['critical', 'critical']],
  ['nfs.csi.k8s.io', 'host#share#a#', { server: 'host', share: '/share' }, []],
  ['s3.csi.aws.com', 'one', { bucketName: 'bucket' }, ['info', 'info']],
])('a PV of %s with the handle %s under Delete, beside %j', (driver, volumeHandle, volumeAttributes, severities) => {
  const own = { driver, volumeHandle, volumeAttributes: { bucketName: 'bucket' } };
  const pvs = [
    { ...csiPv('a', own), deletesVolume: true },
    csiPv('b', { driver, volumeHandle: 'b', volumeAttributes }),
  ];
  expect(found('shared-volume', { pvs }).map(({ severity }) => severity)).toEqual(severities);
});

describe("EKS Auto Mode's volumes", () => {
  const driver = 'ebs.csi.eks.amazonaws.com';
  const managed = { managedBy: 'eks.amazonaws.com' };

  it('are not deleted through EC2 if AWS manages them', () => {
    const released = { pvs: [pv({ driver, phase: 'Released' })], claims: [] };
    expect(outcomes(found('released-volume', released))).toEqual(['deletes']);
    expect(outcomes(found('released-volume', { ...released, volumes: [volume(managed)] }))).toEqual(['describes']);
    expect(outcomes(found('leaked-volume', { pvs: [], claims: [], volumes: [volume(managed)] }))).toEqual([
      'describes',
    ]);
  });

  it('get a VolumeAttributesClass only where Auto Mode is seen to apply one', () => {
    const remedy = (others, more = {}) => {
      const volumes = [volume({ type: 'gp2', ...more })];
      return found('cheaper-type', { pvs: [pv({ driver }), ...others], volumes, attributesClasses: new Map() })[0]
        .remedy;
    };
    const withClass = pv({ driver, name: 'other', handle: 'vol-2', attributesClass: 'fast' });
    expect(remedy([withClass], managed).attributesClass).toMatchObject({ driver });
    expect(remedy([])).toMatchObject({ action: 'change-type', attributesClass: undefined });
    expect(remedy([], managed)).toBeUndefined();
  });

  it('are not missing if their zone is in another region', () => {
    const matchExpressions = [{ key: `topology.${driver}/zone`, operator: 'In', values: ['eu-west-2c'] }];
    const spec = {
      csi: { driver, volumeHandle: 'vol-2' },
      nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions }] } },
    };
    expect(
      found('missing-volume', { pvs: [pv(), summarizePv({ metadata: { name: 'far', uid: 'far' }, spec }, [])] }),
    ).toEqual([]);
  });
});

it.each(['gp3a', 'io2a'])('gives a volume of %s no price and no saving', (type) => {
  const all = found('released-volume', { pvs: [pv({ phase: 'Released' })], claims: [], volumes: [volume({ type })] });
  expect(all).toMatchObject([{ cost: 'unpriced', saving: undefined }]);
});

it('names each check once in the help', () => {
  expect(CHECK_NAMES).toEqual(CHECKS.map(({ name }) => name));
});

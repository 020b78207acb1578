import { describe, expect, it } from 'vitest';
import { awaitedDriver, volumeName } from '../../functions/pv-save/names.ts';
import { classifyCreate } from '../../functions/pv-save/provision/decide.ts';
import { reclaimStep } from '../../functions/pv-save/reclaim/decide.ts';
import { completeVolume, defectOf, provisionOptionsFor } from '../../functions/pv-save/request/options.ts';
import { secretFor } from '../../functions/pv-save/request/parameters.ts';
import { cloneSource, FROM_CLAIM, restoreSource, sourceNameOf } from '../../functions/pv-save/request/source.ts';
import { allowedSegments, requirementFor } from '../../functions/pv-save/request/topology.ts';
import { BackendError } from '../../lib/backends/backend.ts';
import { driverSettings } from '../../lib/config/driver.ts';

const CSI = 'csi.storage.k8s.io/';
const defaults = driverSettings.parse({});
const cluster = { drivers: new Map([['d', defaults]]) };
const claimWith = (spec = {}, metadata = {}) => ({
  metadata: { name: 'c', namespace: 'ns', uid: 'a1b2-c3d4-e5f6', ...metadata },
  spec: { storageClassName: 's', accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } }, ...spec },
});
const order = ({ spec = {}, parameters = {}, settings = {}, capabilities = {}, attributesClass = undefined } = {}) =>
  provisionOptionsFor({
    claim: claimWith(spec),
    storageClass: { metadata: { name: 's' }, provisioner: 'd', parameters },
    attributesClass,
    settings: { ...defaults, ...settings },
    capabilities: { create: true, modify: true, ...capabilities },
    identity: 'id',
  });

describe('a failed CreateVolume', () => {
  it.each([
    ['Canceled', 'uncertain'],
    ['DeadlineExceeded', 'uncertain'],
    ['Unavailable', 'uncertain'],
    ['Aborted', 'uncertain'],
    ['InvalidArgument', 'infeasible'],
    ['ResourceExhausted', 'final'],
    ['Internal', 'final'],
    ['NotFound', 'final'],
    ['AlreadyExists', 'final'],
  ])('with %s is %s, and always uncertain after an uncertain one', (code, expected) => {
    expect(classifyCreate(new BackendError(code, ''))).toBe(expected);
    expect(classifyCreate(new BackendError(code, ''), { inDoubt: true, mayReschedule: true })).toBe('uncertain');
  });

  it('is uncertain when it is no gRPC error', () => expect(classifyCreate(new Error('x'))).toBe('uncertain'));

  it('reschedules on ResourceExhausted where a node was selected', () =>
    expect(classifyCreate(new BackendError('ResourceExhausted', ''), { mayReschedule: true })).toBe('reschedule'));
});

describe('taking a claim', () => {
  it.each([
    [{ 'volume.kubernetes.io/storage-provisioner': 'd' }, {}, 'd'],
    [{ 'volume.beta.kubernetes.io/storage-provisioner': 'd' }, {}, 'd'],
    [{ 'volume.kubernetes.io/storage-provisioner': 'constructor' }, {}, undefined],
    [{ 'volume.kubernetes.io/storage-provisioner': 'd' }, { volumeName: 'pv' }, undefined],
  ])('%j %j is for %s', (annotations, spec, expected) =>
    expect(awaitedDriver(claimWith(spec, { annotations }), cluster)).toBe(expected),
  );

  it('drops the dashes of a UID that it truncates', () =>
    expect(volumeName('a1b2-c3d4-e5f6', { volumeNamePrefix: 'v', volumeNameUuidLength: 10 })).toBe('v-a1b2c3d4e5'));

  it('leaves other kinds of source to a populator', () =>
    expect(sourceNameOf(claimWith({ dataSourceRef: { apiGroup: 'x.io', kind: 'VolumeSnapshot', name: 'n' } }))).toBe(
      'populator',
    ));
});

describe('the order', () => {
  it.each([
    ['ReadWriteOnce', false, 'SINGLE_NODE_WRITER'],
    ['ReadWriteOncePod', false, 'SINGLE_NODE_WRITER'],
    ['ReadWriteOnce', true, 'SINGLE_NODE_MULTI_WRITER'],
    ['ReadWriteOncePod', true, 'SINGLE_NODE_SINGLE_WRITER'],
    ['ReadWriteMany', false, 'MULTI_NODE_MULTI_WRITER'],
    ['ReadOnlyMany', false, 'MULTI_NODE_READER_ONLY'],
  ])('maps %s (single-node multi-writer: %s) to %s', (mode, singleNodeMultiWriter, expected) => {
    const { request } = order({ spec: { accessModes: [mode] }, capabilities: { singleNodeMultiWriter } });
    expect(request.usages.map(({ accessMode }) => accessMode)).toEqual([expected]);
  });

  it.each([
    [{ spec: { selector: {} } }, /spec.selector/],
    [{ parameters: { [`${CSI}fstype`]: 'a', FSTYPE: 'b' } }, /given twice/],
    [{ spec: { volumeAttributesClassName: 'v' }, capabilities: { modify: false } }, /does not support/],
    [{ spec: { volumeAttributesClassName: 'v' }, attributesClass: { driverName: 'other' } }, /for the driver other/],
  ])('refuses %j', (inputs, message) => expect(() => order(inputs)).toThrow(message));

  it('is read-only just for a sole ReadOnlyMany, and only when asked', () => {
    const readOnly = (accessModes, controllerPublishReadonly) =>
      order({ spec: { accessModes }, settings: { controllerPublishReadonly } }).pv.spec.csi.readOnly;
    expect(readOnly(['ReadOnlyMany'], true)).toBe(true);
    expect(readOnly(['ReadOnlyMany'], false)).toBeUndefined();
    expect(readOnly(['ReadOnlyMany', 'ReadWriteOnce'], true)).toBeUndefined();
  });

  it('passes legacy Secret keys on to the driver, and records the modify Secret on the PV', () => {
    const legacy = { csiProvisionerSecretName: 'a', csiProvisionerSecretNamespace: 'b' };
    const modify = { [`${CSI}controller-modify-secret-name`]: 'm', [`${CSI}controller-modify-secret-namespace`]: 'n' };
    const { request, secret, pv } = order({ parameters: { ...legacy, ...modify } });
    expect([request.parameters, secret]).toEqual([legacy, { name: 'a', namespace: 'b' }]);
    expect(pv.metadata.annotations['volume.kubernetes.io/controller-modify-secret-name']).toBe('m');
  });

  it('takes a capacity of zero as the requested one, and refuses a copy without its content', () => {
    const volume = { handle: 'h', bytes: 0n, context: {}, topology: [] };
    expect(completeVolume(order(), volume, false).spec.capacity).toEqual({ storage: '1Gi' });
    expect(defectOf(order(), volume)).toBeUndefined();
    expect(defectOf({ request: { bytes: '1', source: { volume: 'v' } } }, volume)).toMatch(
      /without the requested content/,
    );
  });
});

describe('a Secret reference', () => {
  const scope = {
    pvName: 'pv',
    claim: { name: 'c', namespace: 'ns', annotations: { 'a/b': 'x', bad: '../${pv.name}' } },
  };
  const pair = (name, namespace) => ({
    [`${CSI}node-stage-secret-name`]: name,
    [`${CSI}node-stage-secret-namespace`]: namespace,
  });

  it('expands every token, and prefers its own pair to the shared one', () => {
    const parameters = {
      ...pair("${pv.name}.${pvc.namespace}.${pvc.name}.${pvc.annotations['a/b']}", '${pvc.namespace}-${pv.name}'),
      [`${CSI}secret-name`]: 'all',
      [`${CSI}secret-namespace`]: 'all',
    };
    expect(secretFor('node-stage', parameters, scope)).toEqual({ name: 'pv.ns.c.x', namespace: 'ns-pv' });
    expect(secretFor('node-expand', parameters, scope)).toEqual({ name: 'all', namespace: 'all' });
  });

  it.each([
    [{ [`${CSI}node-stage-secret-name`]: 'a' }, /needs .*node-stage-secret-namespace/],
    [pair('', 'b'), /"" is not a valid name/],
    [pair('a', '${pvc.name}'), /\$\{pvc.name\} is unknown/],
    [pair("${pvc.annotations['missing']}", 'b'), /has no value/],
    [pair("${pvc.annotations['bad']}", 'b'), /is not a valid name/],
    [{ ...pair('a', 'b'), csiNodeStageSecretName: 'a' }, /two spellings/],
  ])('%j is refused', (parameters, message) =>
    expect(() => secretFor('node-stage', parameters, scope)).toThrow(message),
  );
});

describe('topology', () => {
  const zones = (...names) => names.map((zone) => ({ zone }));
  const requirement = (inputs, nodes = zones('c', 'a', 'b', 'a')) =>
    requirementFor({ claimName: 'x', allowed: [], strict: false, immediate: true, ...inputs }, nodes);

  it('is only the selected node when strict', () =>
    expect(requirement({ selected: { zone: 'b' }, strict: true })).toEqual({
      requisite: zones('b'),
      preferred: zones('b'),
    }));

  it('is the allowed topologies, starting at the selected node', () =>
    expect(requirement({ selected: { zone: 'z', rack: '1' }, allowed: zones('z', 'y') })).toEqual({
      requisite: zones('y', 'z'),
      preferred: zones('z', 'y'),
    }));

  it('is absent without a node when immediate topology is off', () =>
    expect(requirement({ immediate: false })).toBeUndefined());

  it('fails for a node outside the allowed topologies, and with no nodes at all', () => {
    expect(() => requirement({ selected: { zone: 'q' }, allowed: zones('a') })).toThrow(/zone=q/);
    expect(() => requirement({}, [])).toThrow(/no node/);
  });

  it('rotates by FNV-1 of the set, plus the ordinal', () => {
    const first = (claimName) => requirement({ claimName }).preferred[0].zone;
    const fnv1OfA = 0x050c5d7e;
    expect(first('a')).toBe('abc'[fnv1OfA % 3]);
    expect([first('data-a-1'), first('logs-a-1')]).toEqual(Array(2).fill('abc'[(fnv1OfA + 1) % 3]));
  });

  it('expands allowedTopologies into every combination', () => {
    const matchLabelExpressions = [
      { key: 'zone', values: ['a', 'b'] },
      { key: 'rack', values: ['1', '2'] },
    ];
    const segments = allowedSegments({ allowedTopologies: [{ matchLabelExpressions }] });
    expect(segments.map(({ zone, rack }) => zone + rack)).toEqual(['a1', 'a2', 'b1', 'b2']);
  });
});

describe('a source', () => {
  const source = { ...claimWith({}, { uid: 'u' }), status: { phase: 'Bound' } };
  const pv = {
    spec: { claimRef: { uid: 'u', namespace: 'ns', name: 'c' }, csi: { driver: 'd', volumeHandle: 'h' } },
    status: { phase: 'Bound' },
  };
  const snapshot = { metadata: { name: 's', uid: 'u' }, status: { readyToUse: true, restoreSize: '1Gi' } };
  const content = (spec = {}, annotations = {}) => ({
    metadata: { annotations },
    spec: { driver: 'd', volumeSnapshotRef: { uid: 'u', name: 's' }, ...spec },
    status: { snapshotHandle: 'h' },
  });
  const small = claimWith({ resources: { requests: { storage: '1Mi' } } });
  const leaving = (object) => ({ ...object, metadata: { ...object.metadata, deletionTimestamp: 'now' } });
  const held = { ...source, metadata: { ...source.metadata, finalizers: [FROM_CLAIM.finalizer] } };
  const otherName = { uid: 'u', namespace: 'ns', name: 'other' };
  const ofClass = (storageClassName) => ({ ...source, spec: { ...source.spec, storageClassName } });
  const block = { sourceVolumeMode: 'Block' };

  it.each([
    [/is being deleted/, () => cloneSource(claimWith(), 'd', leaving(source), pv)],
    [/is being deleted/, () => cloneSource(claimWith(), 'd', leaving(held), pv)],
    [/is not Bound/, () => cloneSource(claimWith(), 'd', source, undefined)],
    [/does not belong/, () => cloneSource(claimWith(), 'other', source, pv)],
    [/volumeMode/, () => cloneSource(claimWith({ volumeMode: 'Block' }), 'd', source, pv)],
    [/is larger/, () => cloneSource(small, 'd', source, pv)],
    [/is being deleted/, () => restoreSource(claimWith(), 'd', leaving(snapshot), content(), true)],
    [/not ready/, () => restoreSource(claimWith(), 'd', { ...snapshot, status: {} }, content(), true)],
    [/points back/, () => restoreSource(claimWith(), 'd', snapshot, content({ volumeSnapshotRef: {} }), true)],
    [/does not belong/, () => restoreSource(claimWith(), 'other', snapshot, content(), true)],
    [/is larger/, () => restoreSource(small, 'd', snapshot, content(), true)],
    [/allow-volume-mode-change/, () => restoreSource(claimWith(), 'd', snapshot, content(block), true)],
    [/points back/, () => restoreSource(claimWith(), 'd', snapshot, content({ volumeSnapshotRef: otherName }), true)],
    [/is not Bound/, () => cloneSource(claimWith(), 'd', source, { ...pv, spec: { ...pv.spec, claimRef: otherName } })],
    [
      /a clone needs a storageClassName/,
      () => cloneSource(claimWith({ storageClassName: undefined }), 'd', source, pv),
    ],
    [/has no storageClassName/, () => cloneSource(claimWith(), 'd', ofClass(undefined), pv)],
  ])('is refused: %s', (message, check) => expect(check).toThrow(message));

  it('may be a static volume, whose class is empty', () =>
    expect(cloneSource(claimWith(), 'd', ofClass(''), pv)).toEqual({ volume: 'h' }));

  it('may change its mode when the content allows it', () => {
    const allowed = content(block, { 'snapshot.storage.kubernetes.io/allow-volume-mode-change': 'true' });
    expect(restoreSource(claimWith(), 'd', snapshot, allowed, true)).toEqual({ snapshot: 'h' });
  });
});

it.each([
  ['Bound', 'Delete', 'live', 'bare', 'add-finalizer'],
  ['Bound', 'Delete', 'terminating', 'guarded', undefined],
  ['Bound', 'Retain', 'live', 'guarded', 'remove-finalizer'],
  ['Released', 'Retain', 'live', 'bare', undefined],
  ['Released', 'Delete', 'live', 'bare', 'add-finalizer'],
  ['Released', 'Delete', 'live', 'guarded', 'delete'],
  ['Released', 'Delete', 'terminating', 'guarded', 'delete'],
  ['Released', 'Delete', 'terminating', 'bare', undefined],
  ['Available', 'Delete', 'terminating', 'guarded', 'unclaimed'],
])('a %s %s PV that is %s and %s needs: %s', (phase, policy, life, guard, expected) => {
  const pv = {
    metadata: {
      deletionTimestamp: life === 'terminating' ? 'now' : undefined,
      finalizers: guard === 'guarded' ? ['external-provisioner.volume.kubernetes.io/finalizer'] : [],
    },
    spec: {
      persistentVolumeReclaimPolicy: policy,
      csi: { driver: 'd' },
      claimRef: phase === 'Available' ? undefined : { uid: 'u' },
    },
    status: { phase },
  };
  expect(reclaimStep(pv, cluster)).toBe(expected);
});

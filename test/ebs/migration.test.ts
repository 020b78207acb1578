import { describe, expect, it } from 'vitest';
import { finalizers } from '../../functions/pv-save/finalizers.ts';
import { nextStep } from '../../functions/pv-save/provision/decide.ts';
import { PROVISION_ENTRIES, stateOf } from '../../functions/pv-save/provision/state.ts';
import { recordOf, recordSchema } from '../../functions/pv-save/records/record.ts';
import { completeVolume } from '../../functions/pv-save/request/options.ts';
import { asCsiClass, handleOf, IN_TREE_EBS } from '../../lib/backends/migration.ts';
import { classFits, PROVISIONED_BY, provisionerOf, resizerOf } from '../../lib/backends/ownership.ts';
import { MINUTE } from '../../lib/clock.ts';
import { valuesOf } from '../../lib/volumes/parameters.ts';

const [IN_TREE, DRIVER, RETIRED] = ['kubernetes.io/aws-ebs', 'ebs.csi.aws.com', 'ebs.stowage.dev'];
const inTree = (fields) => ({ metadata: { name: 'old' }, provisioner: IN_TREE, ...fields });
const zones = (key, ...values) => [{ matchLabelExpressions: [{ key, values }] }];

it("gives an in-tree class the driver's parameters and topology key", () => {
  expect(asCsiClass(inTree({ parameters: { fsType: 'xfs', iopsPerGB: '5', zones: 'a, b', type: 'io1' } }))).toEqual({
    metadata: { name: 'old' },
    provisioner: DRIVER,
    parameters: { 'csi.storage.k8s.io/fstype': 'xfs', iopsPerGB: '5', allowautoiopspergbincrease: 'true', type: 'io1' },
    allowedTopologies: zones('topology.ebs.csi.aws.com/zone', 'a', 'b'),
  });
  const allowedTopologies = zones('failure-domain.beta.kubernetes.io/zone', 'a');
  expect(asCsiClass(inTree({ allowedTopologies })).allowedTopologies).toEqual(
    zones('topology.ebs.csi.aws.com/zone', 'a'),
  );
  expect(() => asCsiClass(inTree({ allowedTopologies, parameters: { zone: 'a' } }))).toThrow(
    /zone and allowedTopologies/,
  );
});

it('leaves any other class as it is', () => {
  const other = inTree({ provisioner: DRIVER, parameters: { zone: 'a' } });
  expect(asCsiClass(other)).toBe(other);
});

it.for([
  [IN_TREE, DRIVER, DRIVER],
  [RETIRED, DRIVER, DRIVER],
  [undefined, undefined, DRIVER],
  ['someone.else', undefined, DRIVER],
])('has an in-tree PV from %s deleted by %s and grown by %s', ([madeBy, provisioner, resizer]) => {
  const annotations = { 'pv.kubernetes.io/provisioned-by': madeBy };
  const pv = { metadata: { annotations }, spec: { awsElasticBlockStore: { volumeID: 'aws://zone/vol-1/' } } };
  const drivers = new Map([[DRIVER, {}]]);
  expect([provisionerOf(pv), resizerOf(pv, drivers), handleOf(pv)]).toEqual([provisioner, resizer, 'vol-1']);
  expect(resizerOf(pv, new Map())).toBeUndefined();
});

it('gives an in-tree PV another volume when its request is repeated', () => {
  const metadata = { name: 'pv', annotations: { [PROVISIONED_BY]: IN_TREE_EBS } };
  const pv = { metadata, spec: { csi: { driver: 'ebs.csi.aws.com', volumeHandle: '', fsType: 'xfs' } } };
  const request = { bytes: '1', parameters: {}, mutableParameters: {} };
  const complete = (draft, handle) =>
    completeVolume({ driver: 'ebs.csi.aws.com', pv: draft, request }, { handle, bytes: 1n, topology: [] }, false);
  expect(complete(complete(pv, 'vol-1'), 'vol-2')).toEqual(complete(pv, 'vol-2'));
});

describe('the retired name', () => {
  const pv = {
    metadata: { name: 'pv', annotations: { [PROVISIONED_BY]: RETIRED } },
    spec: { csi: { driver: DRIVER, volumeHandle: 'vol-1' } },
  };

  it("is read as the driver's in a volume's record and in a VolumeAttributesClass", () => {
    expect(recordSchema.parse({ ...recordOf(pv, 'uid'), driver: RETIRED }).driver).toBe(DRIVER);
    expect([classFits(DRIVER, RETIRED), classFits('other.test', RETIRED)]).toEqual([true, false]);
    expect(valuesOf(RETIRED, { volumeType: 'io2' }).get('type')).toBe('io2');
  });

  it('has a create in doubt wait until its last call must show, however often the entry is written', () => {
    const stored = {
      phase: 'creating',
      driver: RETIRED,
      storageClassName: 'ebs',
      pv,
      request: { name: 'pv', bytes: '1' },
    };
    const first = stateOf({ createdAt: 0, leasedUntil: MINUTE, state: PROVISION_ENTRIES.state.parse(stored) });
    const state = stateOf({ createdAt: 0, notBefore: 6 * MINUTE, state: first });
    expect(JSON.stringify(state)).not.toContain(RETIRED);
    expect(nextStep({ now: 5 * MINUTE, state })).toMatchObject({ do: 'wait', until: 6 * MINUTE });
    expect(nextStep({ now: 6 * MINUTE, state })).toMatchObject({ do: 'replay' });
  });

  it('has an uninstall take the finalizer from its PVs, which no sidecar would', () => {
    const scope = { settings: { concerns: {}, drivers: new Map() }, handOver: true };
    const stock = { ...pv, metadata: { annotations: { [PROVISIONED_BY]: DRIVER } } };
    expect([pv, stock].map((each) => finalizers[0].isOurs(each, scope))).toEqual([true, false]);
  });
});

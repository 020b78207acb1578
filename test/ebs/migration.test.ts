import { expect, it } from 'vitest';
import { completeVolume } from '../../functions/pv-save/request/options.ts';
import { asCsiClass, handleOf, IN_TREE_EBS } from '../../lib/backends/migration.ts';
import { PROVISIONED_BY, provisionerOf, resizerOf } from '../../lib/backends/ownership.ts';

const [IN_TREE, DRIVER, OWN] = ['kubernetes.io/aws-ebs', 'ebs.csi.aws.com', 'ebs.stowage.dev'];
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
  [OWN, OWN, OWN],
  [undefined, undefined, DRIVER],
  ['someone.else', undefined, DRIVER],
])('has an in-tree PV from %s deleted by %s and grown by %s', ([madeBy, provisioner, resizer]) => {
  const annotations = { 'pv.kubernetes.io/provisioned-by': madeBy };
  const pv = { metadata: { annotations }, spec: { awsElasticBlockStore: { volumeID: 'aws://zone/vol-1/' } } };
  const drivers = new Map([DRIVER, OWN].map((name) => [name, {}]));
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

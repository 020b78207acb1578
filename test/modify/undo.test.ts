import { expect, it } from 'vitest';
import { partialAnnotation, withTagsByName } from '../../functions/modify/partial-parameters.ts';
import { keysLeftBehind, undoOf } from '../../functions/modify/undo.ts';
import { annotationAtCreation } from '../../lib/volumes/parameters.ts';
import { World } from './world.ts';

const EBS = 'ebs.csi.aws.com';

function undo(pv, parameters, classes = []) {
  const to = { metadata: { name: 'next' }, parameters };
  return undoOf({ pv, classes }, keysLeftBehind(pv, Object.keys(withTagsByName(pv, parameters)), to), to);
}

it.for([
  [{}, { IOPS: '9000', throughput: '500' }, { iops: '4000' }, { throughput: '125' }, []],
  [{}, { iopsPerGB: '100' }, { iops: '4000' }, {}, []],
  [{}, { iopsPerGB: '100' }, { throughput: '200' }, { iops: '3000' }, []],
  [{ throughput: '300' }, { volumeType: 'io2' }, { iops: '4000' }, { type: 'gp3', throughput: '300' }, []],
  [{ type: 'gp2' }, { type: 'gp3', throughput: '500' }, {}, { type: 'gp2' }, []],
  [{ type: 'gp2' }, { type: 'gp3' }, { type: 'gp3' }, {}, []],
  [{}, { tagSpecification_1: 'tier=gold' }, { iops: '4000' }, {}, ['tag:tier']],
  [{}, { tagSpecification_1: 'tier=gold' }, { tagSpecification_1: 'team=a' }, {}, ['tag:tier']],
  [{}, { tagSpecification_1: 'tier=gold' }, { tagSpecification_2: 'tier=silver' }, {}, []],
  [{}, { tagSpecification_1: 'tier=gold' }, { tagDeletion_1: 'tier' }, {}, []],
  [{}, { tagSpecification_1: 'Tier=gold' }, { tagSpecification_1: 'tier=gold' }, {}, ['tag:Tier']],
  [{}, { tagSpecification_1: 'iopspergb=5' }, { tagDeletion_1: 'iops' }, {}, ['tag:iopspergb']],
  [{}, { tagDeletion_1: 'tier' }, { tagDeletion_1: 'team' }, {}, ['tag:tier']],
])(
  'an EBS volume of %j that failed to get %j is sent %j with %j, leaving %j',
  ([made, failed, next, parameters, left]) => {
    const record = annotationAtCreation(EBS, { parameters: made, mutableParameters: {} }, 100n * 2n ** 30n, undefined);
    const spec = { csi: { driver: EBS } };
    const pv = {
      metadata: { annotations: { ...record, ...partialAnnotation(withTagsByName({ spec }, failed)) } },
      spec,
    };
    expect(undo(pv, next)).toEqual({ parameters, left });
  },
);

it.for([
  ['older', '2026-01-01T00:00:00Z', { parameters: { tier: 'silver' }, left: [] }],
  ['newer', '2026-03-01T00:00:00Z', { parameters: {}, left: ['tier'] }],
])('takes a value from the current class only if that is older than the PV: %s', ([, creationTimestamp, expected]) => {
  const pv = {
    metadata: { creationTimestamp: '2026-02-01T00:00:00Z', annotations: partialAnnotation({ tier: 'gold' }) },
    spec: { csi: { driver: 'other.test' }, volumeAttributesClassName: 'current' },
  };
  const current = { metadata: { name: 'current', creationTimestamp }, parameters: { tier: 'silver' } };
  expect(undo(pv, { iops: '1' }, [current])).toEqual(expected);
});

it.for([
  ['infeasible', [], undefined],
  ['half', ['PartiallyModified'], '{"throughput":"2"}'],
])('on native EBS, a change that was %s leaves the conditions %j', async ([answer, conditions, noted]) => {
  const world = new World('reapply', EBS, { native: true });
  world.answers = [answer];
  for (const attributes of ['b', 'a']) {
    world.edit({ attributes });
    await world.run();
  }
  expect(world.claim.status.modifyVolumeStatus).toBeUndefined();
  expect((world.claim.status.conditions ?? []).map(({ type }) => type)).toEqual(conditions);
  expect(world.pv.metadata.annotations?.['stowage.dev/partial-parameters']).toBe(noted);
});

it('expands a partially modified claim with one read of its PV', async () => {
  const world = new World('reapply', EBS, { native: true });
  world.answers = ['half'];
  for (const attributes of ['b', 'a']) {
    world.edit({ attributes });
    await world.run();
  }
  world.pvReads = 0;
  world.edit({ gibibytes: 2 });
  await world.run();
  expect(world.claim.status).toMatchObject({
    capacity: { storage: '2Gi' },
    conditions: [{ type: 'PartiallyModified' }],
  });
  expect(world.pvReads).toBe(1);
});

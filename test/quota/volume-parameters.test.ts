import { describe, expect, it } from 'vitest';
import { problemWithLeftOut } from '../../functions/quota/admission/class-change.ts';
import { classLabel } from '../../functions/quota/evaluators/classes.ts';
import { parameterUsage } from '../../functions/quota/evaluators/parameters.ts';
import { UNIT } from '../../lib/kube/quantity.ts';
import {
  annotationAfterChange,
  annotationAtCreation,
  recordedParameters,
  VOLUME_PARAMETERS,
} from '../../lib/volumes/parameters.ts';

const GIB = 2n ** 30n;
const volume = (annotations) => ({ metadata: { annotations }, spec: { csi: { driver: 'ebs.csi.aws.com' } } });
const create = (parameters, size, mutableParameters = {}) =>
  volume(annotationAtCreation('ebs.csi.aws.com', { parameters, mutableParameters }, BigInt(size) * GIB, undefined));
const change = (pv, parameters, size) =>
  volume(
    annotationAfterChange(pv, parameters && { metadata: { name: 'next' }, parameters }, size && BigInt(size) * GIB),
  );
const figures = (pv) => ['iops', 'throughput'].map((key) => Number(recordedParameters(pv).values.get(key) ?? 0));

describe('the record of an EBS volume', () => {
  it.for([
    [{}, 1, {}, [3000, 125]],
    [{ iopsPerGB: '500' }, 50, {}, [25_000, 125]],
    [{ iopsPerGB: '10' }, 50, {}, [3000, 125]],
    [{ iops: '16000' }, 10, {}, [5000, 125]],
    [{ iops: '0', iopsPerGB: '100' }, 50, {}, [5000, 125]],
    [{ type: 'IO1', iopsPerGB: '500' }, 10, {}, [500, 0]],
    [{ type: 'gp2' }, 1000, {}, [3000, 0]],
    [{ type: 'gp3a' }, 50, {}, [3000, 125]],
    [{ type: 'gp3a', iops: '1000' }, 50, {}, [1000, 125]],
    [{ type: 'io2a', iops: '9000', throughput: '500' }, 50, {}, [9000, 0]],
    [{ type: 'st1' }, 500, {}, [0, 0]],
    [{ iops: '4000' }, 50, { iopsPerGB: '200', throughput: '500' }, [10_000, 500]],
    [{ iopsPerGB: '500' }, 50, { IOPS: '4000' }, [4000, 125]],
  ])('has, for %j at %i GiB under %j, IOPS and throughput of %j', ([parameters, size, mutable, expected]) => {
    expect(figures(create(parameters, size, mutable))).toEqual(expected);
  });

  it("has 5000 of a VolumeAttributesClass's 16000 IOPS at 10 GiB", () => {
    expect(figures(create({}, 10, { iops: '16000' }))[0]).toBe(5000);
    expect(figures(change(create({}, 10), { iops: '16000' }))[0]).toBe(5000);
  });

  const FOLLOWING = { iopsPerGB: '100', allowAutoIOPSIncreaseOnModify: 'true' };
  it.for([
    [{ iopsPerGB: '100' }, undefined, 100, [5000, 125]],
    [FOLLOWING, undefined, 100, [10_000, 125]],
    [FOLLOWING, { iops: '4000' }, 100, [4000, 125]],
    [{ iops: '9000' }, { throughput: '250' }, undefined, [9000, 250]],
    [{ iops: '9000' }, { iopsPerGB: '80' }, undefined, [4000, 125]],
    [{ type: 'gp2' }, undefined, 100, [300, 0]],
    [{ type: 'gp2' }, { type: 'gp3' }, undefined, [3000, 128]],
  ])('goes, from %j at 50 GiB, by %j and growth to %s GiB, to %j', ([parameters, mutable, size, expected]) => {
    const once = change(create(parameters, 50), mutable, size);
    expect(figures(once)).toEqual(expected);
    expect(change(once, mutable, size)).toEqual(once);
  });

  it.for(['', '{', 'null', '{"values":{"iops":7},"bytes":"1"}'])('is not read from %j, nor written over it', (text) => {
    const pv = volume({ [VOLUME_PARAMETERS]: text });
    expect([recordedParameters(pv), annotationAfterChange(pv, undefined, GIB)]).toEqual([undefined, {}]);
  });
});

it('charges a claim that may go back to its class the IOPS that the class would now give', () => {
  const versionOf = (name, iops) => ({ label: classLabel('VolumeAttributesClass', name), parameters: { iops } });
  const [fast, slow] = [versionOf('fast', '16000'), versionOf('slow', '3000')];
  const request = { parameters: {}, mutableParameters: fast.parameters };
  const grown = change(volume(annotationAtCreation('ebs.csi.aws.com', request, 10n * GIB, 'fast')), undefined, 100);
  const classes = {
    live: new Map([fast, slow].map((version) => [version.label, version])),
    former: [],
    servedDrivers: [],
  };
  const charge = (volumeAttributesClassName) => {
    const claim = {
      metadata: {},
      spec: { volumeName: 'pv', volumeAttributesClassName, resources: { requests: { storage: '100Gi' } } },
    };
    return [...parameterUsage(claim, ['iops'], classes, new Map([['pv', grown]])).usage.values()][0] / UNIT;
  };
  expect([charge('fast'), charge('slow')]).toEqual([5000n, 16_000n]);
});

describe('a move to a class that leaves a value out', () => {
  const driver = 'ebs.csi.aws.com';
  const CLASSES = {
    fast: { iops: '16000' },
    bySize: { iopsPerGB: '100' },
    wide: { throughput: '500' },
    both: { iops: '4000', throughput: '125' },
  };
  const versionOf = (kind, name, parameters) => ({ label: classLabel(kind, name), driver, parameters, since: 0 });
  const versions = [
    versionOf('StorageClass', 'gp3', {}),
    ...Object.entries(CLASSES).map(([name, parameters]) => versionOf('VolumeAttributesClass', name, parameters)),
  ];
  const live = new Map(versions.map((version) => [version.label, version]));

  function keptBy({ from, to, during, hasRecord, isServed }) {
    const metadata = { resourceVersion: '1', creationTimestamp: '2027-01-01T00:00:00Z' };
    const request = { parameters: {}, mutableParameters: CLASSES[from] ?? {} };
    const annotations = hasRecord ? annotationAtCreation(driver, request, 100n * GIB, from) : {};
    const pv = { metadata: { ...metadata, annotations }, spec: { csi: { driver }, volumeAttributesClassName: from } };
    const [target, status] = during ?? [];
    const asking = (volumeAttributesClassName) => ({
      metadata,
      spec: {
        volumeName: 'pv',
        storageClassName: 'gp3',
        volumeAttributesClassName,
        resources: { requests: { storage: '100Gi' } },
      },
      status: {
        phase: 'Bound',
        currentVolumeAttributesClassName: from,
        modifyVolumeStatus: during && { targetVolumeAttributesClassName: target, status },
      },
    });
    const classes = { live, former: [], servedDrivers: isServed ? [driver] : [] };
    const facts = { classes, volumes: new Map([['pv', pv]]) };
    const problem = problemWithLeftOut(asking(to), asking(target ?? from), ['iops', 'throughput'], facts);
    return problem?.match(/would keep (\S+),/)[1];
  }

  it.for([
    [{ from: 'fast', to: 'wide' }, 'iops=16k'],
    [{ from: 'bySize', to: 'wide' }, 'iops=10k'],
    [{ from: 'wide', to: 'fast' }, 'throughput=500'],
    [{ from: 'fast', to: 'wide', isServed: true }, 'iops=16k'],
    [{ during: ['fast', 'InProgress'], to: 'wide' }, 'iops=16k'],
    [{ from: 'wide', during: ['fast', 'InProgress'], to: 'wide', hasRecord: true }, 'iops=16k'],
  ])('is refused for %j, since the volume keeps %s', ([move, kept]) => {
    expect(keptBy(move)).toBe(kept);
  });

  it.for([
    { to: 'wide' },
    { from: 'fast', to: 'both' },
    { from: 'fast', to: 'bySize' },
    { from: 'fast', to: 'wide', hasRecord: true },
    { from: 'wide', during: ['fast', 'Infeasible'], to: 'wide' },
    { from: 'wide', during: ['fast', 'InProgress'], to: 'wide', hasRecord: true, isServed: true },
  ])('is admitted for %j', (move) => {
    expect(keptBy(move)).toBeUndefined();
  });
});

import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { inspectQuota } from '../../functions/quota/commands/inspect.ts';
import { resourceQuotas, sharedQuotas } from '../../functions/quota/quota.ts';
import { retireCluster } from '../../functions/quota/store/pools.ts';
import { systemClock } from '../../lib/clock.ts';
import { parseQuantity } from '../../lib/kube/quantity.ts';
import {
  claims,
  namespaces,
  persistentVolumes,
  resource,
  storageClasses,
  validatingWebhooks,
} from '../../lib/kube/resources.ts';
import { keyOf } from '../../lib/runtime/request.ts';
import { startCluster } from '../support/cluster.ts';
import { unique } from '../support/scratch.ts';
import { bound, createAttributesClass, createClass } from '../support/storage.ts';
import { startStowage } from '../support/stowage.ts';
import { eventually, sleep } from '../support/wait.ts';
import { generateObjects, QUOTA_SETS } from './generated.ts';
import { burst, createQuota, createSharedQuota, newClaim, statusBecomes, verdictOn } from './support.ts';

/** Kubernetes' own quota runs in east, and is off in west. */
let east = null;
let west = null;
let stowage = null;

const IOPS = 'parameters.stowage.dev/iops';
const driver = { name: 'other.test' };

beforeAll(async () => {
  [east, west] = await Promise.all([startCluster({ builtins: true }), startCluster()]);
  const clusters = {
    east: { kubeconfig: east.kubeconfig, builtins: 'on' },
    west: { kubeconfig: west.kubeconfig, builtins: 'off' },
  };
  stowage = await startStowage({ config: { clusters, concerns: { protection: false } } });
});

afterAll(async () => {
  await stowage?.stop();
  await Promise.all([east?.stop(), west?.stop()]);
});

async function team(cluster, hard, spec = {}) {
  const labels = { team: unique('team') };
  const namespace = await cluster.namespace(labels);
  return { labels, namespace, quota: await createSharedQuota(cluster, labels, hard, spec) };
}

const classWith = async (parameters) => (await createClass(east, driver, { parameters })).metadata.name;
const attributesWith = async (parameters) => (await createAttributesClass(east, driver, parameters)).metadata.name;

describe.concurrent('a SharedQuota', () => {
  it('frees a reservation whose create never lands after its deadline, and not before', async () => {
    const { labels, namespace, quota } = await team(east, { persistentvolumeclaims: '1' });
    const other = await east.namespace(labels);
    // Another webhook, whose Service does not exist, refuses while Stowage's reserves.
    await east.kube.create(validatingWebhooks, {
      metadata: { name: unique('closed') },
      webhooks: [
        {
          name: 'closed.example.com',
          clientConfig: { service: { namespace, name: 'missing' } },
          namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
          rules: [{ operations: ['CREATE'], apiGroups: [''], apiVersions: ['v1'], resources: [claims.plural] }],
          admissionReviewVersions: ['v1'],
          sideEffects: 'None',
        },
      ],
    });
    await eventually(() =>
      expect(newClaim(east, namespace, {}, { dryRun: true })).rejects.toThrow('closed.example.com'),
    );
    const began = Date.now();
    await expect(newClaim(east, namespace, { name: 'lost' })).rejects.toThrow('closed.example.com');

    const context = { cluster: 'east', kube: east.kube, table: stowage.table, clock: systemClock };
    const report = await inspectQuota(context, { kind: 'SharedQuota', name: quota.metadata.name });
    expect(report).toMatchObject({ used: { persistentvolumeclaims: '0' }, reserved: { persistentvolumeclaims: '1' } });
    const [{ name, deadline }] = report.reservations;
    expect(name).toBe('lost');
    expect(deadline).toBeGreaterThanOrEqual(began + 60_000);

    await expect(newClaim(east, other)).rejects.toThrow(`exceeded quota: ${quota.metadata.name}`);
    // No event tells of a reservation, and the next sweep may come after its deadline. This is what a sweep sends.
    await stowage.queues.send('quota', [{ ...keyOf(sharedQuotas, quota), cluster: 'east' }]);
    await statusBecomes(east, quota, { reserved: { persistentvolumeclaims: '1' } });
    await sleep(deadline - 4000 - Date.now());
    // Under one name, since a try that is granted and then fails would hold the room against any other.
    await eventually(() => newClaim(east, other, { name: 'next' }));
    expect(Date.now()).toBeGreaterThan(deadline);
  });

  it('admits exactly 20 of 100 claims of 3,000 IOPS over five namespaces under 60k', async () => {
    const { labels, quota } = await team(east, { [IOPS]: '60k' });
    const spaces = await Promise.all([1, 2, 3, 4, 5].map(() => east.namespace(labels)));
    const storageClass = await classWith({ iops: '3000' });
    expect(await burst(100, 100, (index) => newClaim(east, spaces[index % 5], { storageClass }))).toEqual({
      201: 20,
      403: 80,
    });
    await statusBecomes(east, quota, { hard: { [IOPS]: '60k' }, used: { [IOPS]: '60k' }, reserved: { [IOPS]: '0' } });
    for (const { namespace, used } of (await east.live(sharedQuotas, quota)).status.namespaces) {
      const own = await east.kube.list(claims, { namespace });
      expect(parseQuantity(used[IOPS])).toBe(parseQuantity(own.length * 3000));
    }
  });

  it('refuses a class that does not exist or has no number, and remembers one that is deleted', async () => {
    const { namespace, quota } = await team(east, { [IOPS]: '10k' });
    const claim = (fields) => newClaim(east, namespace, fields);
    await expect(claim({ storageClass: 'later' })).rejects.toThrow('StorageClass "later" does not exist');
    await expect(claim({ volumeAttributesClassName: 'later' })).rejects.toThrow(
      'VolumeAttributesClass "later" does not',
    );
    await expect(claim({ storageClass: await classWith({ iops: 'many' }) })).rejects.toThrow(
      /iops of .* is not a number/,
    );

    const name = await classWith({ IOPS: '9000' });
    await claim({ storageClass: name, volumeAttributesClassName: await attributesWith({ throughput: '125' }) });
    await statusBecomes(east, quota, { used: { [IOPS]: '9k' } });
    await east.kube.delete(storageClasses, await east.kube.get(storageClasses, { name }));
    await expect(claim({ storageClass: await classWith({ iops: '2000' }) })).rejects.toThrow(`used: ${IOPS}=9k`);
  });

  it('charges a claim in the middle of a change the largest of its classes', async () => {
    const { namespace, quota } = await team(east, { [IOPS]: '10k' });
    const storageClass = await classWith({ iops: '8000' });
    const [slow, fastest] = await Promise.all([attributesWith({ iops: '1000' }), attributesWith({ iops: '11000' })]);
    const spec = { capacity: { storage: '1Gi' }, accessModes: ['ReadWriteOnce'], hostPath: { path: '/x' } };
    await east.kube.create(persistentVolumes, {
      metadata: { name: unique('pv') },
      spec: { ...spec, storageClassName: storageClass },
    });
    const { claim } = await bound(east, await newClaim(east, namespace, { storageClass }));
    const change = (volumeAttributesClassName) => east.edit(claims, claim, { spec: { volumeAttributesClassName } });

    await expect(change(fastest)).rejects.toThrow(`requested: ${IOPS}=3k`);
    await change(slow);
    await expect(newClaim(east, namespace, { storageClass })).rejects.toThrow(`used: ${IOPS}=8k`);
    await east.edit(claims, claim, { status: { currentVolumeAttributesClassName: slow } }, 'status');
    await newClaim(east, namespace, { storageClass });
    await statusBecomes(east, quota, { used: { [IOPS]: '9k' } });
  });

  it('ends in exact usage when namespaces are relabelled and the selector or the limits are edited', async () => {
    const { labels, namespace, quota } = await team(east, { persistentvolumeclaims: '3' });
    const outsider = await east.namespace({ tier: labels.team });
    await Promise.all([namespace, outsider, outsider].map((each) => newClaim(east, each)));
    const relabel = (name, team) => east.edit(namespaces, { metadata: { name } }, { metadata: { labels: { team } } });
    const shows = (count) => statusBecomes(east, quota, { used: { persistentvolumeclaims: count } });

    await relabel(outsider, labels.team);
    await expect(newClaim(east, namespace)).rejects.toThrow('used: persistentvolumeclaims=3');
    await shows('3');
    await relabel(outsider, null);
    await shows('1');
    const spec = {
      namespaceSelector: { matchLabels: { team: null, tier: labels.team } },
      hard: { 'requests.storage': '2Gi' },
    };
    await east.edit(sharedQuotas, quota, { spec });
    await statusBecomes(east, quota, {
      observedGeneration: 2,
      used: { persistentvolumeclaims: '2', 'requests.storage': '2Gi' },
    });
    await expect(newClaim(east, outsider)).rejects.toThrow('limited: requests.storage=2Gi');
    await newClaim(east, namespace, { storage: '1Ti' });
  });

  it('fills exactly where two selectors send it the same request', async () => {
    const { labels, namespace } = await team(east, { persistentvolumeclaims: '7' });
    await createSharedQuota(
      east,
      { ...labels, 'kubernetes.io/metadata.name': namespace },
      { 'requests.storage': '7Gi' },
    );
    expect(await burst(12, 4, () => newClaim(east, namespace))).toEqual({ 201: 7, 403: 5 });
  });

  it.each([
    [{ hard: { pods: '-1' } }, 'spec.hard.pods'],
    [{ hard: { 'count/*': '1' } }, 'qualified name'],
    [{ namespaceSelector: { matchLabels: { 'a,b': 'c' } } }, 'valid label key'],
    [{ namespaceSelector: { matchExpressions: [{ key: 'a', operator: 'In' }] } }, 'need values'],
    [{ pool: 'a#b' }, 'spec.pool'],
  ])('is refused with %j', async (spec, why) => {
    const draft = { metadata: { name: 'bad' }, spec: { namespaceSelector: {}, hard: {}, ...spec } };
    await expect(east.kube.create(sharedQuotas, draft, { dryRun: true })).rejects.toThrow(why);
  });

  it('is filled exactly by two clusters that draw on one pool at once, under the smaller limit', async () => {
    const pool = unique('pool');
    const one = await team(east, { persistentvolumeclaims: '30' }, { pool });
    const two = await team(west, { persistentvolumeclaims: '40' }, { pool });
    const create = (index) => (index % 2 ? newClaim(east, one.namespace) : newClaim(west, two.namespace));
    expect(await burst(100, 40, create)).toEqual({ 201: 30, 403: 70 });
    const { status } = await west.live(sharedQuotas, two.quota);
    expect(status.hard).toEqual({ persistentvolumeclaims: '30' });
    expect(status.conditions[1]).toMatchObject({
      status: 'False',
      message: expect.stringContaining('30 in east and 40 in west'),
    });

    await east.kube.delete(sharedQuotas, one.quota);
    await eventually(() => newClaim(west, two.namespace));
  });

  it('keeps the share of a cluster that says nothing, until it is retired', async () => {
    const pool = unique('pool');
    const { namespace } = await team(west, { persistentvolumeclaims: '3' }, { pool });
    const share = {
      'epoch|north#1': 'e',
      'seq|north#1': 1,
      'used|north#1|persistentvolumeclaims': 2e9,
      'total|persistentvolumeclaims': 2e9,
    };
    await stowage.table.update(
      { pk: `#pool#${pool}`, sk: 'counter' },
      Object.entries(share).map(([path, set]) => ({ path, set })),
    );
    await newClaim(west, namespace);
    await expect(newClaim(west, namespace)).rejects.toThrow('used: persistentvolumeclaims=3');
    expect(await retireCluster(stowage.table, pool, 'north')).toBe(1);
    expect(await burst(3, 1, () => newClaim(west, namespace))).toEqual({ 201: 2, 403: 1 });
  });

  it("leaves a ResourceQuota to Kubernetes' own controllers until its namespace is labelled", async () => {
    const namespace = await east.namespace();
    await createQuota(east, namespace, { persistentvolumeclaims: '0' });
    await eventually(() =>
      expect(newClaim(east, namespace)).rejects.toThrow(/^persistentvolumeclaims .* exceeded quota/),
    );
    const optIn = { metadata: { labels: { 'stowage.dev/quota': 'on' } } };
    expect(await verdictOn(() => east.edit(namespaces, { metadata: { name: namespace } }, optIn))).toBe('admitted');
    await eventually(() => expect(newClaim(east, namespace)).rejects.toThrow(/^admission webhook .* exceeded quota/));
  });

  it("gives the verdicts and the usage of Kubernetes' own quota", async () => {
    const exact = (text) => text.replace(/=([\w.]+)/g, (_, quantity) => `=${parseQuantity(quantity)}`);
    const run = async (cluster, specs) => {
      const namespace = await cluster.namespace();
      const quotas = await Promise.all(specs.map(({ hard, ...spec }) => createQuota(cluster, namespace, hard, spec)));
      // Kubernetes' admission reads quotas from a cache.
      await sleep(1000);
      const verdicts = [];
      for (const [index, { kind, plural, spec }] of generateObjects(4, 70).entries()) {
        const create = cluster.kube.create(resource('v1', kind, plural), {
          metadata: { namespace, name: `o${index}` },
          spec,
        });
        const why = ({ code, message }) =>
          `${code} ${exact(message.replace(/^admission webhook .*? request: |quota-\w+/g, ''))}`;
        verdicts.push(await create.then(() => 'admitted', why));
      }
      const used = async (quota) =>
        Object.entries((await cluster.live(resourceQuotas, quota)).status.used).map((pair) => exact(pair.join('=')));
      return { verdicts, usage: () => Promise.all(quotas.map(used)) };
    };
    for (const { kube } of [east, west]) {
      const overhead = { podFixed: { cpu: '250m', memory: '10Mi' } };
      await kube.create(resource('node.k8s.io/v1', 'RuntimeClass', 'runtimeclasses'), {
        metadata: { name: 'heavy' },
        handler: 'x',
        overhead,
      });
      for (const name of ['high', 'low']) {
        await kube.create(resource('scheduling.k8s.io/v1', 'PriorityClass', 'priorityclasses'), {
          metadata: { name },
          value: 1,
        });
      }
    }
    const compare = async (specs) => {
      const [theirs, ours] = await Promise.all([run(east, specs), run(west, specs)]);
      expect(ours.verdicts).toEqual(theirs.verdicts);
      await eventually(async () => expect(await ours.usage()).toEqual(await theirs.usage()));
      return ours.verdicts;
    };
    const verdicts = (await Promise.all(Object.values(QUOTA_SETS).map(compare))).flat();
    for (const kind of [/admitted/, /exceeded quota/, /must specify/]) {
      expect(verdicts.filter((verdict) => kind.test(verdict)).length).toBeGreaterThan(5);
    }
  });
});

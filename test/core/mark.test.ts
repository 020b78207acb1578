import { randomUUID } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { CONTROLLERS, controllerNamed, SETTINGS_SCHEMA } from '../../functions/index.ts';
import { admit } from '../../functions/quota/admission/admit.ts';
import { sharedQuotas } from '../../functions/quota/quota.ts';
import { resolveConfig } from '../../lib/config/resolve.ts';
import { claims, namespaces } from '../../lib/kube/resources.ts';
import { bind } from '../../lib/ledger/binding.ts';
import { advanceMark, MARK_LEASE, markLeases, readClusterRestoredAt, readMark } from '../../lib/ledger/mark.ts';
import { sweep } from '../../lib/runtime/sweep.ts';
import { ADMISSION_FORMAT } from '../../lib/runtime/webhook.ts';
import { MemoryTable } from '../faults/sim/table.ts';
import { apiInMemory, ledgerInMemory, reconcileOnce, runtimeOver } from '../support/in-process.ts';
import { claimManifest } from '../support/storage.ts';

/** Clusters in memory that share a ledger. `cold` is a new execution environment, which has checked nothing yet. */
function deployment(names = ['dev']) {
  const memory = new MemoryTable();
  const apis = Object.fromEntries(names.map((name) => [name, apiInMemory()]));
  const refusals = {};
  const clusters = Object.fromEntries(names.map((name) => [name, { kubeconfig: 'unused' }]));
  const config = resolveConfig({ builtins: false, clusters }, 'test', SETTINGS_SCHEMA);
  const connect = async (name) => async (request) => refusals[name]?.(request) ?? apis[name].handle(request, 'stowage');
  const cold = () => runtimeOver(undefined, { config, connect, table: ledgerInMemory(memory) }).runtime;
  return {
    memory,
    apis,
    refusals,
    cold,
    sweep: () => sweep(cold(), CONTROLLERS),
    restoreId: async () => (await cold().cluster('dev')).restoreId,
    backUp() {
      const items = structuredClone(memory.all());
      return () => {
        for (const item of memory.all()) memory.delete(item);
        for (const item of items) memory.put(item);
      };
    },
  };
}

describe('the mark', () => {
  it('trusts a ledger that has never had one, and then one that keeps up', async () => {
    const { restoreId, sweep, cold, apis } = deployment();
    expect(await restoreId()).toBeUndefined();
    await Promise.all([sweep(), sweep(), sweep(), restoreId(), restoreId()]);
    await sweep();
    expect(await restoreId()).toBeUndefined();
    const { count } = await readMark(await cold().cluster('dev'));
    expect(Object.values(apis.dev.find(markLeases, MARK_LEASE).metadata.annotations)).toEqual([String(count)]);
  });

  it.each([
    ['an empty ledger', 0],
    ['an older one', 2],
  ])('gives one new restore id each time that it meets %s', async (_, sweepsBefore) => {
    const { restoreId, sweep, backUp } = deployment();
    for (let turn = 0; turn < sweepsBefore; turn++) await sweep();
    const restore = backUp();
    await sweep();
    restore();
    const [first, ...others] = await Promise.all([restoreId(), restoreId(), restoreId()]);
    await sweep();
    expect([...others, await restoreId()]).toEqual([first, first, first]);
    restore();
    expect(new Set([undefined, first, await restoreId()]).size).toBe(3);
  });

  it('gives a new restore id when the cluster has gone back, and goes on from there', async () => {
    const { restoreId, sweep, apis } = deployment();
    await sweep();
    const { annotations } = apis.dev.find(markLeases, MARK_LEASE).metadata;
    await sweep().then(sweep);
    apis.dev.patch(markLeases, apis.dev.find(markLeases, MARK_LEASE), { metadata: { annotations } });
    const noticed = await restoreId();
    await sweep().then(sweep);
    expect([typeof noticed, await restoreId()]).toEqual(['string', noticed]);
  });

  describe('that a running sweep has seen', () => {
    async function sweptSinceBackup() {
      const { cold, apis, backUp } = deployment();
      const warm = cold();
      const sweepWarm = () => sweep(warm, CONTROLLERS);
      const lease = () => apis.dev.find(markLeases, MARK_LEASE);
      await sweepWarm();
      const [restoreLedger, { annotations }] = [backUp(), lease().metadata];
      await sweepWarm().then(sweepWarm);
      const restoreEtcd = () => apis.dev.patch(markLeases, lease(), { metadata: { annotations } });
      const removeLease = () => apis.dev.delete(markLeases, lease());
      return { sweepWarm, restoreLedger, restoreEtcd, removeLease, cold };
    }

    it.each([0, 1])('shows a restore of both, with the ledger %i advances behind etcd', async (behind) => {
      const { sweepWarm, restoreLedger, restoreEtcd, cold } = await sweptSinceBackup();
      restoreLedger();
      restoreEtcd();
      if (behind) await advanceMark(await cold().cluster('dev')).then(restoreLedger);
      await sweepWarm();
      const cluster = await cold().cluster('dev');
      expect(await readClusterRestoredAt(cluster)).toBeGreaterThan(0);
      await sweepWarm();
      expect((await readMark(cluster)).restore).toMatchObject({ of: 'both', era: cluster.restoreId });
    });

    it('gives no second restore id for a restore of etcd that is known', async () => {
      const { sweepWarm, restoreEtcd, cold } = await sweptSinceBackup();
      restoreEtcd();
      const { restoreId } = await cold().cluster('dev');
      await sweepWarm();
      expect([typeof restoreId, (await cold().cluster('dev')).restoreId]).toEqual(['string', restoreId]);
    });

    it('does not make a Lease that was made again look restored', async () => {
      const { sweepWarm, restoreLedger, removeLease, cold } = await sweptSinceBackup();
      restoreLedger();
      removeLease();
      await advanceMark(await cold().cluster('dev'));
      await sweepWarm();
      expect(await readClusterRestoredAt(await cold().cluster('dev'))).toBe(0);
    });
  });

  it('takes neither a sweep that died halfway, nor a Lease that may not be read, for a restore', async () => {
    const { restoreId, sweep, refusals, cold } = deployment();
    await sweep().then(sweep);
    refusals.dev = ({ method }) => (method === 'PATCH' ? { status: 500, body: 'down' } : undefined);
    for (const _ of [1, 2]) await expect(advanceMark(await cold().cluster('dev'))).rejects.toThrow('down');
    expect(await restoreId()).toBeUndefined();
    refusals.dev = ({ path }) => (path.includes('/leases') ? { status: 403, body: 'forbidden' } : undefined);
    expect(await restoreId()).toBeUndefined();
    await expect(sweep()).rejects.toThrow('forbidden');
  });

  it('does not take a cluster that was rebound for a restored one', async () => {
    const { restoreId, sweep, apis, cold } = deployment();
    await sweep().then(sweep);
    const { table, clusterUid } = await cold().cluster('dev');
    apis.dev = apiInMemory();
    await expect(restoreId()).rejects.toThrow('is halted');
    await bind(table, 'dev', apis.dev.find(namespaces, { name: 'kube-system' }).metadata.uid, clusterUid);
    await sweep().then(sweep);
    expect(await restoreId()).toBeUndefined();
  });

  it('has the sweep list the cluster at once after a restore', async () => {
    const { cold, backUp, memory } = deployment();
    const listed = () => memory.get({ pk: 'dev#cluster', sk: 'sweep' });
    await sweep(cold(), CONTROLLERS);
    const restore = backUp();
    await sweep(cold(), CONTROLLERS);
    restore();
    await sweep(cold(), CONTROLLERS);
    expect(listed().era).toEqual(expect.any(String));
  });

  it('shows an entry to be restored even to an environment that checked a moment before', async () => {
    const { cold, sweep, backUp } = deployment();
    const modify = controllerNamed('modify');
    const cluster = await cold().cluster('dev');
    const object = { kind: claims.kind, namespace: 'default', name: 'data', uid: 'uid' };
    const state = { expand: { target: '1', uncertain: false } };
    const entry = { controller: 'modify', object, revision: '1', createdAt: 0, fingerprint: '', attempts: 1, state };
    await cluster.entries.replace(modify, undefined, entry);
    const read = async () => (await reconcileOnce(cluster, modify, (scope) => scope.readEntry(), object)).state;
    const restore = backUp();
    await sweep();
    expect(await read()).toEqual(state);
    restore();
    expect(await read()).toEqual({ restored: true, expand: { target: '1', uncertain: true } });
  });
});

describe('a quota of three claims, after a restore of the ledger', () => {
  function limited(more) {
    const all = deployment(['dev', 'other']);
    const spec = { namespaceSelector: {}, hard: { persistentvolumeclaims: '3' }, ...more };
    for (const api of Object.values(all.apis)) api.create(sharedQuotas, { metadata: { name: 'all' }, spec });
    async function create(cluster) {
      const draft = claimManifest('standard');
      const object = { ...draft, metadata: { ...draft.metadata, uid: randomUUID() } };
      const { name, namespace, uid } = object.metadata;
      const resource = { group: '', version: 'v1', resource: claims.plural };
      const requests = [{ uid, operation: 'CREATE', resource, name, namespace, object }];
      const [answer] = (await admit(all.cold(), { v: ADMISSION_FORMAT, cluster, requests })).responses;
      if (answer.allowed) all.apis[cluster].create(claims, draft, { uid });
      return answer.allowed || answer.status.message;
    }
    return { ...all, create };
  }
  const pooled = () => limited({ pool: 'all' });

  it('is counted again by an environment that has granted nothing before', async () => {
    const { create, backUp, sweep } = limited({});
    expect(await create('dev')).toBe(true);
    const restore = backUp();
    expect([await create('dev'), await create('dev')]).toEqual([true, true]);
    await sweep();
    restore();
    expect(await create('dev')).toMatch(/exceeded quota/);
  });

  it.each([
    ['had a share', ['other']],
    ['has joined since', []],
  ])('counts what another cluster holds in its pool, which %s and has not noticed yet', async (_, members) => {
    const { create, backUp, sweep } = pooled();
    for (const cluster of ['dev', ...members]) expect(await create(cluster)).toBe(true);
    const restore = backUp();
    for (let held = 1 + members.length; held < 3; held++) expect(await create('other')).toBe(true);
    await sweep();
    restore();
    expect(await create('dev')).toMatch(/exceeded quota/);
  });

  it('grants nothing while a share cannot be counted, and says how to free it', async () => {
    const { create, backUp, sweep, refusals } = pooled();
    expect(await create('other')).toBe(true);
    const restore = backUp();
    await sweep();
    restore();
    refusals.other = () => ({ status: 500, body: 'down' });
    expect(await create('dev')).toMatch('stowage retire other --pool all');
    refusals.other = undefined;
    expect(await create('dev')).toBe(true);
    refusals.other = () => ({ status: 500, body: 'down' });
    expect(await create('dev')).toBe(true);
  });
});

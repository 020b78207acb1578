import { describe, expect, it } from 'vitest';
import { admit } from '../../functions/quota/admission/admit.ts';
import { getQuota } from '../../functions/quota/lookup.ts';
import { readQuota, sharedQuotas } from '../../functions/quota/quota.ts';
import { ensureRecount } from '../../functions/quota/recount/recount.ts';
import { statusPatch } from '../../functions/quota/status.ts';
import { SECOND } from '../../lib/clock.ts';
import { Expression } from '../../lib/hosts/lambda/table.ts';
import { KubeError } from '../../lib/kube/errors.ts';
import { UNIT } from '../../lib/kube/quantity.ts';
import { Model } from './model.ts';

const CLAIMS = 'persistentvolumeclaims';
const range = (count, each) => Array.from({ length: count }, (_, index) => each(index));
const limits = (count, name) => Object.fromEntries(range(count, (index) => [name(index), 5]));
const inClass = (index) => `c${index}.storageclass.storage.k8s.io/${CLAIMS}`;

/** One namespace under `quotas`, on virtual time. `alter` changes what each invocation sees of the cluster. */
function setUp(quotas, alter = (_cluster) => {}) {
  const model = new Model({ admit, ensureRecount, getQuota }, 1);
  const { world } = model;
  model.namespace('east', 'a');
  for (const [index, hard] of quotas.entries()) {
    world.add('east', 'resourcequotas', { namespace: 'a', name: `q${index}` }, { spec: { hard } });
  }
  const runtime = world.runtime.bind(world);
  world.runtime = (stalls) => {
    const real = runtime(stalls);
    const cluster = async (name) => {
      const context = await real.cluster(name);
      alter(context);
      return context;
    };
    return { ...real, cluster };
  };
  const claim = (name, storageClassName = undefined) => {
    const request = model.draft('east', 'a', name, 1);
    request.object.spec.storageClassName = storageClassName;
    return request;
  };
  const other = (resource, spec = {}) => {
    const request = claim('other');
    return { ...request, resource: { resource }, object: { ...request.object, spec } };
  };
  const submit = (requests, stalls = {}) => model.run(10 * SECOND, () => model.submit('east', requests, stalls));
  return { model, world, claim, other, submit };
}

const ALLOWED = { allowed: true };
const refused = (code, text) => ({ status: { code, message: expect.stringContaining(text) } });

describe('a request that is answered 503', () => {
  /** Only a record's put is held up, before or after it lands. */
  const FAULTS = {
    'lands late': (put, clock) => clock.sleep(7 * SECOND).then(put),
    'is answered late': (put, clock) => put().finally(() => clock.sleep(7 * SECOND)),
    'is never answered': (put) => put().then(() => new Promise(() => {})),
    'loses its answer': (put) => put().then(() => Promise.reject(new Error('the answer was lost'))),
  };
  const slowPut = (faults) => (context) => {
    const { table, clock } = context;
    const put = (item, condition) => {
      const fault = item.entries && FAULTS[faults.shift()];
      return fault ? fault(() => table.put(item, condition), clock) : table.put(item, condition);
    };
    context.table = { ...table, put };
  };

  it.for(Object.keys(FAULTS))('holds no room when its record %s', async (how) => {
    const { claim, submit } = setUp([{ [CLAIMS]: 1 }], slowPut([how]));
    expect(await submit([claim('first')])).toMatchObject([refused(503, 'could not be checked')]);
    expect(await submit([claim('second')])).toMatchObject([ALLOWED]);
  });
});

describe('a kind that cannot be listed', () => {
  it.for([
    ['fails', () => Promise.reject(new KubeError(500, { message: 'conversion webhook failed' }))],
    ['hangs', () => new Promise(() => {})],
  ])('closes only its own names when it %s', async ([, request]) => {
    const { claim, other, submit } = setUp([{ [CLAIMS]: 1, 'count/gadgets': 1 }], ({ kube }) => {
      kube.request = request;
    });
    expect(await submit([other('gadgets'), claim('p')])).toMatchObject([refused(403, 'status unknown'), ALLOWED]);
  });

  it('fails no request of the batch that another quota limits', async () => {
    const { claim, other, submit } = setUp([{ pods: 1 }, { [CLAIMS]: 1 }], ({ kube }) => {
      const { list } = kube;
      kube.list = (kind, options) =>
        kind.plural === 'pods' ? Promise.reject(new Error('too large')) : list(kind, options);
    });
    const answers = await submit([other('pods', { containers: [] }), claim('p')]);
    expect(answers).toMatchObject([refused(503, 'too large'), ALLOWED]);
  });
});

describe('a quota with many names', () => {
  /** Refuses what DynamoDB refuses. */
  const within4Kb = (context) => {
    const { table } = context;
    const update = async (key, changes, condition) => {
      const expression = new Expression();
      const texts = [expression.update(changes), expression.condition(condition)];
      if (texts.some((text) => text.length > 4096)) throw new Error('Expression size has exceeded the maximum');
      return table.update(key, changes, condition);
    };
    context.table = { ...table, update };
  };
  const store = (world, count) =>
    range(count, (index) =>
      world.add('east', CLAIMS, { namespace: 'a', name: `old${index}` }, { spec: { storageClassName: `c${index}` } }),
    );

  it('recounts 400 of them at once, and admits a batch that raises 100', async () => {
    const { world, claim, submit } = setUp([limits(400, inClass)], within4Kb);
    store(world, 400);
    const answers = await submit(range(100, (index) => claim(`new${index}`, `c${index}`)));
    expect(answers).toMatchObject(range(100, () => ALLOWED));
    const counter = world.table.all().find(({ sk }) => sk === 'counter');
    const totals = range(400, (index) => BigInt(counter[`total|${inClass(index)}`]) / UNIT);
    expect(totals).toEqual(range(400, (index) => (index < 100 ? 2n : 1n)));
  });

  it('says so when more are in use than a counter holds', async () => {
    const { world, claim, submit } = setUp([limits(1000, inClass)], within4Kb);
    store(world, 1000);
    expect(await submit([claim('p', 'c0')])).toMatchObject([refused(503, '1000 names of q0 are in use')]);
  });

  it('refuses only the request that raises more of them than one grant holds', async () => {
    const { claim, other, submit } = setUp(
      [{ [CLAIMS]: 1, ...limits(100, (index) => `requests.example.com/r${index}`) }],
      within4Kb,
    );
    const pod = (count) =>
      other('pods', { containers: [{ resources: { requests: limits(count, (index) => `example.com/r${index}`) } }] });
    const answers = await submit([pod(100), pod(70), claim('p')]);
    expect(answers).toMatchObject([refused(403, 'at most 70 of its names'), ALLOWED, ALLOWED]);
  });

  it('lists no more than 300 kinds, and refuses the others', async () => {
    let discoveries = 0;
    const { claim, other, submit } = setUp(
      [{ [CLAIMS]: 1, ...limits(8000, (index) => `count/k${index}`) }],
      ({ kube }) => {
        kube.request = async () => void discoveries++;
      },
    );
    expect(await submit([other('k999'), claim('p')])).toMatchObject([refused(403, 'only the first 300'), ALLOWED]);
    expect(discoveries).toBeLessThan(300);
  });

  it('has a status that etcd stores, over 500 namespaces', () => {
    const hard = limits(50, (index) => `a-class-with-a-long-name-${inClass(index)}`);
    const namespaces = range(500, (index) => `team-${index}`);
    const quota = { ...readQuota(sharedQuotas, { metadata: { name: 'q', uid: 'q' }, spec: { hard } }), namespaces };
    const statusWith = (names) => {
      const used = new Map(names.map((name) => [name, UNIT]));
      const observedByNamespace = new Map(namespaces.map((namespace) => [namespace, used]));
      const counter = { total: used, members: new Map() };
      const recount = {
        quota,
        counter,
        observed: used,
        counted: used,
        observedByNamespace,
        unlisted: [],
        problems: [],
      };
      return statusPatch(recount, 'east', 0).status;
    };
    const [sparse, dense] = [statusWith(Object.keys(hard).slice(0, 2)), statusWith(Object.keys(hard))];
    for (const status of [sparse, dense]) expect(JSON.stringify(status).length).toBeLessThan(2 ** 20);
    expect(sparse.namespaces).toHaveLength(500);
    expect(Object.keys(dense.namespaces[0].used)).toHaveLength(50);
  });
});

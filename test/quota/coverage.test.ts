import { expect, it } from 'vitest';
import { admit } from '../../functions/quota/admission/admit.ts';
import { NOT_EXEMPT, OPT_IN_LABEL } from '../../functions/quota/quota.ts';
import { planHooks, uncovered } from '../../functions/quota/webhook-config/coverage.ts';
import { recordingSync } from '../../functions/quota/webhook-config/last-sync.ts';
import { coverageOfHook, enforcingHook } from '../../functions/quota/webhook-config/rules.ts';
import { SECOND } from '../../lib/clock.ts';
import { requirementsOf, selects } from '../../lib/kube/selectors.ts';
import { Model } from './model.ts';

const NAME = 'kubernetes.io/metadata.name';
const MAIN = { name: 'main', clientConfig: { caBundle: 'x'.repeat(3200) } };
const times = (length, make) => Array.from({ length }, (_, index) => make(index));
const wanting = (matchLabels, ...resources) => ({
  selector: [NOT_EXEMPT, ...requirementsOf({ matchLabels })],
  resources,
});

/** Checks that the hooks can be stored and miss nothing. Returns a function that lists what a namespace sends them. */
function plan(wanted) {
  const hooks = planHooks(wanted).map((each) => enforcingHook(MAIN, each));
  expect(JSON.stringify(hooks).length).toBeLessThan(1e6);
  expect(new Set(hooks.map(({ name }) => name)).size).toBe(hooks.length);
  const present = hooks.map(coverageOfHook);
  expect(wanted.flatMap((each) => uncovered(each, present))).toEqual([]);
  return (labels) => present.filter(({ selector }) => selects(selector, labels)).flatMap(({ resources }) => resources);
}

it('sends the webhook from each namespace just the kinds that its quotas limit', () => {
  const seen = plan([
    wanting({ [NAME]: 'a' }, 'configmaps'),
    wanting({ [NAME]: 'a' }, 'jobs.batch'),
    wanting({ [NAME]: 'b' }, 'secrets'),
    wanting({ [NAME]: 'c' }, 'secrets'),
  ]);
  const perNamespace = ['a', 'b', 'c', 'd'].map((name) => seen({ [NAME]: name }));
  expect(perNamespace).toEqual([['configmaps', 'jobs.batch'], ['secrets'], ['secrets'], []]);
});

it('joins selectors that differ in one label, without covering more', () => {
  const seen = plan(
    times(1100, (index) => wanting({ app: `a${index}`, stage: index % 2 ? 'prod' : 'test' }, 'secrets')),
  );
  expect(seen({ app: 'a1', stage: 'prod' })).toEqual(['secrets']);
  expect(seen({ app: 'a1', stage: 'test' })).toEqual([]);
});

it('covers more, and never less, when the exact hooks cannot be stored', () => {
  const seen = plan(times(1100, (index) => wanting({ [`label-${index}`]: 'yes' }, 'secrets')));
  for (const index of [0, 550, 1099]) expect(seen({ [`label-${index}`]: 'yes' })).toContain('secrets');
  expect(seen({ [NAME]: 'kube-system' })).toEqual([]);
  expect(seen({ [NAME]: 'stowage-trash' })).toEqual([]);
});

it('keeps tenants who name thousands of kinds from widening what any other namespace sends', () => {
  const odd = (name, count) => wanting({ [NAME]: name }, ...times(count, (kind) => `k${kind}.${name}.example.com`));
  const ordinary = times(1000, (index) => wanting({ [NAME]: `n${index}` }, 'secrets'));
  const seen = plan([odd('huge', 8000), ...times(200, (index) => odd(`odd${index}`, 90)), ...ordinary]);
  expect(seen({ [NAME]: 'huge' })).toContain('*');
  expect(seen({ [NAME]: 'n7' })).toEqual(['secrets']);
  expect(seen({ [NAME]: 'free' })).toEqual([]);
});

it('finds the kinds that the hooks miss in some namespace of a quota', () => {
  const present = [wanting({ team: 'a' }, 'secrets'), wanting({ team: 'a', stage: 'prod' }, 'configmaps')];
  expect(uncovered(wanting({ team: 'a' }, 'secrets', 'configmaps'), present)).toEqual(['configmaps']);
  expect(uncovered(wanting({ team: 'b' }, 'secrets'), present)).toEqual(['secrets']);
});

/** Asks admission alone. The model would take every allowed write for a claim, and check it against the limits. */
async function review({ world }, requests, ports = {}) {
  const result = admit({ ...world.runtime(), ...ports }, { v: 1, cluster: 'east', requests });
  await world.scheduler.run(7 * SECOND, () => undefined);
  return (await result).responses;
}

it("leaves a ResourceQuota's kind that it fails to list to Kubernetes, where Kubernetes' own quota runs", async () => {
  const model = new Model({ admit }, 1);
  const runtime = model.world.runtime.bind(model.world);
  model.world.runtime = (stalls) => {
    const real = runtime(stalls);
    const cluster = async (name) => ({ ...(await real.cluster(name)), settings: { builtins: true, concerns: {} } });
    return { ...real, cluster };
  };
  model.namespace('east', 'a', { [OPT_IN_LABEL]: 'on' });
  model.limit('east', 'a', { persistentvolumeclaims: 0, secrets: 10 });
  const secret = { ...model.draft('east', 'a', 'key', 1), resource: { resource: 'secrets' } };
  const answers = await review(model, [secret, model.draft('east', 'a', 'p', 1)]);
  expect(answers).toMatchObject([
    { allowed: true },
    { status: { message: expect.stringContaining('exceeded quota') } },
  ]);
});

it.each([
  ['resourcequotas', '', 'a'],
  ['namespaces', '', 'a'],
  ['sharedquotas', 'stowage.dev', undefined],
])('accepts a new limit on %s only while the quota function answers', async (resource, group, namespace) => {
  const model = new Model({ admit }, 1);
  const { scheduler } = model.world;
  model.namespace('east', 'a');
  const cluster = await model.world.runtime().cluster('east');
  const working = async () => void scheduler.after(2 * SECOND, () => recordingSync(cluster, async () => {}));
  const silent = async () => {};
  const limit = { ...model.draft('east', namespace, 'limit', 1), resource: { resource, group } };
  const submit = (send) => review(model, [limit, model.draft('east', 'a', 'claim', 1)], { queues: { send } });
  const refused = { status: { code: 503, message: expect.stringMatching(/would not be enforced.*did not answer/) } };

  expect(await submit(silent)).toMatchObject([refused, { allowed: true }]);
  expect(await submit(working)).toMatchObject([{ allowed: true }, { allowed: true }]);
  expect(await submit(silent)).toMatchObject([{ allowed: true }, { allowed: true }]);
  await scheduler.run(15 * SECOND);
  expect(await submit(silent)).toMatchObject([refused, { allowed: true }]);
});

it.each([
  ['its namespace was labelled out and in again', (_, namespace) => (namespace.metadata.resourceVersion = '3')],
  ["someone edited the webhook's configuration", (world) => world.webhookConfiguration.metadata.generation++],
])('counts again before it grants, if %s', async (_, interrupt) => {
  const model = new Model({ admit }, 1);
  const namespace = model.namespace('east', 'a');
  model.limit('east', undefined, { persistentvolumeclaims: 2 });
  const submit = (name) => review(model, [model.draft('east', 'a', name, 1)]);
  expect(await submit('first')).toMatchObject([{ allowed: true }]);

  interrupt(model.world, namespace);
  const { metadata, spec } = model.draft('east', 'a', 'unreviewed', 1).object;
  model.world.add('east', 'persistentvolumeclaims', metadata, { spec });
  expect(await submit('third')).toMatchObject([{ status: { message: expect.stringContaining('exceeded quota') } }]);
});

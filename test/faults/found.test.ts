import { expect, it } from 'vitest';
import { admit } from '../../functions/quota/admission.ts';
import { resourceQuotas } from '../../functions/quota/quota.ts';
import { ADMISSION_FORMAT } from '../../lib/admission.ts';
import { SECOND } from '../../lib/clock.ts';
import { everyCall, runSchedule } from './schedule.ts';
import { reviewOf } from './sim/admission.ts';
import { mergePatch } from './sim/api-rules.ts';
import { CALM } from './sim/faults.ts';
import { World } from './sim/world.ts';
import { claimDraft } from './user.ts';

/** Faults that the campaign has found. They are named by their kind of call, since a call's number can change. */
it.each([
  ['a Secret whose create lands late does not outlive its client', 'storage-client', 'api POST secrets', 'late-write'],
])('%s', async (_, concern, site, wanted) => {
  const schedules = await everyCall(concern);
  const matching = schedules.filter(({ call, fault }) => call?.site === `${concern}: ${site}` && fault === wanted);
  expect(matching).not.toEqual([]);
  for (const { name } of matching) expect((await runSchedule(name)).violation, name).toBeUndefined();
});

it('a second create of one name does not crowd out the claim behind it in the batch', async () => {
  const world = new World({ seed: 1, plan: CALM, concerns: ['quota'], settings: { builtins: 'off' } });
  const metadata = { name: 'three', namespace: 'default' };
  world.api.create(resourceQuotas, { metadata, spec: { hard: { persistentvolumeclaims: '3' } } });
  const lambda = world.deploy('quota-admission', (runtime) => (event) => admit(runtime, event));
  const allowed = async (...names: string[]) => {
    const claims = names.map((name) => mergePatch(claimDraft(name), { metadata: { uid: world.random.uuid() } }));
    const requests = claims.map((claim) => reviewOf(world.random.uuid(), claim));
    const invocation = lambda.invoke({ v: ADMISSION_FORMAT, cluster: world.cluster, requests });
    await world.scheduler.run(10 * SECOND);
    return (await invocation).result.responses.map((response) => response.allowed);
  };
  for (const name of ['p', 'p', 'q']) expect(await allowed(name)).toEqual([true]);
  expect(await allowed('p', 'r', 's')).toEqual([true, true, false]);
});

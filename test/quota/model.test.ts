import { describe, expect, it } from 'vitest';
import { admit } from '../../functions/quota/admission/admit.ts';
import { calculateUsage } from '../../functions/quota/recount/calculate-usage.ts';
import { SECOND } from '../../lib/clock.ts';
import { explore, Model } from './model.ts';
import { loadQuotaCode, MUTANTS } from './mutants.ts';
import { RACES, runRace } from './races.ts';

async function firstViolation(code, schedules: number) {
  for (const race of Object.keys(RACES)) {
    const violation = await runRace(code, race);
    if (violation) return violation;
  }
  for (let seed = 1; seed <= schedules; seed++) {
    const violation = await explore(code, seed);
    if (violation) return violation;
  }
  return undefined;
}

describe('the quota protocol', () => {
  it('never lets a quota or a pool be exceeded, and ends exact', async () => {
    expect(await firstViolation(await loadQuotaCode(), 60)).toBeUndefined();
  });

  it.for(Object.entries(MUTANTS))('breaks without the rule that %s', async ([, edits]) => {
    expect(await firstViolation(await loadQuotaCode(edits), 300)).toBeDefined();
  });

  it('does not refuse a request for the place of a repeated name ahead of it', async () => {
    const model = new Model({ admit }, 1);
    model.namespace('east', 'a');
    model.limit('east', 'a', { persistentvolumeclaims: 3 });
    const submit = (...names) =>
      model.run(5 * SECOND, () =>
        model.submit(
          'east',
          names.map((name) => model.draft('east', 'a', name, 1)),
        ),
      );
    await submit('s', 'q');
    // A new name under the quota forces a recount ahead of the batch.
    model.world.list('east', 'resourcequotas')[0].spec.hard = { persistentvolumeclaims: 3, 'requests.storage': 9 };
    expect(await submit('s', 'p')).toMatchObject([{ allowed: true }, { allowed: true }]);
  });

  it("refuses a request that fits for no longer than the last recount's clock was ahead", async () => {
    const model = new Model(await loadQuotaCode(), 1);
    model.namespace('east', 'a');
    model.limit('east', 'a', { persistentvolumeclaims: 1 });
    const submit = (name) => model.run(5 * SECOND, () => model.submit('east', [model.draft('east', 'a', name, 1)]));
    await submit('old');
    model.world.skew = 5 * SECOND;
    await model.run(SECOND, () => model.recount(model.quotas[0]));
    model.world.skew = 0;
    model.world.list('east', 'persistentvolumeclaims').pop();
    expect(await submit('new')).toMatchObject([{ status: { code: 403 } }]);
    expect(await submit('new')).toMatchObject([{ allowed: true }]);
  });

  it('refuses only the kind that it may not list', async () => {
    const model = new Model({ admit }, 1);
    model.namespace('east', 'a');
    model.limit('east', 'a', { persistentvolumeclaims: 3, secrets: 3 });
    const secret = { ...model.draft('east', 'a', 'key', 1), resource: { resource: 'secrets' } };
    const answers = await model.run(5 * SECOND, () => model.submit('east', [secret, model.draft('east', 'a', 'p', 1)]));
    expect(answers).toMatchObject([
      { status: { code: 403, message: expect.stringMatching(/status unknown for quota: .*, resources: secrets/) } },
      { allowed: true },
    ]);
  });

  it('answers a lone request after two writes, and a burst with fewer writes than requests', async () => {
    const model = new Model(await loadQuotaCode(), 1);
    model.namespace('east', 'a');
    model.limit('east', 'a', { persistentvolumeclaims: 50 });
    await model.run(SECOND, () => model.recount(model.quotas[0]));
    const writesFor = async (count) => {
      const before = model.world.writes;
      const drafts = Array.from({ length: count }, () => model.draft('east', 'a', model.world.random.uuid(), 1));
      const answers = await model.run(10 * SECOND, () => model.submit('east', drafts));
      return { writes: model.world.writes - before, admitted: answers.filter(({ allowed }) => allowed).length };
    };
    expect(await writesFor(1)).toEqual({ writes: 2, admitted: 1 });
    const burst = await writesFor(100);
    expect(burst.admitted).toBe(49);
    expect(burst.writes).toBeLessThan(10);
  });
});

it('counts a late update to an old version, but lets no other request lean on it', () => {
  const storage = (amount) => new Map([['requests.storage', BigInt(amount)]]);
  const x = { resource: 'persistentvolumeclaims', namespace: 'a', name: 'x', uid: 'x' };
  const { counted, paidByObject } = calculateUsage({
    quota: { hard: storage(20), namespaces: ['a'], resources: [x.resource] },
    beforeList: { at: 0, seq: 1 },
    objects: [{ ...x, resourceVersion: '2', usage: storage(2) }],
    records: [{ number: 2, reservations: new Map([['0', { ...x, replaces: '1', usage: storage(11), deadline: 1 }]]) }],
  });
  expect([counted, ...paidByObject.values()]).toEqual([storage(11), storage(2)]);
});

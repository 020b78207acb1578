import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { describe, expect, it } from 'vitest';
import { loadQuotaCode, MUTANTS } from '../quota/mutants.ts';
import { SABOTAGE } from './sabotage.ts';
import { runSchedule } from './schedule.ts';
import { SOAK_SABOTAGE } from './soak/sabotage.ts';

// The long tests show that each removed safeguard is missed. These show quickly that it is still removed after a rename.

const MOST_SCHEDULES = 30;

/** Ports that add to `traffic` each request to the API server with its answer, and each write to the ledger. */
function recording(ports, traffic: Set<string>) {
  const record = (...parts) =>
    traffic.add(JSON.stringify(parts, (_, part) => (typeof part === 'bigint' ? `${part}` : part)));
  const write =
    (method) =>
    (...args) =>
      record(method, args) && ports.table[method](...args);
  return {
    ...ports,
    table: { ...ports.table, put: write('put'), update: write('update') },
    async connect() {
      const transport = await ports.connect();
      return async (request) => {
        const response = await transport(request);
        record(request, response);
        return response;
      };
    },
  };
}

/** Whether, in one of the scenario's first schedules, the sabotage alters a call or removes a policy of the cluster. */
async function altersAnything({ scenario, sabotage }) {
  for (let seed = 1; seed <= MOST_SCHEDULES; seed++) {
    const [inside, outside] = [new Set<string>(), new Set<string>()];
    let removedPolicy = false;
    const observed = (ports, world) => {
      const policies = world.api.policies.size;
      const sabotaged = sabotage(recording(ports, outside), world);
      removedPolicy ||= world.api.policies.size < policies;
      return recording(sabotaged, inside);
    };
    await runSchedule(`${scenario}/${seed}`, { sabotage: observed });
    if (removedPolicy || inside.symmetricDifference(outside).size > 0) return true;
  }
  return false;
}

describe("quota's mutants", () => {
  it.for(Object.entries(MUTANTS))('finds the rule that %s', async ([, edits]) => {
    await expect(loadQuotaCode(edits)).resolves.toHaveProperty('admit');
  });

  it.for([
    ['text that is gone', ['store/counter.ts', 'no such text', ''], '0 times'],
    ['text that is repeated', ['store/counter.ts', 'const ', 'let '], 'times, not once'],
    ['a name that is gone', ['store/counter.ts', 'value: room', 'value: noSuchName'], 'does not have: noSuchName'],
    ['a file that is gone', ['no-such-file.ts', 'text', ''], 'does not run no-such-file.ts'],
  ])('refuses a mutant with %s', async ([, edit, message]) => {
    await expect(loadQuotaCode([edit])).rejects.toThrow(message);
  });
});

describe("the simulation's sabotage", () => {
  it.for(Object.entries(SABOTAGE))('finds the %s', async ([, entry]) => {
    expect(await altersAnything(entry)).toBe(true);
  });

  it('tells a sabotage that alters nothing', async () => {
    expect(await altersAnything({ scenario: 'protection', sabotage: (ports) => ports })).toBe(false);
  });
});

it.for(Object.entries(SOAK_SABOTAGE))("the soak's sabotage finds the %s", async ([, env]) => {
  await expect(promisify(execFile)(process.execPath, ['--eval', ''], { env })).resolves.toBeDefined();
});

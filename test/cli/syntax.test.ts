import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { fromKubectlSyntax, globalOptions } from '../../cli/kubectl-syntax.ts';
import { createProgram } from '../../cli/program.ts';
import { dev } from '../../dev/command.ts';
import { toYaml } from '../../lib/commands/format.ts';
import { ownVersion } from '../../lib/package-file.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { runStowage } from './run.ts';

const home = scratchDirectory();
afterAll(home.remove);

/** What the command's action would be given. It throws what the user would be told. */
async function parsed(line: string) {
  const program = createProgram(dev);
  let given = null;
  for (const command of [program, ...program.commands]) {
    command.exitOverride().configureOutput({ writeErr: () => {} });
    if (command === program) continue;
    command.action(() => {
      given = { command: command.name(), args: command.args, ...command.opts() };
    });
  }
  await program.parseAsync(fromKubectlSyntax(program, line.split(' ')), { from: 'user' });
  return given;
}

const has = (command, flag: string) => command.options.some(({ long }) => long === flag);

describe("kubectl's syntax", () => {
  it.each([
    ['status -o=json', { output: 'json' }],
    ['status -ojson -n=shop', { output: 'json', namespace: 'shop' }],
    ['-n shop status -o yaml', { command: 'status', namespace: 'shop', output: 'yaml' }],
    ['--context=a=b -nshop -o=json status', { context: 'a=b', namespace: 'shop', output: 'json' }],
    ['--context status -n doctor explain pvc/a', { command: 'explain', context: 'status', args: ['pvc/a'] }],
    ['-n a status -n b', { namespace: 'b' }],
    ['status --context -o=json', { context: '-o=json', output: 'table' }],
    ['status -Ao=json', { allNamespaces: true, output: 'json' }],
    ['-A resync pvc -l=app=db', { allNamespaces: true, selector: 'app=db', args: ['pvc'] }],
    ['resync pvc -lapp=db', { selector: 'app=db' }],
    ['explain -- -o=json', { args: ['-o=json'], output: 'table' }],
    ['rebind --yes=true', { yes: true }],
    ['deploy --dry-run', { dryRun: true }],
    ['redrive --dry-run=client', { dryRun: true }],
  ])('reads %s', async (line, expected) => expect(await parsed(line)).toMatchObject(expected));

  it('turns a switch off', async () => {
    expect(await parsed('rebind --yes --yes=false --dry-run=none')).toEqual(await parsed('rebind'));
  });

  it.each([
    ['rebind --yes=no', /unknown option '--yes=no'/],
    ['-n shop deploy', /unknown option '-n'/],
    ['--context a remove --yes', /unknown option '--context'/],
    ['-n shop stauts', /unknown command 'stauts'/],
    ['status -n=', /expected the name of a namespace/],
    ['status -n shop -A', /cannot be used with/],
    ...['uninstall', 'rebind', 'redrive', 'adopt a', 'release a', 'retire a --pool b'].map((line) => [
      `-n shop ${line}`,
      /-n cannot limit it/,
    ]),
  ])('refuses %s', (line, why) => expect(parsed(line)).rejects.toThrow(why));

  it('takes each global flag before the command as it does after it', async () => {
    const values = { '--output': 'json', '--request-timeout': '5s', '--server': 'https://127.0.0.1:1' };
    for (const { long, required } of globalOptions()) {
      const flag = required ? `${long} ${values[long] ?? '1'}` : long;
      expect(await parsed(`${flag} status`)).toEqual(await parsed(`status ${flag}`));
    }
  });

  it('gives --dry-run to every command with --yes, and refuses both at once', async () => {
    const confirmed = createProgram(dev).commands.filter((command) => has(command, '--yes'));
    expect(confirmed.map((command) => command.name())).toEqual(expect.arrayContaining(['trash', 'remove', 'settle']));
    for (const command of confirmed) {
      const operands = command.registeredArguments.map(({ argChoices }) => argChoices?.[0] ?? 'a');
      const line = [command.name(), ...operands, '--dry-run'].join(' ');
      expect(await parsed(line)).not.toHaveProperty('yes');
      await expect(parsed(`${line} --yes`)).rejects.toThrow(/cannot be used with/);
    }
  });
});

describe('-o yaml', () => {
  it('is on every command that has -o json', () => {
    const choices = createProgram(dev).commands.flatMap(({ options }) => options.map(({ argChoices }) => argChoices));
    expect(choices.filter((each) => each?.includes('json') && !each.includes('yaml'))).toEqual([]);
  });

  it.each(['1.1', '1.2'])('gives a reader of YAML %s the data of -o json', (version) => {
    const texts = [
      'no',
      'y',
      'On',
      'null',
      '~',
      '',
      '1e3',
      '0o17',
      '017',
      '1_000',
      '1:30',
      '2027-01-02',
      '<<',
      'a\n\n',
    ];
    const data = { texts, no: [1e-7, 0.5, true, null], gone: undefined, same: texts, at: new Date(0) };
    expect(parse(toYaml(data), { version })).toEqual(JSON.parse(JSON.stringify(data)));
  });

  it("quotes what only other readers misread, and escapes the terminal's controls", () => {
    expect(toYaml(['=', '0X1F', 'a\u2028b', 'a\u009b\u001bb', 1e-7, 'a: 1e-7']).split('\n')).toEqual([
      '- "="',
      '- "0X1F"',
      '- "a\\u2028b"',
      '- "a\\u009b\\u001bb"',
      '- 1.0e-7',
      '- "a: 1e-7"',
    ]);
  });
});

it('groups the help by task', () => {
  const help = createProgram(dev).helpInformation();
  expect(help).toMatch(/waste and risk:\n {2}audit .*Repair stuck work:\n {2}resync .*Other commands:.* {2}help /s);
  expect(help).not.toMatch(/^Commands:/m);
});

it('prints its version without a cluster', async () => {
  const empty = join(home.path, 'empty');
  writeFileSync(empty, '');
  const [client, both] = await Promise.all([
    runStowage(home.path, ['version', '--client']),
    runStowage(home.path, ['--kubeconfig', empty, 'version', '-o=yaml']),
  ]);
  expect(client).toEqual({ code: 0, stdout: `Client version: ${ownVersion()}\n`, stderr: '' });
  expect([both.code, parse(both.stdout)]).toEqual([
    0,
    { client: { version: ownVersion() }, installed: { reason: expect.any(String) } },
  ]);
});

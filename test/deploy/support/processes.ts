import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { unzipSync } from 'fflate';
import { eventually } from '../../support/wait.ts';
import { credentialsOf } from './aws.ts';
import { DUMMY_AWS } from './package.ts';

/** Ends a child if the test process dies first. */
const TETHER = 'data:text/javascript,process.on("disconnect",()=>process.exit(1))';

const RUNTIME = `
  const [file, exported] = process.env._HANDLER.split('.');
  const loaded = import('./' + file + '.mjs');
  process.on('message', async ({ id, event, deadline }) => {
    const context = { awsRequestId: id, getRemainingTimeInMillis: () => deadline - Date.now() };
    await loaded.then((module) => module[exported](event, context)).then(
      (result) => process.send({ id, result }),
      (error) => process.send({ id, error: error.message }),
    );
  });`;

/** Node with no environment but `env`, and the JSON lines that it prints. */
export function startNode(args: string[], env, cwd?: string) {
  const child = spawn(process.execPath, ['--import', TETHER, ...args], {
    cwd,
    env: { ...DUMMY_AWS, ...env },
    stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
  });
  const lines = [];
  for (const input of [child.stdout, child.stderr]) {
    createInterface({ input }).on('line', (line) => {
      if (process.env.STOWAGE_TEST_LOGS) console.error(line);
      lines.push(line.startsWith('{') ? JSON.parse(line) : { msg: line });
    });
  }
  const exited = once(child, 'close');
  /** The ports of a program of the image. */
  const listening = () =>
    eventually(() => lines.find(({ msg }) => msg === 'listening') ?? Promise.reject(new Error(JSON.stringify(lines))));
  return { child, lines, exited, listening, stop: () => child.kill('SIGKILL') && exited };
}

/** A function of the template, run from its unpacked zip under its own role. */
export function startFunction({ Handler, Role, Timeout, Environment }, zip: Uint8Array, directory: string, env) {
  for (const [name, bytes] of Object.entries(unzipSync(zip))) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), bytes);
  }
  const own = { ...Environment.Variables, ...credentialsOf(Role), _HANDLER: Handler, ...env };
  const node = startNode(['--input-type=module', '--eval', RUNTIME], own, directory);
  const waiting = new Map();
  const results = [];
  node.child.on('message', ({ id, ...outcome }) => waiting.get(id)(outcome));

  const invoke = async (event) => {
    const id = randomUUID();
    const answered = new Promise((resolve) => waiting.set(id, resolve));
    node.child.send({ id, event, deadline: Date.now() + Timeout * 1000 });
    const { result, error } = await Promise.race([answered, node.exited.then(() => ({ error: 'the process ended' }))]);
    if (error) throw new Error(error);
    results.push(result);
    return result;
  };
  return { ...node, invoke, results };
}

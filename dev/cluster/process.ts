import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { basename } from 'node:path';

export interface Child {
  /** Resolves, with the end of its log, if the program ends without being asked to. */
  failed: Promise<Error>;
  stop(): Promise<void>;
}

/**
 * The shell kills the program when the pipe from this process closes, which happens however this process ends.
 * SIGKILL loses nothing: etcd has synced all that it acknowledged, and the others hold no state.
 */
const KILL_WITH_PARENT = `
exec 3<&0
"$@" 3<&- &
program=$!
{ read -r _ <&3; kill -9 "$program"; } &
watcher=$!
wait "$program"
kill "$watcher" 2>/dev/null
wait
`;

/** Starts a program that cannot outlive this process. */
export function startChild(program: string, args: string[], logFile: string, env = process.env): Child {
  const log = openSync(logFile, 'w');
  // A process group of its own keeps Ctrl-C from ending it before its clients have finished.
  const shell = spawn('sh', ['-c', KILL_WITH_PARENT, 'sh', program, ...args], {
    stdio: ['pipe', log, log],
    detached: true,
    env,
  });
  closeSync(log);
  const exited = once(shell, 'exit');
  const failure = Promise.withResolvers<Error>();
  let stopping = false;
  void exited.then(() => {
    if (stopping) return;
    const tail = readFileSync(logFile, 'utf8').trimEnd().split('\n').slice(-5).join('\n');
    failure.resolve(new Error(`${basename(program)} ended. ${logFile} says:\n${tail}`));
  });
  return {
    failed: failure.promise,
    async stop() {
      stopping = true;
      shell.stdin?.destroy();
      await exited;
    },
  };
}

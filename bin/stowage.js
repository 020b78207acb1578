#!/usr/bin/env node
// The installed command. It starts on whatever Node the machine has, from 20 up.
if (Number.parseInt(process.versions.node, 10) < 24) {
  const { rerunOnOwnNode } = await import('./own-node.js');
  await rerunOnOwnNode();
} else {
  // The launcher above this process was killed, and could not pass a signal on.
  if (process.env.STOWAGE_LAUNCHED) process.once('disconnect', () => process.kill(process.pid)).channel?.unref();
  await import('../dist/cli/main.mjs');
}

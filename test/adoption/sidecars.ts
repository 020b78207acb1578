import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { credentials } from '@grpc/grpc-js';
import { CsiBackend } from '../../lib/backends/csi/backend.ts';
import { systemClock } from '../../lib/clock.ts';
import { standbysOf } from '../support/standby.ts';

/** Set it to a folder that holds csi-provisioner, csi-resizer or both, to run against those in place of the standbys. */
export const REAL_SIDECARS = process.env.STOWAGE_TEST_SIDECARS;

/** As a kubelet would, it starts the program again whenever it exits. */
async function keepRunning(program: string, flags: string[], signal: AbortSignal) {
  while (!signal.aborted) {
    const child = spawn(program, flags, {
      stdio: process.env.STOWAGE_TEST_LOGS ? 'inherit' : 'ignore',
      signal,
      killSignal: 'SIGKILL',
    });
    await once(child, 'exit').catch(() => {});
    await systemClock.sleep(1000, signal);
  }
}

/** Starts a driver's two sidecars, with their Leases in kube-system. Returns the function that stops them. */
export function startSidecars(cluster, driver) {
  const stopping = new AbortController();
  const flags = [
    `--csi-address=${driver.endpoint}`,
    `--kubeconfig=${cluster.kubeconfig}`,
    '--leader-election',
    '--leader-election-namespace=kube-system',
    '--kube-api-qps=50',
  ];
  const backend = new CsiBackend(driver.name, driver.endpoint, credentials.createInsecure());
  const standbys = standbysOf({ kube: cluster.kube, clock: systemClock, backend, driver: driver.name }, 'kube-system');
  for (const [index, name] of ['csi-provisioner', 'csi-resizer'].entries()) {
    const program = REAL_SIDECARS && join(REAL_SIDECARS, name);
    if (program && existsSync(program)) void keepRunning(program, flags, stopping.signal);
    else void standbys[index].run(stopping.signal);
  }
  return () => stopping.abort();
}

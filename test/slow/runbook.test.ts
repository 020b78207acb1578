import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, describe, expect, it, onTestFinished } from 'vitest';
import { kubernetesPrograms } from '../../dev/cluster/programs.ts';
import { CONTROLLERS } from '../../functions/index.ts';
import { sidecarLeases } from '../../lib/adoption/election.ts';
import { findProblems } from '../../lib/health/run-probe.ts';
import { mutatingWebhooks, resource, validatingWebhooks } from '../../lib/kube/resources.ts';
import { startSidecars } from '../adoption/sidecars.ts';
import { runStowage } from '../cli/run.ts';
import { startChartCluster } from '../deploy/support/chart-cluster.ts';
import { writeFiles } from '../deploy/support/files.ts';
import { wayOut } from '../health/runbook.ts';
import { createQuota } from '../quota/support.ts';
import { connectTo } from '../support/cluster.ts';
import { startHarness } from '../support/harness.ts';
import { runtimeOver } from '../support/in-process.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { bound, createClaim, createClass } from '../support/storage.ts';
import { eventually } from '../support/wait.ts';

const clusterRoles = resource('rbac.authorization.k8s.io/v1', 'ClusterRole', 'clusterroles');
const [STEP_ASIDE, CUT_OFF] = wayOut();
const scratch = scratchDirectory();
afterAll(() => scratch.remove());

/** Its environment has kubectl and a kubeconfig, and nothing of AWS's. */
async function paste(script: string, { kubeconfig }) {
  const env = { PATH: `${await kubernetesPrograms()}:/usr/bin:/bin`, HOME: scratch.path, KUBECONFIG: kubeconfig };
  await promisify(execFile)('sh', ['-ec', script], { env });
}

describe('with Stowage dead', async () => {
  const { cluster, drivers, stowage } = await startHarness({
    drivers: { driver: { settings: { timeout: '3s', sidecars: { failBackAfter: 'never' } } } },
  });
  const { driver } = drivers;

  it("has claims admitted and bound within a minute of the runbook's first commands", async () => {
    onTestFinished(startSidecars(cluster, driver));
    const leases = () => cluster.kube.list(sidecarLeases, { namespace: 'kube-system' });
    const others = await leases().then((all) => all.filter(({ metadata }) => !metadata.name.includes('csi-')));
    await eventually(async () => expect(await leases()).toHaveLength(others.length + 2));
    const adopt = await runStowage(scratch.path, ['adopt', driver.name, '--yes', '--kubeconfig', cluster.kubeconfig]);
    expect(adopt.code, adopt.stdout + adopt.stderr).toBe(0);
    const storageClass = await createClass(cluster, driver);
    await createQuota(cluster, 'default', { persistentvolumeclaims: '10' });
    await stowage.kill();
    await expect(createClaim(cluster, storageClass)).rejects.toThrow(/failed calling webhook/);

    const began = Date.now();
    await paste(STEP_ASIDE, cluster);
    await bound(cluster, await eventually(() => createClaim(cluster, storageClass)), 60_000);
    expect(Date.now() - began).toBeLessThan(60_000);

    const uids = async () => (await leases()).map(({ metadata }) => metadata.uid);
    await eventually(async () => expect(await uids()).toHaveLength(others.length + 2));
    const before = await uids();
    expect(before).toEqual(expect.arrayContaining(others.map(({ metadata }) => metadata.uid)));
    await paste(STEP_ASIDE, cluster);
    expect(await uids()).toEqual(before);
  });
});

it("takes the functions' rights, as their probes find, and helm upgrade restores all", async () => {
  const settings = 'builtins: off\nconcerns: { storage-client: on }\nclusters: { main: { kubeconfigSecret: main } }';
  const cluster = await startChartCluster('main', join(scratch.path, 'main'), {});
  onTestFinished(cluster.stop);
  await cluster.helm(['install', '--create-namespace'], settings);
  for (const { name } of CONTROLLERS) writeFiles(scratch.path, { [name]: await cluster.kubeconfigFor([name]) });

  const probe = async (controller) => {
    const { connection } = connectTo(join(scratch.path, controller.name));
    const { runtime } = runtimeOver(connection.transport);
    return findProblems(runtime, controller, 'dev', new AbortController().signal).finally(() => connection.close());
  };
  const probesFind = (problems) =>
    eventually(async () => expect((await Promise.all(CONTROLLERS.map(probe))).flat()).toEqual(problems));
  const webhooks = async () =>
    (await Promise.all([mutatingWebhooks, validatingWebhooks].map((kind) => cluster.kube.list(kind)))).flat();
  await probesFind([]);

  for (const script of [STEP_ASIDE, CUT_OFF]) await paste(script, cluster);
  await probesFind(CONTROLLERS.map(() => ({ check: 'cluster', reason: expect.stringContaining('is forbidden') })));
  expect(await webhooks()).toEqual([]);

  await cluster.helm(['upgrade'], settings);
  await probesFind([]);
  expect(await webhooks()).toHaveLength(2);

  const role = await cluster.kube.get(clusterRoles, { name: 'stowage-modify' });
  const rules = role.rules.filter(({ resources }) => !resources.includes('persistentvolumeclaims/status'));
  await cluster.edit(clusterRoles, role, { rules });
  await probesFind([{ check: 'rights', reason: 'it may not patch persistentvolumeclaims/status' }]);
});

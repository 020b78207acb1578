import { afterAll, expect, it, onTestFinished, vi } from 'vitest';
import { describeResult } from '../../cli/commands/deploy/checks/result.ts';
import { checkSwitchedOff } from '../../cli/commands/deploy/checks/switch-off.ts';
import { FUNCTIONS } from '../../deploy/stack/functions.ts';
import { functionId } from '../../deploy/stack/names.ts';
import { storageClients } from '../../functions/storage-client/resource.ts';
import { holderIdentity, leaseName, SIDECARS, sidecarLeases } from '../../lib/adoption/election.ts';
import { readReport } from '../../lib/health/report.ts';
import { claims } from '../../lib/kube/resources.ts';
import { Memo } from '../../lib/runtime/memo.ts';
import { startSidecars } from '../adoption/sidecars.ts';
import { createClient } from '../storage-client/support.ts';
import { startHarness } from '../support/harness.ts';
import { scratchDirectory, unique } from '../support/scratch.ts';
import { createClaim, createClass, gone } from '../support/storage.ts';
import { eventually } from '../support/wait.ts';
import { usersOf } from '../trash/support.ts';
import { planFor } from './support/plan.ts';

const scratch = scratchDirectory();
afterAll(scratch.remove);
const { cluster, drivers, stowage } = await startHarness({
  builtins: true,
  drivers: { own: { address: `unix://${scratch.path}/csi.sock` }, adopted: { settings: { sidecars: {} } } },
});
const users = usersOf(cluster, scratch.path);
const DEPLOYED = { resourceIds: FUNCTIONS.map(functionId) };

/** What `stowage deploy` says to these settings, given the stack that `stowage dev` stands for. */
async function deploying(settings, { stack = DEPLOYED, kubeconfig = cluster.kubeconfig } = {}) {
  vi.stubEnv('AWS_ENDPOINT_URL_DYNAMODB', stowage.session.env.AWS_ENDPOINT_URL_DYNAMODB);
  vi.stubEnv('KUBECONFIG', kubeconfig);
  onTestFinished(() => vi.unstubAllEnvs());
  const clusters = { dev: { kubeconfigSecret: 'dev' }, ...settings.clusters };
  const plan = planFor({ settings: { ...settings, clusters }, flags: { stage: 'dev' } });
  return (await checkSwitchedOff(plan, stack)).map(describeResult);
}
const turningOff = (name: string, options = {}) => deploying({ concerns: { [name]: false } }, options);

it('lets a controller go for which nothing waits', async () => {
  await eventually(async () => expect(await readReport(stowage.table, 'dev')).toBeDefined());
  expect(await deploying({ concerns: { 'pv-save': false, modify: false, protection: false, trash: false } })).toEqual(
    [],
  );
});

it('refuses what it cannot check, but not for a new default, and not once the function is gone', async () => {
  const kubeconfig = `${scratch.path}/none`;
  expect(await turningOff('trash', { kubeconfig })).toEqual([
    expect.stringMatching(/^Refused: could not check.*--context/s),
  ]);
  expect(await deploying({}, { kubeconfig })).toEqual([expect.stringMatching(/^Warning: .* needs storage-client/)]);
  expect(await turningOff('trash', { kubeconfig, stack: { resourceIds: [] } })).toEqual([]);
});

it('refuses to let a default take storage-client from a StorageClient', async () => {
  const client = await createClient(cluster, { endpoint: '127.0.0.1:1' });
  const named = `StorageClient/${client.metadata.name}`;
  // While a ticket is on its way to the provider, the unsettled onboarding is a second reason.
  await eventually(async () =>
    expect((await deploying({})).filter((each) => !each.includes(`its work on ${named} is unsettled`))).toEqual([
      expect.stringMatching(`^Refused: .*finalizer .* from ${named}[^]*storage-client: on`),
    ]),
  );
  expect(await deploying({ concerns: { 'storage-client': true } })).toEqual([]);
  await cluster.kube.delete(storageClients, client);
  await gone(cluster, storageClients, client);
});

it("refuses to take an adopted driver's controller", async () => {
  const ledger = { cluster: 'dev', table: stowage.table, newId: () => unique('id'), memo: new Memo() };
  const metadata = { namespace: 'kube-system', name: leaseName(SIDECARS[1], drivers.adopted.name) };
  const lease = await cluster.kube.create(sidecarLeases, {
    metadata,
    spec: { holderIdentity: await holderIdentity(ledger) },
  });
  expect(await turningOff('modify')).toEqual([
    expect.stringContaining(`stowage release ${drivers.adopted.name} --yes`),
  ]);
  await cluster.kube.delete(sidecarLeases, lease);
});

it('refuses to take pv-save from a create in doubt', async () => {
  const answer = Promise.withResolvers();
  const heal = drivers.own.script(
    'CreateVolume',
    () => true,
    () => answer.promise,
  );
  const claim = await createClaim(cluster, await createClass(cluster, drivers.own));
  await eventually(async () =>
    expect((await turningOff('pv-save')).join()).toMatch(`${claim.metadata.name} is unsettled`),
  );
  heal();
  answer.reject(new Error('later'));
});

it('refuses to take the trash from held volumes and covered claims, until the ways out are taken', async () => {
  const [held, covered] = await Promise.all([users.newVolume(drivers.own, '1h'), users.newVolume(drivers.own, '1h')]);
  await users.putInTrash(held);
  expect(await turningOff('trash')).toEqual([
    expect.stringMatching(`^Refused: .*1 held volume would never expire: ${held.pv.metadata.name}`),
    expect.stringMatching(`^Refused: .*stowage.dev/trash from .*${covered.claim.metadata.name}`),
  ]);
  await users.command('trash', 'keep', held.pv.metadata.name, '-A');
  await cluster.kubectl('annotate', 'namespace', covered.namespace, 'stowage.dev/keep-deleted=0');
  await eventually(async () => expect(await turningOff('trash')).toEqual([]));
});

it("refuses to take pv-save from PVs that no sidecar would delete, even as their driver's section goes", async () => {
  expect((await turningOff('pv-save')).join()).toMatch(/nothing would remove the finalizer .* a sidecars section/s);
  const handedOver = { [drivers.own.name]: { endpoint: 'gateway.test:9443', sidecars: {} } };
  await eventually(async () =>
    expect(await deploying({ concerns: { 'pv-save': false }, drivers: handedOver })).toEqual([]),
  );
});

it("refuses to take the quota webhook's function while it is registered", async () => {
  const elsewhere = { other: { kubeconfigSecret: 'other', concerns: {} } };
  expect(await deploying({ concerns: { quota: false }, clusters: elsewhere })).toEqual([]);
  const [refused] = await turningOff('quota');
  await cluster.kubectl(.../Run kubectl (.*?)\. /.exec(refused)[1].split(' '));
  expect(await turningOff('quota')).toEqual([]);
});

it('runs the trash alone, says what waits while it is off, and goes on once it is on again', async () => {
  const restart = async (trash: boolean) => {
    await stowage.kill();
    await stowage.start({ concerns: { 'pv-save': false, modify: false, protection: false, quota: false, trash } });
  };
  await restart(true);
  onTestFinished(startSidecars(cluster, drivers.own));
  const volume = await users.newVolume(drivers.own, '2s');
  // The driver is in the settings, but a sidecar serves it, and would delete a volume whose claim was forced out.
  await expect(cluster.edit(claims, volume.claim, { metadata: { finalizers: null } })).rejects.toThrow(/stowage-hold/);

  await restart(false);
  await cluster.kube.delete(claims, volume.claim);
  const { checks } = JSON.parse((await users.run('doctor', '-o', 'json')).stdout);
  expect(checks.find(({ name }) => name === 'trash off')).toMatchObject({
    result: 'warning',
    detail: expect.stringContaining(volume.claim.metadata.name),
  });

  await restart(true);
  await gone(cluster, claims, volume.claim);
  await users.deleted(volume);
});

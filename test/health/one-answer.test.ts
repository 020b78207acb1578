import { afterAll, expect, it } from 'vitest';
import { leaseName, SIDECARS, sidecarLeases } from '../../lib/adoption/election.ts';
import { EBS_DRIVER } from '../../lib/config/driver.ts';
import { runStowage } from '../cli/run.ts';
import { startEc2 } from '../ebs/scripted-ec2.ts';
import { startHarness } from '../support/harness.ts';
import { eventually } from '../support/wait.ts';

const ec2 = await startEc2();
afterAll(() => ec2.stop());
const { cluster, stowage } = await startHarness({
  builtins: true,
  // Only the functions know of this EC2, so the commands can learn of it only from them.
  env: { AWS_ENDPOINT_URL_EC2: ec2.endpoint },
  config: { drivers: { [EBS_DRIVER]: { native: true, timeout: '1s', sidecars: { namespace: 'default' } } } },
});

/** The sweep runs once a minute, and the bridge reads its report every 15 s. */
const NEXT_REPORT = 150_000;

async function run(...args) {
  const flags = ['--kubeconfig', cluster.kubeconfig, '-o', 'json'];
  const { code, stdout, stderr } = await runStowage(stowage.stateDir, [...args, ...flags]);
  expect(stdout, stderr).not.toBe('');
  const { checks } = JSON.parse(stdout);
  const { result, detail } = checks.find(({ name }) => name === 'driver' || name === `driver ${EBS_DRIVER}`);
  return { code, result, detail };
}

const answers = () => Promise.all([run('doctor'), run('status'), run('adopt', EBS_DRIVER)]);

async function failedProbes() {
  const [, url] = /metrics are at (\S+)/.exec(stowage.output());
  const text = await (await fetch(url)).text();
  return text
    .match(/^stowage_probe_failed\{concern="(pv-save|modify)",check="driver"\} \d/gm)
    ?.map((line) => line.at(-1));
}

it('gives the same answer in doctor, status, adopt and the metrics when EC2 turns the functions away', async () => {
  const spec = {
    holderIdentity: 'leader',
    leaseDurationSeconds: 1,
    renewTime: new Date().toISOString().replace('Z', '000Z'),
  };
  for (const sidecar of SIDECARS)
    await cluster.kube.create(sidecarLeases, {
      metadata: { namespace: 'default', name: leaseName(sidecar, EBS_DRIVER) },
      spec,
    });
  const reached = { code: 0, result: 'ok', detail: 'pv-save and modify both reach it' };
  expect(await run('adopt', EBS_DRIVER, '--yes')).toEqual(reached);
  expect(await answers()).toEqual([reached, reached, reached]);

  const mend = ec2.fail('DescribeVolumes', 'UnauthorizedOperation', 403);
  const { detail } = await run('adopt', EBS_DRIVER);
  expect(detail).toMatch(/^The functions cannot serve ebs.csi.aws.com: .*UnauthorizedOperation/);
  // Only doctor and adopt fail for a fault.
  expect(await answers()).toEqual([1, 0, 1].map((code) => ({ code, result: 'fault', detail })));
  await eventually(async () => expect(await failedProbes()).toEqual(['1', '1']), NEXT_REPORT);

  mend();
  await eventually(async () => expect(await failedProbes()).toEqual(['0', '0']), NEXT_REPORT);
  expect(await answers()).toEqual([reached, reached, reached]);
}, 480_000);

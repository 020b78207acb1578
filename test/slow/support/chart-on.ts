import { join } from 'node:path';
import { pino } from 'pino';
import { expect } from 'vitest';
import { stringify } from 'yaml';
import { bundle } from '../../../deploy/bundle.ts';
import { FUNCTIONS } from '../../../deploy/stack/functions.ts';
import { startLocalCloud } from '../../../dev/aws/cloud.ts';
import { condaPackages } from '../../../dev/cluster/programs.ts';
import { claims, persistentVolumes } from '../../../lib/kube/resources.ts';
import { serveJson } from '../../deploy/support/aws.ts';
import { startChartCluster } from '../../deploy/support/chart-cluster.ts';
import { writeFiles } from '../../deploy/support/files.ts';
import { createSharedQuota, newClaim, verdictOn } from '../../quota/support.ts';
import { startDriver } from '../../support/driver.ts';
import { partsOfSuite } from '../../support/harness.ts';
import { unique } from '../../support/scratch.ts';
import { bound, createAttributesClass, createClaim, createClass, gone } from '../../support/storage.ts';
import { condaPrograms } from '../../support/tools.ts';
import { eventually } from '../../support/wait.ts';

const GATE = '--feature-gates=VolumeAttributesClass=true';
/** As EKS has it from 1.31 to 1.33. */
export const BETA_CLASSES = {
  apiServerFlags: [GATE, '--runtime-config=storage.k8s.io/v1beta1=true'],
  controllerManagerFlags: [GATE],
};

/**
 * Installs the chart on one version of Kubernetes, and runs its bridge and, under its roles, the functions.
 * The functions run in this process, so a test file has one such installation.
 */
export async function installChartOn(version: string, { builtins, values = {}, ...flags }) {
  const parts = partsOfSuite();
  const { own } = parts;
  const path = parts.directory();
  const directory = join(path, 'control-plane');
  const programs = await condaPrograms(`kubernetes-${version}`, condaPackages(version));
  const cluster = await own(startChartCluster('main', join(path, 'main'), { builtins, programs, directory, ...flags }));
  const driver = await own(startDriver());

  const settings = (access) => ({
    builtins,
    concerns: { 'storage-client': 'on' },
    drivers: { [driver.name]: { endpoint: driver.endpoint } },
    clusters: { main: access },
  });
  const text = stringify(settings({ kubeconfigSecret: 'main' }));
  await cluster.helm(['install', '--create-namespace'], text, values);
  writeFiles(path, {
    'functions.json': await cluster.kubeconfigFor(FUNCTIONS),
    'settings.json': JSON.stringify(settings({ kubeconfig: join(path, 'functions.json') })),
  });
  process.env.STOWAGE_LOG_LEVEL = process.env.STOWAGE_TEST_LOGS ? 'info' : 'silent';
  const cloud = await startLocalCloud(path, join(path, 'settings.json'), pino({ enabled: false }));
  const stopping = new AbortController();
  void cloud.run(stopping.signal);
  parts.defer(() => stopping.abort());

  const lambda = await own(
    serveJson(({ url }, body) =>
      url.endsWith('/invocations') ? cloud.invoke(url.split('/')[3].replace('stowage-dev-', ''), JSON.parse(body)) : {},
    ),
  );
  const image = join(writeFiles(join(path, 'image'), await bundle(['bridge/main.ts'])), 'main.mjs');
  const bridge = await own(cluster.startBridge(image, { ...cloud.env, AWS_ENDPOINT_URL: lambda.endpoint }));
  return { cluster, driver, bridge, directory, own, settings: text };
}

/** Provisions a claim, grows it and, with `classes`, changes its class. Then deletes it. */
export async function liveOneLife({ cluster, driver }, { classes }) {
  const [first, second] = classes
    ? await Promise.all(['1', '2'].map((iops) => createAttributesClass(cluster, driver, { iops })))
    : [];
  const fields = { volumeAttributesClassName: first?.metadata.name };
  const { claim, pv } = await bound(
    cluster,
    await createClaim(cluster, await createClass(cluster, driver), fields),
    120_000,
  );
  const volume = () => driver.volumes.get(pv.spec.csi.volumeHandle);
  expect(volume().attributes).toEqual(first?.parameters ?? {});

  const spec = { resources: { requests: { storage: '2Gi' } }, volumeAttributesClassName: second?.metadata.name };
  await cluster.edit(claims, claim, { spec });
  await eventually(async () => {
    const { status } = await cluster.live(claims, claim);
    expect([status.capacity.storage, status.currentVolumeAttributesClassName, status.conditions]).toEqual([
      '2Gi',
      second?.metadata.name,
      undefined,
    ]);
  }, 60_000);
  expect([Number(volume().bytes), volume().attributes]).toEqual([2 ** 31, second?.parameters ?? {}]);

  await cluster.kube.delete(claims, claim);
  await gone(cluster, persistentVolumes, pv, 60_000);
  expect(driver.volumes.list().map(({ id }) => id)).not.toContain(pv.spec.csi.volumeHandle);
}

export async function fillQuota({ cluster }) {
  const labels = { team: unique('team') };
  const namespace = await cluster.namespace(labels);
  await createSharedQuota(cluster, labels, { persistentvolumeclaims: '1', 'parameters.stowage.dev/iops': '10' });
  expect(await verdictOn(() => newClaim(cluster, namespace))).toBe('admitted');
  expect(await verdictOn(() => newClaim(cluster, namespace))).toMatch(/exceeded quota/);
  await eventually(async () =>
    expect(await cluster.kubectl('get', 'appliedsharedquotas', '-n', namespace)).toContain(
      '"persistentvolumeclaims":"0"',
    ),
  );
}

/** What the API server did not let the bridge or a function do. */
export const forbiddenRequests = ({ cluster }) =>
  cluster
    .audit()
    .flatMap(({ annotations, user, verb, requestURI }) =>
      annotations?.['authorization.k8s.io/decision'] === 'forbid' ? `${user.username} ${verb} ${requestURI}` : [],
    );

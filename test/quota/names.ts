import { expect } from 'vitest';
import { sharedQuotas } from '../../functions/quota/quota.ts';
import { definitions } from '../../lib/kube/resources.ts';
import { unique } from '../support/scratch.ts';
import { eventually } from '../support/wait.ts';
import { newClaim, storeQuota, verdictOn } from './support.ts';

export const COUNTED = [
  ...[
    'configmaps',
    'persistentvolumeclaims',
    'pods',
    'replicationcontrollers',
    'resourcequotas',
    'secrets',
    'services',
  ].flatMap((kind) => [kind, `count/${kind}`]),
  ...['endpoints', 'limitranges', 'podtemplates', 'serviceaccounts'].map((kind) => `count/${kind}`),
  ...['cpu', 'memory', 'ephemeral-storage'].flatMap((name) => [name, `requests.${name}`, `limits.${name}`]),
  'services.loadbalancers',
  'services.nodeports',
  'hugepages-2Mi',
  'requests.hugepages-1Gi',
  'requests.storage',
  'requests.nvidia.com/gpu',
  'count/jobs.batch',
  'count/code-reviews.example.com',
  'gold.v2.storageclass.storage.k8s.io/requests.storage',
  'requests.storageclass.storage.k8s.io/persistentvolumeclaims',
  'gpu.example.com.deviceclass.resource.k8s.io/devices',
  'parameters.stowage.dev/iopsPerGB',
  'trash.stowage.dev/storage',
  'gold.storageclass.trash.stowage.dev/storage',
];

export const MISSPELLED = [
  'requests.storag',
  'persistentvolumeclaim',
  'storage',
  'limits.storage',
  'limits.hugepages-2Mi',
  'services.loadbalancer',
  'count/persistentvolumeclaim',
  'count/deployments',
  'count/events',
  'count/events.events.k8s.io',
  'count/localsubjectaccessreviews.authorization.k8s.io',
  'nvidia.com/gpu',
  'limits.nvidia.com/gpu',
  'requests.kubernetes.io/gpu',
  'gold.storageclass.storage.k8s.io/requests.storag',
  'gold.storageclass.storage.k8s.io/persistentvolumeclaim',
  'gold.storageclass.storage.k8s.oi/requests.storage',
  'requests.gold.storageclass.storage.k8s.io/storage',
  'gpu.deviceclass.resource.k8s.io/device',
  'parameter.stowage.dev/iops',
  'requests.parameters.stowage.dev/iops',
  'trash.stowage.dev/storag',
  'gold.storageclass.trash.stowage.dev/requests.storage',
];

export const draftWith = (names: string[], labels = { team: 'none' }) => ({
  metadata: { name: unique('names') },
  spec: { namespaceSelector: { matchLabels: labels }, hard: Object.fromEntries(names.map((name) => [name, '1'])) },
});

const dryRun = (kube, names: string[]) =>
  verdictOn(() => kube.create(sharedQuotas, draftWith(names), { dryRun: true }));

export async function expectMisspellingsRefused({ kube }) {
  for (const name of MISSPELLED) {
    const verdict = await dryRun(kube, ['pods', name]);
    expect(verdict).toMatch(/is invalid: spec.hard/);
    expect(/but not \["?(.*?)"?\]/.exec(verdict)?.[1], verdict).toBe(name);
  }
  expect(await dryRun(kube, COUNTED)).toBe('admitted');
  // As many names as may be, each of the longest, stay within the API server's budget for a rule.
  const longest = Array.from({ length: 100 }, (_, n) => `requests.${'a'.repeat(240)}.com/${String(n).padEnd(63, 'x')}`);
  expect(await dryRun(kube, longest)).toBe('admitted');
}

/** Stores a quota as a release did whose definition had no rule for names. */
async function storeUnchecked({ kube, edit }, draft) {
  const definition = await kube.get(definitions, { name: 'sharedquotas.stowage.dev' });
  const versions = structuredClone(definition.spec.versions);
  versions[0].schema.openAPIV3Schema.properties.spec.properties.hard['x-kubernetes-validations'] = [];
  await edit(definitions, definition, { spec: { versions } });
  const quota = await eventually(() => storeQuota(kube, sharedQuotas, draft));
  await edit(definitions, definition, { spec: { versions: definition.spec.versions } });
  await eventually(async () => expect(await dryRun(kube, ['requests.storag'])).toMatch(/is invalid/));
  return quota;
}

export async function expectStoredMisspellingServed(cluster) {
  const { kube, live, edit } = cluster;
  const labels = { team: unique('team') };
  const namespace = await cluster.namespace(labels);
  const quota = await storeUnchecked(cluster, draftWith(['requests.storag'], labels));
  const change = (hard) => verdictOn(() => edit(sharedQuotas, quota, { spec: { hard } }));
  const shows = (enforced, hard) =>
    eventually(async () => {
      const { metadata, status } = await live(sharedQuotas, quota);
      expect([status.observedGeneration, status.hard]).toEqual([metadata.generation, hard]);
      expect(status.conditions.find(({ type }) => type === 'Enforced')).toMatchObject(enforced);
    });

  expect(await change({ persistentvolumeclaims: '1' })).toBe('admitted');
  const message = expect.stringContaining('requests.storag');
  await shows({ status: 'False', reason: 'UnknownNames', message }, { persistentvolumeclaims: '1' });
  expect(await verdictOn(() => newClaim(cluster, namespace))).toBe('admitted');
  expect(await verdictOn(() => newClaim(cluster, namespace))).toMatch(/exceeded quota/);
  expect(await change({ pod: '1' })).toMatch(/is invalid.*but not .*pod/);
  expect(await change({ 'requests.storag': null })).toBe('admitted');
  await shows({ status: 'True' }, { persistentvolumeclaims: '1' });

  const other = await storeUnchecked(cluster, draftWith(['requests.storag']));
  await Promise.all([quota, other].map((each) => kube.delete(sharedQuotas, each)));
  expect(await live(sharedQuotas, other)).toBeUndefined();
}

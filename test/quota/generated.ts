import fc from 'fast-check';

const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 });
const often = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 12 });
const rarely = (value) => fc.constantFrom(value, undefined, undefined, undefined);

const requests = fc.record({
  cpu: often(fc.constantFrom('100m', '0.25', '1', '1500u')),
  memory: often(fc.constantFrom('64Mi', '1e8', '0.25Gi', '129M')),
  'ephemeral-storage': maybe(fc.constantFrom('1Gi', '500k')),
});
const devices = { 'example.com/gpu': rarely('1'), 'hugepages-2Mi': rarely('4Mi') };
const limits = fc.record({
  cpu: often(fc.constantFrom('1', '1100m')),
  memory: fc.constantFrom('1.5Gi', '1e9'),
  ...devices,
});
const container = fc.record({
  image: fc.constant('app'),
  resources: often(fc.record({ requests, limits: often(limits) })),
});
const initContainer = fc
  .tuple(container, maybe(fc.constant('Always')))
  .map(([own, restartPolicy]) => ({ ...own, restartPolicy }));
const named = (prefix) => (all) => all.map((each, index) => ({ ...each, name: `${prefix}${index}` }));
const term = { topologyKey: 'zone', namespaces: ['other'] };

const pod = fc.oneof(
  { weight: 1, arbitrary: fc.constant({ containers: [{ name: 'idle', image: 'app' }] }) },
  {
    weight: 6,
    arbitrary: fc.record({
      containers: fc.array(container, { minLength: 1, maxLength: 2 }).map(named('app')),
      initContainers: fc.array(initContainer, { maxLength: 3 }).map(named('init')),
      resources: rarely({ requests: { cpu: '6' }, limits: { cpu: '7', memory: '9Gi' } }),
      runtimeClassName: rarely('heavy'),
      priorityClassName: maybe(fc.constantFrom('high', 'low')),
      activeDeadlineSeconds: maybe(fc.constant(60)),
      affinity: rarely({
        podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1, podAffinityTerm: term }] },
      }),
    }),
  },
);

const claim = fc.record({
  accessModes: fc.constant(['ReadWriteOnce']),
  storageClassName: fc.constantFrom('', 'gold', 'silver'),
  volumeAttributesClassName: maybe(fc.constantFrom('fast', 'slow')),
  resources: fc.constantFrom('1.5Gi', '1e9', '100m', '3G', '1500001m').map((storage) => ({ requests: { storage } })),
});

const service = fc
  .record({
    type: fc.constantFrom('ClusterIP', 'NodePort', 'LoadBalancer'),
    ports: fc.integer({ min: 1, max: 3 }),
    allocate: fc.boolean(),
  })
  .map(({ type, ports, allocate }) => ({
    type,
    ports: Array.from({ length: ports }, (_, index) => ({ name: `p${index}`, port: 80 + index })),
    allocateLoadBalancerNodePorts: type === 'LoadBalancer' ? allocate : undefined,
  }));

const of = (kind, plural, spec, weight) => ({ weight, arbitrary: spec.map((each) => ({ kind, plural, spec: each })) });

export const generateObjects = (seed: number, numRuns: number) =>
  fc.sample(
    fc.oneof(
      of('Pod', 'pods', pod, 4),
      of('PersistentVolumeClaim', 'persistentvolumeclaims', claim, 2),
      of('Service', 'services', service, 1),
    ),
    { seed, numRuns, unbiased: true },
  );

const scoped = (scopeName, operator, values) => ({
  scopeSelector: { matchExpressions: [{ scopeName, operator, values }] },
});
const compute = ['cpu', 'memory', 'ephemeral-storage'].flatMap((name) => [name, `requests.${name}`, `limits.${name}`]);
const ample = (names) => Object.fromEntries(names.map((name) => [name, '1P']));
const GOLD = 'gold.storageclass.storage.k8s.io';

/** Two sets of quotas: one that only measures, in every scope, and one that refuses. */
export const QUOTA_SETS = {
  measuring: [
    {
      hard: ample([
        'pods',
        'count/pods',
        'hugepages-2Mi',
        'requests.hugepages-2Mi',
        'requests.example.com/gpu',
        'services',
        'count/services',
        'services.nodeports',
        'services.loadbalancers',
        'requests.storage',
        `${GOLD}/requests.storage`,
        `${GOLD}/persistentvolumeclaims`,
        'limits.ephemeral-storage',
      ]),
    },
    ...[
      'Terminating',
      'NotTerminating',
      'BestEffort',
      'NotBestEffort',
      'CrossNamespacePodAffinity',
      'PriorityClass',
    ].map((scope) => ({ hard: ample(['pods']), scopes: [scope] })),
    { hard: ample(compute.filter((name) => !name.includes('ephemeral'))), ...scoped('PriorityClass', 'In', ['high']) },
    { hard: ample(['pods']), ...scoped('PriorityClass', 'NotIn', ['high']) },
    { hard: ample(['requests.storage']), ...scoped('VolumeAttributesClass', 'NotIn', ['fast']) },
    { hard: ample(['persistentvolumeclaims']), ...scoped('VolumeAttributesClass', 'DoesNotExist') },
  ],
  refusing: [
    {
      hard: {
        ...ample(compute),
        'requests.cpu': '20',
        'limits.memory': '50Gi',
        'requests.storage': '10Gi',
        [`${GOLD}/persistentvolumeclaims`]: '3',
        'services.nodeports': '4',
        'services.loadbalancers': '2',
      },
    },
  ],
};

import { resourceQuotas, sharedQuotas } from '../../../functions/quota/quota.ts';
import { SECOND } from '../../../lib/clock.ts';
import { parseQuantity, UNIT } from '../../../lib/kube/quantity.ts';
import { claims, namespaces } from '../../../lib/kube/resources.ts';
import { IOPS, WithinQuota } from '../promises/within-quota.ts';
import { mergePatch } from '../sim/api-rules.ts';
import { DRIVER } from '../sim/driver.ts';
import { ledgerRewinder } from '../sim/ledger-backup.ts';
import { claimDraft } from '../user.ts';
import { admittedWrites } from './admitted-writes.ts';

const NAMES = ['p', 'q', 'r', 's'];
const STORAGE = 'requests.storage';
const settings = { builtins: 'off', drivers: { [DRIVER]: { endpoint: 'driver:1' } } };

const shared = (name: string, matchLabels, pool?: string) => ({
  metadata: { name },
  spec: { namespaceSelector: { matchLabels }, pool, hard: { [STORAGE]: '7Gi', 'parameters.stowage.dev/iops': '7k' } },
});
const SHARED = {
  alone: [],
  shared: [shared('team', { team: 'x' })],
  pooled: ['a', 'b'].map((name) => shared(`team-${name}`, { team: 'x', 'kubernetes.io/metadata.name': name }, 'pool')),
};

function claimWrites(world, promise: WithinQuota) {
  const { api, random } = world;
  const write = admittedWrites(world, promise);
  const setStatus = (claim, status) => api.patch(claims, claim, { status }, { status: true });
  const withClaim =
    (act) =>
    (namespace, name, ...rest) => {
      const claim = api.find(claims, { namespace, name });
      return claim && act(claim, ...rest);
    };
  return {
    create(namespace: string, name: string, { dryRun = false, ...fields } = {}) {
      const draft = claimDraft(name, { namespace, volumeAttributesClassName: 'slow', ...fields });
      const uid = random.uuid();
      const bound = { phase: 'Bound', capacity: draft.spec.resources.requests };
      const store = () => setStatus(api.create(claims, draft, { uid }), bound);
      return write(mergePatch(draft, { metadata: { uid }, status: {} }), { dryRun, store });
    },
    update: withClaim((oldObject, spec) =>
      write(mergePatch(oldObject, { spec }), { oldObject, store: () => api.patch(claims, oldObject, { spec }) }),
    ),
    finishChange: withClaim((claim) =>
      setStatus(claim, { currentVolumeAttributesClassName: claim.spec.volumeAttributesClassName }),
    ),
    remove: withClaim((claim) => api.delete(claims, claim)),
  };
}

/** Once every reservation has run out, a claim that takes the last byte must be let in. */
async function fillExactly({ scheduler }, promise: WithinQuota, writes, delay: number) {
  await scheduler.sleep(delay);
  const probe = claimDraft('last', { namespace: 'a' });
  const bytes = promise.room(probe, STORAGE) / UNIT;
  if (bytes <= 0n || promise.room(probe, 'persistentvolumeclaims') <= 0n) return undefined;
  const response = await writes.create('a', 'last', { storage: String(bytes), volumeAttributesClassName: undefined });
  return response?.allowed ? undefined : `the last ${bytes} bytes were refused: ${response?.status.message}`;
}

export const quota = {
  controllers: ['quota'],
  variants: { alone: settings, shared: settings, pooled: settings },
  // It has a ResourceQuota and SharedQuotas too, so the others' calls are among its own.
  recorded: ['pooled'],

  begin(world, user, random, variant) {
    const { api } = world;
    const quotas = () => [...api.all(resourceQuotas), ...api.all(sharedQuotas)];
    const promise = new WithinQuota(world, quotas);
    const writes = claimWrites(world, promise);
    user.storageClass('standard');
    for (const [name, iops] of Object.entries(IOPS)) user.attributesClass(name, { iops: String(iops) });
    for (const name of ['a', 'b']) api.create(namespaces, { metadata: { name, labels: { team: 'x' } } });
    const metadata = { name: 'own', namespace: 'a' };
    api.create(resourceQuotas, { metadata, spec: { hard: { persistentvolumeclaims: '3', [STORAGE]: '5Gi' } } });
    for (const draft of SHARED[variant]) api.create(sharedQuotas, draft);

    const anywhere = () => [random.pick(variant === 'alone' ? ['a'] : ['a', 'b']), random.pick(NAMES)];
    const anySize = () => random.pick(['1Gi', '2Gi', '3Gi']);
    const anyClass = () => random.pick(Object.keys(IOPS));
    const size = (storage: string) => ({ resources: { requests: { storage } } });
    const create = () =>
      writes.create(...anywhere(), {
        storage: anySize(),
        volumeAttributesClassName: anyClass(),
        dryRun: random.chance(0.1),
      });
    const burst = () =>
      Array.from({ length: random.between(2, 6) }, () => world.scheduler.after(random.spread(1, 200), create));
    const remove = () => writes.remove(...anywhere());
    const edits = [
      () =>
        api.patch(namespaces, api.find(namespaces, { name: 'b' }), {
          metadata: { labels: { team: random.pick(['x', 'y']) } },
        }),
      () =>
        api.patch(resourceQuotas, api.find(resourceQuotas, metadata), {
          spec: { hard: { [STORAGE]: random.pick(['3Gi', '6Gi']) } },
        }),
    ];
    // An edit suspends two of the checks for a while, so most schedules have none.
    const editing = random.chance(0.25) ? edits.map((edit) => () => promise.changed(edit())) : [];
    // Tenants go on at once, and nobody runs a command.
    const goOn = () =>
      [burst, remove, burst, burst].map((act) => world.scheduler.after(random.spread(1, 20 * SECOND), act));
    const ledger = ledgerRewinder(world, { afterwards: goOn });
    const restoring = random.chance(0.2) ? [ledger.rewindToNow, ledger.rewindToNow] : [];
    let lastClaim = 'the last claim has not been tried';

    return {
      story: [
        [1, () => writes.create('a', 'p')],
        ...['q', 'r', 's'].map((name) => [2, () => writes.create('a', name)]),
        [2, () => writes.create('b', 'p', { storage: '3Gi' })],
        [5, () => writes.update('a', 'p', { ...size('2Gi'), volumeAttributesClassName: 'fast' })],
        [7, () => writes.remove('a', 'q')],
        [7, () => writes.create('a', 't')],
      ],
      moves: [
        ...[create, create, burst, burst, remove, remove, remove, ...editing, ...restoring],
        () => writes.update(...anywhere(), size(random.pick(['2Gi', '3Gi', '4Gi']))),
        () => writes.update(...anywhere(), { volumeAttributesClassName: anyClass() }),
        () => writes.finishChange(...anywhere()),
      ],
      async end() {
        while (ledger.isPending()) await world.scheduler.sleep(SECOND);
        // A pool's other member frees its room when the sweep next enqueues it.
        lastClaim = await fillExactly(world, promise, writes, (variant === 'pooled' ? 150 : 75) * SECOND);
      },
      *unfinished() {
        if (lastClaim) yield lastClaim;
        for (const each of quotas()) {
          const exact = (name) =>
            parseQuantity(each.status?.used?.[name] ?? -1) === promise.used(each, name, api.all(claims));
          if (!Object.keys(each.spec.hard).every(exact))
            yield `${each.metadata.name} shows ${JSON.stringify(each.status)}`;
        }
      },
    };
  },
};

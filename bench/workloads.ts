import { sharedQuotas } from '../functions/quota/quota.ts';
import { DIRECTORY_DRIVER } from '../lib/config/driver.ts';
import { KubeError } from '../lib/kube/errors.ts';
import type { Claim, KubeObject, PersistentVolume } from '../lib/kube/objects.ts';
import { attributesClasses, claims, persistentVolumes, pods, resource, storageClasses } from '../lib/kube/resources.ts';
import { until } from '../lib/until.ts';
import type { Arena } from './arena.ts';
import { claimDraft, inParallel, newNamespace, podDraft, timeUntil, unique } from './load.ts';

export interface Sample {
  seconds: number;
  /** What was wrong with the result, if anything. */
  flaw?: string;
}

export interface Workload {
  id: string;
  title: string;
  size: number;
  /** Whether Kubernetes' own protection and quota run beside Stowage. */
  builtins: boolean;
  /** The peer. Without one it is Kubernetes itself. */
  sidecar?: 'csi-provisioner' | 'csi-resizer';
  /** Stowage's time may be at most these multiples of the peer's. */
  floor: { default?: number; lifted?: number };
  /** Makes what the run needs, untimed, and gives the timed part. */
  arrange(arena: Arena, size: number, forStowage?: boolean): Promise<() => Promise<Sample>>;
}

export async function newStorageClass({ kube }: Arena, provisioner = DIRECTORY_DRIVER): Promise<string> {
  const draft = { metadata: { name: unique('class') }, provisioner, allowVolumeExpansion: true };
  return (await kube.create(storageClasses, draft)).metadata.name;
}

export async function newAttributesClass({ kube }: Arena): Promise<string> {
  const draft = { metadata: { name: unique('fast') }, driverName: DIRECTORY_DRIVER, parameters: { iops: '6000' } };
  return (await kube.create(attributesClasses, draft)).metadata.name;
}

interface Quota extends KubeObject {
  spec: { hard: Record<string, string> };
  status?: { used?: Record<string, string> };
}

export async function namespaceWithQuota(arena: Arena, hard: Record<string, string>): Promise<string> {
  const quotas = resource<Quota>('v1', 'ResourceQuota', 'resourcequotas');
  const metadata = { namespace: await newNamespace(arena), name: 'room' };
  await arena.kube.create(quotas, { metadata, spec: { hard } });
  await until('the quota to show a status', async () => (await arena.kube.get(quotas, metadata))?.status?.used);
  return metadata.namespace;
}

async function namespaceWithSharedQuota(arena: Arena, hard: Record<string, string>): Promise<string> {
  const matchLabels = { team: unique('team') };
  const namespace = await newNamespace(arena, matchLabels);
  const { metadata } = await arena.kube.create(sharedQuotas, {
    metadata: { name: matchLabels.team },
    spec: { namespaceSelector: { matchLabels }, hard },
  });
  await until('the quota to show a status', async () => (await arena.kube.get(sharedQuotas, metadata))?.status?.used);
  return namespace;
}

async function boundClaims(arena: Arena, size: number): Promise<Claim[]> {
  const { kube, volumes } = arena;
  const [namespace, storageClassName] = [await newNamespace(arena), unique('static')];
  const isBound = (claim: Claim): boolean => claim.metadata.namespace === namespace && claim.status?.phase === 'Bound';
  const makeVolume = (): Promise<PersistentVolume> => {
    const { id, name } = volumes.create({ name: unique('pv'), bytes: String(2 ** 30), attributes: {} });
    const csi = { driver: DIRECTORY_DRIVER, volumeHandle: id };
    const spec = { storageClassName, csi, capacity: { storage: '1Gi' }, accessModes: ['ReadWriteOnce'] };
    return kube.create(persistentVolumes, { metadata: { name }, spec });
  };
  const isAvailable = ({ spec, status }: PersistentVolume): boolean =>
    spec.storageClassName === storageClassName && status?.phase === 'Available';
  // A claim that comes before the binder has seen its PV waits for the binder's next resync.
  let pvs: PersistentVolume[] = [];
  await timeUntil(arena, { resource: persistentVolumes, count: size, reached: isAvailable }, async () => {
    pvs = await inParallel(size, makeVolume);
  });
  const makeClaim = (index: number): Promise<Claim> =>
    kube.create(claims, claimDraft(namespace, index, { storageClassName, volumeName: pvs[index]?.metadata.name }));
  await timeUntil(arena, { resource: claims, count: size, reached: isBound }, () => inParallel(size, makeClaim));
  return [...(await kube.list(claims, { namespace }))];
}

export const provision: Workload = {
  id: 'provision',
  title: '300 claims to saved PVs',
  size: 300,
  sidecar: 'csi-provisioner',
  builtins: true,
  floor: { default: 1 / 6, lifted: 2 },
  async arrange(arena, count) {
    const [namespace, storageClassName] = [await newNamespace(arena), await newStorageClass(arena)];
    const create = (index: number): Promise<Claim> =>
      arena.user.create(claims, claimDraft(namespace, index, { storageClassName }));
    return async () => ({
      seconds: await timeUntil(
        arena,
        { resource: persistentVolumes, count, reached: ({ spec }) => spec.storageClassName === storageClassName },
        () => inParallel(count, create),
      ),
    });
  },
};

export const release: Workload = {
  id: 'release',
  title: '500 deleted claims released',
  size: 500,
  builtins: false,
  floor: { default: 1 / 3, lifted: 1 },
  async arrange(arena, count) {
    const spaces = await inParallel(20, () => newNamespace(arena));
    // The pods use other claims than those that go.
    await inParallel(count, (index) =>
      arena.kube.create(pods, podDraft(spaces[index % spaces.length] ?? '', count + index)),
    );
    const made = await inParallel(count, (index) =>
      arena.kube.create(claims, claimDraft(spaces[index % spaces.length] ?? '', index, { storageClassName: '' })),
    );
    if (made.some(({ metadata }) => !metadata.finalizers)) throw new Error('a claim was made without its finalizer');
    return async () => ({
      seconds: await timeUntil(arena, { resource: claims, count, reached: (_, deleted) => deleted }, () =>
        inParallel(count, (index) => arena.user.delete(claims, made[index] as Claim)),
      ),
    });
  },
};

export const modify: Workload = {
  id: 'modify',
  title: '300 class changes',
  size: 300,
  sidecar: 'csi-resizer',
  builtins: true,
  floor: { default: 1 / 6, lifted: 2 },
  async arrange(arena, count) {
    const [bound, name] = [await boundClaims(arena, count), await newAttributesClass(arena)];
    const change = (index: number): Promise<unknown> =>
      arena.user.update(claims, bound[index] as Claim, () => ({ spec: { volumeAttributesClassName: name } }));
    return async () => ({
      seconds: await timeUntil(
        arena,
        { resource: claims, count, reached: ({ status }) => status?.currentVolumeAttributesClassName === name },
        () => inParallel(count, change),
      ),
    });
  },
};

/** Twice as many creates as `withRoom` leaves room for. */
async function overfill(
  arena: Arena,
  count: number,
  withRoom: (arena: Arena, hard: Record<string, string>) => Promise<string>,
): Promise<() => Promise<Sample>> {
  const room = Math.ceil(count / 2);
  const namespace = await withRoom(arena, { persistentvolumeclaims: String(room) });
  const create = (index: number): Promise<number> =>
    arena.user.create(claims, claimDraft(namespace, index, { storageClassName: '' })).then(
      () => 201,
      (error: unknown) => (error instanceof KubeError ? error.code : 0),
    );
  return async () => {
    const start = performance.now();
    const codes = await inParallel(count, create);
    const seconds = (performance.now() - start) / 1000;
    const [admitted = 0, refused = 0] = [201, 403].map((wanted) => codes.filter((code) => code === wanted).length);
    const exact = admitted === room && admitted + refused === count;
    return { seconds, flaw: exact ? undefined : `${admitted} admitted, ${count - admitted - refused} other errors` };
  };
}

export const admit: Workload = {
  id: 'admit',
  title: '1,000 creates, room for 500',
  size: 1000,
  builtins: false,
  floor: { lifted: 2.5 },
  arrange: (arena, count) => overfill(arena, count, namespaceWithQuota),
};

/** What EKS has. Kubernetes has no SharedQuota, so the peer gets a ResourceQuota. */
const admitShared: Workload = {
  ...admit,
  id: 'admit-shared',
  title: 'The same, with builtins on and a SharedQuota',
  builtins: true,
  arrange: (arena, count, forStowage) =>
    overfill(arena, count, forStowage ? namespaceWithSharedQuota : namespaceWithQuota),
};

export const WORKLOADS = [provision, release, modify, admit, admitShared];

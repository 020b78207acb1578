import { PROVISIONED_BY } from '../../../lib/backends/ownership.ts';
import { SECOND } from '../../../lib/clock.ts';
import { mapConcurrently } from '../../../lib/concurrently.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import type { Claim, PersistentVolume } from '../../../lib/kube/objects.ts';
import { persistentVolumes } from '../../../lib/kube/resources.ts';
import type { Cluster } from '../../../lib/runtime/ports.ts';
import { VOLUME_PARAMETERS } from '../../../lib/volumes/parameters.ts';
import { PARTIAL_PARAMETERS } from '../../modify/api.ts';

/** By name. */
export type Volumes = ReadonlyMap<string, PersistentVolume>;

export const NO_VOLUMES: Volumes = new Map();

interface CachedPv {
  pv: PersistentVolume;
  /** The UID and the resourceVersion of its claim. */
  readAfter: string;
}

const CONCURRENT_READS = 16;
/** A page of a list costs about as much as this many single reads. */
const READS_PER_PAGE = 100;
/** Fewer PVs than this are always read one by one. */
const MIN_PVS_TO_LIST = 1000;
/** A recount may use a PV that was read this long ago. */
export const PV_CACHE_TTL = 10 * SECOND;
/** A claim may name any text as its volume, but no PV has a name unlike this. */
const PV_NAME = /^(?!\.\.?$)[^/%]{1,253}$/;

/** What parameters.ts reads of a PV. */
function trimVolume({ metadata, spec }: PersistentVolume): PersistentVolume {
  const { name, uid, resourceVersion, creationTimestamp, annotations = {} } = metadata;
  const { capacity, volumeAttributesClassName, csi, awsElasticBlockStore } = spec;
  const kept = Object.fromEntries(
    [VOLUME_PARAMETERS, PARTIAL_PARAMETERS, PROVISIONED_BY].map((key) => [key, annotations[key]]),
  );
  return {
    metadata: { name, uid, resourceVersion, creationTimestamp, annotations: kept },
    spec: { capacity, volumeAttributesClassName, csi: csi && { driver: csi.driver }, awsElasticBlockStore },
  } as PersistentVolume;
}

/** The PVs that these claims name. A list is abandoned once it has cost as much as single reads would. */
export async function readVolumes(kube: Kube, claims: readonly Claim[]): Promise<Volumes> {
  const names = new Set(claims.map(({ spec }) => spec?.volumeName ?? '').filter((name) => PV_NAME.test(name)));
  const volumes = new Map<string, PersistentVolume>();
  const keep = (pv: PersistentVolume | undefined): void => {
    if (pv && names.has(pv.metadata.name)) volumes.set(pv.metadata.name, trimVolume(pv));
  };
  let pagesLeft = names.size / READS_PER_PAGE;
  const pages = names.size >= MIN_PVS_TO_LIST ? kube.pages(persistentVolumes, { allowInconsistent: true }) : [];
  for await (const { items } of pages) {
    items.forEach(keep);
    if (--pagesLeft < 1) break;
  }
  const missing = [...names].filter((name) => !volumes.has(name));
  await mapConcurrently(missing, CONCURRENT_READS, (name) => kube.getShared(persistentVolumes, { name }).then(keep));
  return volumes;
}

/**
 * Like `readVolumes`, for listed claims. A PV that was read after this very version of its claim is no older than the
 * claim's status, so recounts in quick succession read it once.
 */
export async function readStoredVolumes(
  { kube, clock, memo }: Pick<Cluster, 'kube' | 'clock' | 'memo'>,
  claims: readonly Claim[],
): Promise<{ volumes: Volumes; usedCachedPvs: boolean }> {
  if (claims.length === 0) return { volumes: NO_VOLUMES, usedCachedPvs: false };
  const cache = memo.get(readStoredVolumes, () => ({ since: 0, byName: new Map<string, CachedPv>() }));
  if (clock.now() - cache.since >= PV_CACHE_TTL) Object.assign(cache, { since: clock.now(), byName: new Map() });
  const { byName } = cache;
  const nameOf = ({ spec }: Claim): string => spec.volumeName ?? '';
  const versionOf = ({ metadata }: Claim): string => `${metadata.uid}/${metadata.resourceVersion}`;
  const fromCache = (claim: Claim): CachedPv | undefined => {
    const cached = byName.get(nameOf(claim));
    return cached?.readAfter === versionOf(claim) ? cached : undefined;
  };

  const known = claims.flatMap((claim) => fromCache(claim) ?? []).map(({ pv }) => [pv.metadata.name, pv] as const);
  const unread = claims.filter((claim) => !fromCache(claim));
  const volumes = await readVolumes(kube, unread);
  for (const claim of unread) {
    const pv = volumes.get(nameOf(claim));
    if (pv) byName.set(nameOf(claim), { pv, readAfter: versionOf(claim) });
  }
  return { volumes: new Map([...known, ...volumes]), usedCachedPvs: known.length > 0 };
}

import { GUARDED, TRASH_FINALIZER } from '../../lib/hold/annotations.ts';
import { COVER, coverOf, coverText } from '../../lib/hold/cover.ts';
import { COVERED_FOR, fitting, RESTORED_FROM } from '../../lib/hold/saved-claim.ts';
import { storageClassOf } from '../../lib/kube/claims.ts';
import type { Kube } from '../../lib/kube/client.ts';
import { ignoreNotFound } from '../../lib/kube/errors.ts';
import { addingFinalizer, hasFinalizer, removingFinalizer } from '../../lib/kube/finalizers.ts';
import type { Claim, PersistentVolume } from '../../lib/kube/objects.ts';
import { claims, namespaces, persistentVolumes, storageClasses } from '../../lib/kube/resources.ts';
import type { Cluster } from '../../lib/runtime/ports.ts';
import { needsGuard } from './guarded.ts';
import { isEphemeral, type KeepTime, keepAnnotationOf, keepTimeOf, keepTimeText, parseKeepTime } from './keep-time.ts';
import { hasOldLock, isForTrash } from './names.ts';
import { readOldClassTime, readOldRecord } from './old-records.ts';
import { trashSettings } from './settings.ts';

/** What decides whether a claim goes to the trash. */
export interface Terms extends KeepTime {
  namespaceUid?: string;
  namespaceLabels?: Record<string, string>;
}

type Reader = Pick<Cluster, 'kube' | 'table' | 'cluster' | 'settings'>;

/** A tenant can write a claim's marks, so they alone give no more than the claim's own annotation could. */
async function coveredTime(
  reader: Reader,
  claim: Claim,
  pv: PersistentVolume | undefined,
): Promise<number | undefined> {
  const cover = pv && coverOf(pv);
  if (cover) return cover.keepMs;
  const old = pv && hasOldLock(pv) ? await readOldRecord(reader, pv.metadata.name) : undefined;
  if (old) return old.keepMs;
  const wasCovered = hasFinalizer(claim, TRASH_FINALIZER) || (pv !== undefined && hasOldLock(pv));
  if (!wasCovered) return undefined;
  const ofClass = await readOldClassTime(reader, pv?.spec.storageClassName ?? storageClassOf(claim));
  // Every restored claim is given the finalizer, also where nobody has asked for the trash.
  const isRestored = claim.metadata.annotations?.[RESTORED_FROM] !== undefined;
  return parseKeepTime(ofClass ?? '') ?? (isRestored ? undefined : trashSettings.of(reader.settings).claimLimit);
}

/** `pv` is the claim's own, if it has one. A claim is bound to it whatever class it names, so the PV's class counts. */
export async function readTerms(reader: Reader, claim: Claim, pv: PersistentVolume | undefined): Promise<Terms> {
  const { kube, settings } = reader;
  const [namespace, storageClass] = await Promise.all([
    kube.getShared(namespaces, { name: claim.metadata.namespace ?? '' }),
    kube.getShared(storageClasses, { name: pv?.spec.storageClassName ?? storageClassOf(claim) }),
  ]);
  const granted = { namespace: keepAnnotationOf(namespace), storageClass: keepAnnotationOf(storageClass) };
  const isGranted = (granted.namespace ?? granted.storageClass) !== undefined;
  const time = keepTimeOf({
    ...granted,
    claim: keepAnnotationOf(claim),
    coveredMs: isGranted ? undefined : await coveredTime(reader, claim, pv),
    claimLimit: trashSettings.of(settings).claimLimit,
    ephemeral: isEphemeral(claim),
  });
  return { ...time, namespaceUid: namespace?.metadata.uid, namespaceLabels: fitting(namespace?.metadata.labels) };
}

export const coverFor = (pv: PersistentVolume, claim: Claim, { ms, ...terms }: Terms): string | undefined =>
  ms > 0 ? coverText(pv, claim, { ...terms, keepMs: ms }) : undefined;

/** A PV under Retain gets no cover, but keeps the one that it has: its policy may go back while Stowage is down. */
const isCoverable = (pv: PersistentVolume): boolean => isForTrash(pv) || pv.metadata.annotations?.[COVER] !== undefined;

export async function writeCover(kube: Kube, pv: PersistentVolume, claim: Claim, terms: Terms): Promise<void> {
  const wants = coverFor(pv, claim, terms);
  if (wants === pv.metadata.annotations?.[COVER] || !isCoverable(pv)) return;
  await kube.patch(persistentVolumes, pv, { metadata: { annotations: { [COVER]: wants ?? null } } });
}

/**
 * Marks a live claim, and its PV if it has one, as going to the trash or not. The claim's annotation is written last, so
 * a claim that has it needs no second look.
 */
export async function cover(
  { kube, settings }: Reader,
  claim: Claim,
  pv: PersistentVolume | undefined,
  terms: Terms,
): Promise<void> {
  if (pv) await writeCover(kube, pv, claim, terms);
  const isCovered = terms.ms > 0 && (!pv || isCoverable(pv));
  const finalizers = (isCovered ? addingFinalizer : removingFinalizer)(claim, TRASH_FINALIZER);
  const annotations = {
    [COVERED_FOR]: pv && terms.ms > 0 ? keepTimeText(terms.ms) : null,
    [GUARDED]: pv && isCovered && needsGuard(settings, claim, pv) ? 'true' : null,
  };
  const hasThem = Object.entries(annotations).every(
    ([key, value]) => (claim.metadata.annotations?.[key] ?? null) === value,
  );
  if (!finalizers && hasThem) return;
  const metadata = { ...finalizers?.metadata, annotations };
  await kube.patch(claims, claim, { metadata }).catch(ignoreNotFound);
}

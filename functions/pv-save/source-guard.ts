import { InputError } from '../../lib/errors.ts';
import type { Kube } from '../../lib/kube/client.ts';
import { ignoreNotFound } from '../../lib/kube/errors.ts';
import { addingFinalizer, hasFinalizer, removingFinalizer } from '../../lib/kube/finalizers.ts';
import { type Claim, isTerminating, type KubeObject, type VolumeSnapshot } from '../../lib/kube/objects.ts';
import { claims, persistentVolumes, snapshotContents } from '../../lib/kube/resources.ts';
import { listNames } from '../../lib/list-names.ts';
import type { Cluster } from '../../lib/runtime/ports.ts';
import type { ObjectKey } from '../../lib/runtime/request.ts';
import type { Scope } from '../../lib/runtime/scope.ts';
import { SOURCE_HOLD } from './names.ts';
import { PROVISION_ENTRIES } from './provision/state.ts';
import { FROM_CLAIM, isLeaving, type SourceKind, sourceKindOf, waitsToCopy } from './request/source.ts';

/**
 * Call once the ledger names the source. The annotation changes the source even when it has the finalizer already,
 * so a release that read the ledger too early conflicts.
 */
export async function protectSource({ kube, newId }: Scope, key: ObjectKey): Promise<void> {
  const kind = sourceKindOf(key.kind);
  const gone = new InputError(`the source ${key.kind} ${key.name} is being deleted`);
  const source = await kube.get(kind.resource, key);
  const guarded =
    source &&
    (await kube.update(kind.resource, source, (current) => {
      if (isLeaving(kind, current)) throw gone;
      return {
        metadata: { ...addingFinalizer(current, kind.finalizer)?.metadata, annotations: { [SOURCE_HOLD]: newId() } },
      };
    }));
  if (!guarded) throw gone;
}

async function driverOf(kube: Kube, kind: SourceKind, source: KubeObject): Promise<string | undefined> {
  if (kind === FROM_CLAIM) {
    return (await kube.get(persistentVolumes, { name: (source as Claim).spec.volumeName ?? '' }))?.spec.csi?.driver;
  }
  const name = (source as VolumeSnapshot).status?.boundVolumeSnapshotContentName ?? '';
  return (await kube.get(snapshotContents, { name }))?.spec.driver;
}

/** A stock provisioner of another driver uses the same finalizer, and knows of calls that Stowage does not. */
async function isOurs({ kube, settings, gate }: Scope, kind: SourceKind, source: KubeObject): Promise<boolean> {
  if (source.metadata.annotations?.[SOURCE_HOLD]) return true;
  const driver = await driverOf(kube, kind, source);
  const configured = driver !== undefined && settings.drivers.has(driver);
  return configured && (await gate(driver)).isLeader;
}

/** Returns the names of the claims that wait to be filled from `source`, or whose call for that is unfinished. */
export async function claimsCopying(
  { kube, entries }: Cluster,
  kind: SourceKind,
  source: KubeObject,
): Promise<string[]> {
  const { namespace, uid } = source.metadata;
  const nameIfWaiting = (claim: Claim): string | undefined =>
    waitsToCopy(claim, kind, source) ? claim.metadata.name : undefined;
  const waiting = isLeaving(kind, source) ? [] : await kube.listAs(claims, { namespace }, nameIfWaiting);
  const underWay = (await entries.list(PROVISION_ENTRIES)).filter(({ state }) => state?.source?.uid === uid);
  return [...new Set([...waiting, ...underWay.map(({ object }) => object.name)])];
}

/** Removes the source finalizer once no Pending claim and no unfinished call needs the source. */
export async function releaseSource(scope: Scope, kind: SourceKind, source: KubeObject | undefined): Promise<void> {
  if (!source || !hasFinalizer(source, kind.finalizer) || !(await isOurs(scope, kind, source))) return;
  const copying = await claimsCopying(scope, kind, source);
  if (copying.length === 0) {
    const metadata = { ...removingFinalizer(source, kind.finalizer)?.metadata, annotations: { [SOURCE_HOLD]: null } };
    await scope.kube.patch(kind.resource, source, { metadata }).catch(ignoreNotFound);
  } else if (isTerminating(source)) {
    const message = `Deletion waits until it has been copied for the claim ${listNames(copying)}`;
    await scope.recorder.normal('SourceInUse', message, { single: true });
  }
}

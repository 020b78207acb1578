import { InputError } from '../../lib/errors.ts';
import type { Kube } from '../../lib/kube/client.ts';
import { ignoreNotFound } from '../../lib/kube/errors.ts';
import { listNames, normal, recordEvent } from '../../lib/kube/events.ts';
import { addingFinalizer, hasFinalizer, removingFinalizer } from '../../lib/kube/finalizers.ts';
import { type Claim, isTerminating, type KubeObject, type Snapshot } from '../../lib/kube/objects.ts';
import { claims, persistentVolumes, snapshotContents } from '../../lib/kube/resources.ts';
import type { Context } from '../../lib/loop/context.ts';
import type { ObjectKey } from '../../lib/loop/message.ts';
import { nodeDriverOf } from '../../lib/volumes/ownership.ts';
import { CLONE, isLeaving, pendingSourceOf, type SourceKind, sourceKindOf } from './source.ts';
import type { ProvisionState } from './state.ts';

export const SOURCE_HOLD = 'stowage.dev/source-hold';

/**
 * Call once the ledger names the source. The annotation changes the source even when it has the finalizer already,
 * so a release that read the ledger too early conflicts.
 */
export async function holdSource({ kube, newId }: Context, key: ObjectKey): Promise<void> {
  const kind = sourceKindOf(key.kind);
  const gone = new InputError(`the source ${key.kind} ${key.name} is being deleted`);
  const source = await kube.get(kind.resource, key);
  const held =
    source &&
    (await kube.update(kind.resource, source, (current) => {
      if (isLeaving(kind, current)) throw gone;
      return {
        metadata: { ...addingFinalizer(current, kind.finalizer)?.metadata, annotations: { [SOURCE_HOLD]: newId() } },
      };
    }));
  if (!held) throw gone;
}

async function driverOf(kube: Kube, kind: SourceKind, source: KubeObject): Promise<string | undefined> {
  if (kind === CLONE) {
    return (await kube.get(persistentVolumes, { name: (source as Claim).spec.volumeName ?? '' }))?.spec.csi?.driver;
  }
  const name = (source as Snapshot).status?.boundVolumeSnapshotContentName ?? '';
  return (await kube.get(snapshotContents, { name }))?.spec.driver;
}

/** A stock provisioner of another driver uses the same finalizer, and knows of calls that Stowage does not. */
async function isOurs({ kube, settings }: Context, kind: SourceKind, source: KubeObject): Promise<boolean> {
  if (source.metadata.annotations?.[SOURCE_HOLD]) return true;
  const driver = await driverOf(kube, kind, source);
  return driver !== undefined && settings.drivers.has(driver) && nodeDriverOf(driver) === driver;
}

async function usersOf({ kube, entries }: Context, kind: SourceKind, source: KubeObject): Promise<string[]> {
  const { metadata } = source;
  const candidates = isLeaving(kind, source) ? [] : await kube.list(claims, { namespace: metadata.namespace });
  const waiting = candidates.filter((claim) => {
    const wanted = pendingSourceOf(claim);
    return wanted?.kind === kind.resource.kind && wanted.name === metadata.name;
  });
  const underWay = (await entries.list<ProvisionState>('pv-save')).filter(
    ({ state }) => state?.source?.uid === metadata.uid,
  );
  return [...new Set([...waiting.map((claim) => claim.metadata.name), ...underWay.map(({ object }) => object.name)])];
}

/** Removes the source finalizer once no Pending claim and no unsettled call needs the source. */
export async function releaseSource(context: Context, kind: SourceKind, source: KubeObject | undefined): Promise<void> {
  if (!source || !hasFinalizer(source, kind.finalizer) || !(await isOurs(context, kind, source))) return;
  const users = await usersOf(context, kind, source);
  if (users.length === 0) {
    const metadata = { ...removingFinalizer(source, kind.finalizer)?.metadata, annotations: { [SOURCE_HOLD]: null } };
    await context.kube.patch(kind.resource, source, { metadata }).catch(ignoreNotFound);
  } else if (isTerminating(source)) {
    const notice = normal('SourceInUse', `Deletion waits until it has been copied for the claim ${listNames(users)}`);
    await recordEvent(context, kind.resource, source.metadata, { ...notice, single: true });
  }
}

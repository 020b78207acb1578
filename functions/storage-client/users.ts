import { attributesClassesOf, storageClassOf } from '../../lib/kube/claims.ts';
import type { PersistentVolume } from '../../lib/kube/objects.ts';
import { claims, persistentVolumes, resource, snapshotContents } from '../../lib/kube/resources.ts';
import type { SecretRef } from '../../lib/kube/secrets.ts';
import type { Entry } from '../../lib/ledger/entries.ts';
import type { Context } from '../../lib/loop/context.ts';
import { GROUP_SNAPSHOT_VERSIONS } from './kinds.ts';
import { type Content, classKey, contentUses, secretKey, type User, volumeUses } from './uses.ts';

/** The part of provisioning's ledger state that matters here. */
interface Provisioning {
  storageClassName?: string;
  secret?: SecretRef;
  /** The PV that will be saved, with or without its claim. */
  pv?: PersistentVolume;
}

/** The part of modification's ledger state that matters here. */
interface Modification {
  modify?: { target: string };
}

const groupContents = GROUP_SNAPSHOT_VERSIONS.map((apiVersion) =>
  resource<Content>(apiVersion, 'VolumeGroupSnapshotContent', 'volumegroupsnapshotcontents', { optional: true }),
);

async function provisioningUses({ kube }: Context, entry: Entry<Provisioning>, classes: string[]): Promise<string[]> {
  const { object, state, leasedUntil } = entry;
  if (object.kind !== claims.kind || (!state?.storageClassName && leasedUntil === undefined)) return [];
  const claim = await kube.get(claims, object);
  // A worker that has the lease may have read the class and be about to record it. With the claim gone, any class.
  const storageClass = state?.storageClassName ?? (claim && storageClassOf(claim));
  if (storageClass === undefined) return classes;
  return [
    ...classKey('StorageClass', storageClass),
    ...(claim ? attributesClassesOf(claim) : []).flatMap((name) => classKey('VolumeAttributesClass', name)),
    ...secretKey(state?.secret),
    ...(state?.pv ? volumeUses(state.pv) : []),
  ];
}

/** Everything that might use one of `classes` or a Secret, from reads that begin now. */
export async function listUsers(context: Context, classes: string[]): Promise<User[]> {
  const { kube, entries } = context;
  // A volume passes from the ledger to its PV, so the ledger is read first.
  const unsettled = await Promise.all(
    (await entries.list<Provisioning>('pv-save')).map(async (entry) => ({
      name: `the provisioning of PersistentVolumeClaim ${entry.object.namespace}/${entry.object.name}`,
      uses: await provisioningUses(context, entry, classes),
      unsettled: true,
    })),
  );
  // A PV names its new VolumeAttributesClass only once the change has succeeded.
  const changing = (await entries.list<Modification>('modify')).map(({ object, state }) => ({
    name: `the modification of PersistentVolumeClaim ${object.namespace}/${object.name}`,
    uses: classKey('VolumeAttributesClass', state?.modify?.target),
    unsettled: true,
  }));
  const volumes = (await kube.list(persistentVolumes)).map((volume) => ({
    name: `PersistentVolume ${volume.metadata.name}`,
    uses: volumeUses(volume),
  }));
  const contents = await Promise.all(
    [snapshotContents, ...groupContents].map(async (source) =>
      (await kube.list<Content>(source)).map((content) => ({
        name: `${source.kind} ${content.metadata.name}`,
        uses: contentUses(content),
      })),
    ),
  );
  // A cluster may serve group snapshots in several versions.
  return [...unsettled, ...changing, ...volumes, ...new Map(contents.flat().map((user) => [user.name, user])).values()];
}

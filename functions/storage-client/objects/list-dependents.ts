import { describeClaim, describeVolume, TRASH_NAMESPACE } from '../../../lib/hold/names.ts';
import { attributesClassesOf, requestedProvisioner, storageClassOf } from '../../../lib/kube/claims.ts';
import type { Claim } from '../../../lib/kube/objects.ts';
import { claims, persistentVolumes, type Resource, resource, snapshotContents } from '../../../lib/kube/resources.ts';
import type { Entry } from '../../../lib/ledger/entry.ts';
import type { Scope } from '../../../lib/runtime/scope.ts';
import { RESIZE_ENTRIES } from '../../modify/api.ts';
import { PROVISION_ENTRIES, type ProvisionState } from '../../pv-save/api.ts';
import {
  classKey,
  contentDependencies,
  type Dependent,
  type SnapshotContent,
  secretKey,
  volumeDependencies,
} from './dependents.ts';
import { GROUP_SNAPSHOT_VERSIONS } from './kinds.ts';

const groupContents = GROUP_SNAPSHOT_VERSIONS.map((apiVersion) =>
  resource<SnapshotContent>(apiVersion, 'VolumeGroupSnapshotContent', 'volumegroupsnapshotcontents', {
    optional: true,
  }),
);

async function provisioningDependencies(
  { kube }: Scope,
  entry: Entry<ProvisionState>,
  classes: string[],
): Promise<string[]> {
  const { object, state, leasedUntil } = entry;
  if (object.kind !== claims.kind || (!state?.storageClassName && leasedUntil === undefined)) return [];
  const claim = await kube.get(claims, object);
  // A worker with the lease may have read a class and not yet recorded it. If the claim is gone, that may be any class.
  const storageClass = state?.storageClassName ?? (claim && storageClassOf(claim));
  if (storageClass === undefined) return classes;
  return [
    ...classKey('StorageClass', storageClass),
    ...(claim ? attributesClassesOf(claim) : []).flatMap((name) => classKey('VolumeAttributesClass', name)),
    ...secretKey(state?.secret),
    ...(state && 'pv' in state ? volumeDependencies(state.pv) : []),
  ];
}

/** csi-provisioner keeps no record of a call in flight, so any unbound claim of its may be getting a volume. */
function awaitsSidecar(claim: Claim, { drivers }: Scope['settings']): boolean {
  const provisioner = requestedProvisioner(claim);
  if (!provisioner || claim.spec.volumeName) return false;
  return !drivers.has(provisioner) || Boolean(drivers.get(provisioner)?.sidecars);
}

/** The claims whose volume may exist without a PV, because a sidecar or the trash has yet to create that. */
function listClaimsOfMissingPvs({ kube, settings }: Scope): Promise<readonly (Dependent & { pv?: string })[]> {
  return kube.listAs(claims, {}, (claim) => {
    if (claim.metadata.namespace !== TRASH_NAMESPACE && !awaitsSidecar(claim, settings)) return undefined;
    return {
      name: describeClaim(claim.metadata),
      uses: classKey('StorageClass', storageClassOf(claim)),
      withoutPv: true,
      pv: claim.spec.volumeName,
    };
  });
}

/** Lists all that might use one of `classes` or a Secret, from live reads. */
export async function listDependents(scope: Scope, classes: string[]): Promise<Dependent[]> {
  const { kube, entries } = scope;
  // A volume passes from the ledger to its PV, so the ledger is read first.
  const provisioning = await Promise.all(
    (await entries.list(PROVISION_ENTRIES)).map(async (entry) => ({
      name: `the provisioning of PersistentVolumeClaim ${entry.object.namespace}/${entry.object.name}`,
      uses: await provisioningDependencies(scope, entry, classes),
      withoutPv: true,
    })),
  );
  // A PV names its new VolumeAttributesClass only once the change has succeeded.
  const changing = (await entries.list(RESIZE_ENTRIES)).map(({ object, state }) => ({
    name: `the modification of PersistentVolumeClaim ${object.namespace}/${object.name}`,
    uses: classKey('VolumeAttributesClass', state?.modify?.target),
    withoutPv: true,
  }));
  const ofMissingPvs = await listClaimsOfMissingPvs(scope);
  const volumes = await kube.listAs(persistentVolumes, {}, (volume) => ({
    name: describeVolume(volume),
    uses: volumeDependencies(volume),
    pv: volume.metadata.name,
  }));
  const present = new Set<string | undefined>(volumes.map(({ pv }) => pv));
  const contents = await Promise.all(
    [snapshotContents, ...groupContents].map((source) =>
      kube.listAs(source as Resource<SnapshotContent>, {}, (content) => ({
        name: `${source.kind} ${content.metadata.name}`,
        uses: contentDependencies(content),
      })),
    ),
  );
  // A cluster may serve group snapshots in several versions.
  return [
    ...provisioning,
    ...changing,
    ...ofMissingPvs.filter(({ pv }) => !present.has(pv)),
    ...volumes,
    ...new Map(contents.flat().map((dependent) => [dependent.name, dependent])).values(),
  ];
}

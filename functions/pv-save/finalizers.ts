import { hasRetiredName, provisionerOf } from '../../lib/backends/ownership.ts';
import { defineFinalizer, type Finalizer, type UninstallScope, whileUsed } from '../../lib/commands/uninstall.ts';
import { DIRECTORY_DRIVER } from '../../lib/config/driver.ts';
import { isEnabled } from '../../lib/config/schema.ts';
import { isTerminating, type PersistentVolume } from '../../lib/kube/objects.ts';
import { claims, persistentVolumes } from '../../lib/kube/resources.ts';
import { VOLUME_FINALIZER } from '../../lib/volumes/identity.ts';
import { SOURCE_HOLD } from './names.ts';
import { FROM_CLAIM, FROM_SNAPSHOT, type SourceKind, waitsToCopy } from './request/source.ts';

async function isDueForDeletion(pv: PersistentVolume, { findByUid }: UninstallScope): Promise<boolean> {
  if (pv.spec.persistentVolumeReclaimPolicy !== 'Delete') return false;
  const claimUid = pv.spec.claimRef?.uid;
  if (isTerminating(pv) || claimUid === undefined) return isTerminating(pv);
  const claim = await findByUid(claims, claimUid);
  return !claim || isTerminating(claim);
}

const OWED =
  'Its volume has yet to be deleted. If stowage explain says that it stays, set its reclaim policy to Retain';

/** Keeps a PV until its volume has been deleted. Other drivers' sidecars use the same name, and keep theirs. */
const volumeFinalizer = defineFinalizer({
  name: VOLUME_FINALIZER,
  resource: persistentVolumes,
  isOurs(pv, { settings, handOver }) {
    const provisioner = provisionerOf(pv) ?? '';
    const driver = settings.drivers.get(provisioner);
    // Sidecars that stand by take over this finalizer with the driver. None answers to the directory driver's name.
    const served = driver !== undefined && !driver.sidecars && (!handOver || provisioner === DIRECTORY_DRIVER);
    return isEnabled(settings, 'pv-save') && (served || hasRetiredName(pv));
  },
  remedy: "Run the driver's csi-provisioner, and give the driver a sidecars section in the settings",
  stillNeeded: async (pv, scope) => ((await isDueForDeletion(pv, scope)) ? OWED : undefined),
});

/** Keeps a claim or a snapshot while a volume is being filled from it. */
const sourceFinalizer = (kind: SourceKind): Finalizer => ({
  name: kind.finalizer,
  resource: kind.resource,
  annotations: [SOURCE_HOLD],
  isOurs: ({ metadata }, { settings, handOver }) =>
    isEnabled(settings, 'pv-save') && !handOver && Boolean(metadata.annotations?.[SOURCE_HOLD]),
  stillNeeded: (source, { listAs }) =>
    whileUsed(source, () =>
      listAs(claims, {}, (claim) =>
        waitsToCopy(claim, kind, source) ? `PersistentVolumeClaim ${claim.metadata.name}` : undefined,
      ),
    ),
});

export const finalizers: Finalizer[] = [volumeFinalizer, sourceFinalizer(FROM_CLAIM), sourceFinalizer(FROM_SNAPSHOT)];

import { InputError } from '../../lib/errors.ts';
import type { AttributesClass, PersistentVolume } from '../../lib/kube/objects.ts';
import { persistentVolumes } from '../../lib/kube/resources.ts';
import { readSecret, type SecretRef } from '../../lib/kube/secrets.ts';
import type { Context } from '../../lib/loop/context.ts';
import type { Lease } from '../../lib/loop/lease.ts';
import { formatBytes } from '../../lib/quantity.ts';
import { BackendError, type Capabilities, type Expansion, type Usage } from '../../lib/volumes/backend.ts';
import { MODIFY_SECRET } from '../../lib/volumes/names.ts';
import { accessModeFor, metadataParameters } from '../../lib/volumes/usage.ts';
import type { Memory } from './memory.ts';
import type { Served } from './situation.ts';

/** What one call asks of a volume: a class, a size, or both if the backend has `modifyAndExpand`. */
export interface Change {
  to?: AttributesClass;
  bytes?: bigint;
}

/** A call names one access mode: the widest that the PV has. */
const WIDEST_FIRST = ['ReadWriteMany', 'ReadWriteOncePod', 'ReadWriteOnce', 'ReadOnlyMany'];

function secretFor({ metadata, spec }: PersistentVolume, { to }: Change): SecretRef | undefined {
  const modify = {
    name: metadata.annotations?.[`${MODIFY_SECRET}-name`],
    namespace: metadata.annotations?.[`${MODIFY_SECRET}-namespace`],
  };
  const { name, namespace } = (to && modify.name ? modify : spec.csi?.controllerExpandSecretRef) ?? {};
  if (name && !namespace) throw new InputError(`PersistentVolume ${metadata.name} gives Secret ${name} no namespace`);
  return name && namespace ? { name, namespace } : undefined;
}

function usageOf({ spec }: PersistentVolume, capabilities: Capabilities): Usage {
  const accessMode = accessModeFor(WIDEST_FIRST.find((mode) => spec.accessModes?.includes(mode)) ?? '', capabilities);
  if (spec.volumeMode === 'Block') return { accessMode };
  return { accessMode, mount: { fsType: spec.csi?.fsType ?? '', mountFlags: spec.mountOptions ?? [] } };
}

/** Zero is a driver's way to say that it does not know the size. */
function checked(expansion: Expansion, wanted: bigint): Expansion {
  const bytes = expansion.bytes || wanted;
  if (bytes >= wanted) return { ...expansion, bytes };
  throw new BackendError('Internal', `the driver answered OK with ${formatBytes(bytes)}, not ${formatBytes(wanted)}`);
}

/** Does all that can fail without touching the volume, and gives the function that makes the call. */
export async function prepareCall(
  context: Context,
  lease: Lease<Memory>,
  { pv, driver, settings }: Served,
  { to, bytes }: Change,
): Promise<() => Promise<Expansion | undefined>> {
  const backend = await context.backend(driver);
  const [capabilities, secrets] = await Promise.all([
    backend.capabilities(lease.deadline()),
    readSecret(context.kube, secretFor(pv, { to })),
  ]);
  if (to && !capabilities.modify) throw new InputError(`driver ${driver} cannot modify volumes`);
  if (bytes && !capabilities.expand && !capabilities.expansion) {
    throw new InputError(`driver ${driver} cannot expand volumes`);
  }
  const handle = pv.spec.csi?.volumeHandle ?? '';
  const claim = { name: '', ...pv.spec.claimRef };
  const metadata = settings.extraModifyMetadata ? metadataParameters(claim, pv.metadata.name) : {};
  const parameters = { ...to?.parameters, ...metadata };
  const usage = usageOf(pv, capabilities);

  return async () => {
    const call = { deadline: lease.deadline(), secrets };
    if (!bytes) return void (await backend.modify(handle, parameters, call));
    if (!capabilities.expand) return { bytes, nodeExpansionRequired: true };
    const both = to && backend.modifyAndExpand?.(handle, parameters, bytes, usage, call);
    return checked(await (both ?? backend.expand(handle, bytes, usage, call)), bytes);
  };
}

/** Writes what a call achieved to the PV. */
export async function updateVolume(
  { kube }: Context,
  lease: Lease<Memory>,
  pv: PersistentVolume,
  to: AttributesClass | undefined,
  expansion: Expansion | undefined,
): Promise<void> {
  const capacity = expansion && { storage: formatBytes(expansion.bytes) };
  await kube.update(persistentVolumes, pv, () => {
    assertHeld(lease);
    return { spec: { volumeAttributesClassName: to?.metadata.name, capacity } };
  });
}

/**
 * Throws once the lease has run out. Checked between reading an object and a write guarded by that read, it keeps
 * a worker that stalled from writing over its successor.
 */
export function assertHeld(lease: Lease<Memory>): void {
  lease.deadline();
}

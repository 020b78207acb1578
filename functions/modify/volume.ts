import { accessModeFor, metadataParameters } from '../../lib/backends/access-mode.ts';
import {
  BackendError,
  type Call,
  type Capabilities,
  type Expansion,
  type Parameters,
  type VolumeCapability,
} from '../../lib/backends/backend.ts';
import { handleOf } from '../../lib/backends/migration.ts';
import { InputError } from '../../lib/errors.ts';
import type { PersistentVolume, VolumeAttributesClass } from '../../lib/kube/objects.ts';
import { formatBytes } from '../../lib/kube/quantity.ts';
import { persistentVolumes } from '../../lib/kube/resources.ts';
import { readSecret, type SecretRef } from '../../lib/kube/secrets.ts';
import type { LeasedScope } from '../../lib/runtime/lease.ts';
import type { Scope } from '../../lib/runtime/scope.ts';
import { annotationAfterChange } from '../../lib/volumes/parameters.ts';
import { fileSystemSize, needsNodeExpansion } from './expansion.ts';
import { MODIFY_SECRET, PRE_RESIZE_CAPACITY } from './names.ts';
import type { ManagedVolume } from './observe.ts';
import { partialAnnotationAfterChange } from './partial-parameters.ts';
import type { ResizeState } from './state.ts';
import type { Undo } from './undo.ts';

/** What one call asks of a volume: a class, a size, or both if the backend has `modifyAndExpand`. */
export interface Change {
  to?: VolumeAttributesClass;
  bytes?: bigint;
  /** With a class: what becomes of the keys that failed changes have sent. */
  undo?: Undo;
}

/** A call names one access mode: the widest that the PV has. */
const WIDEST_FIRST = ['ReadWriteMany', 'ReadWriteOncePod', 'ReadWriteOnce', 'ReadOnlyMany'];

function secretFor({ metadata, spec }: PersistentVolume, { to }: Change): SecretRef | undefined {
  const annotated = (field: string): string | undefined => metadata.annotations?.[`${MODIFY_SECRET}-${field}`];
  const modify = { name: annotated('name'), namespace: annotated('namespace') };
  const { name, namespace } =
    (to && modify.name && modify.namespace ? modify : spec.csi?.controllerExpandSecretRef) ?? {};
  if (name && !namespace) throw new InputError(`PersistentVolume ${metadata.name} gives Secret ${name} no namespace`);
  return name && namespace ? { name, namespace } : undefined;
}

/** A deleted claim's Secret may have gone for good with its namespace, so that claim's call is repeated without it. */
async function readCredentials(scope: Scope, managed: ManagedVolume, change: Change): Promise<Parameters> {
  const { pv, claim, driver } = managed;
  try {
    return await readSecret(scope, driver, secretFor(pv, change));
  } catch (error) {
    if (!claim && error instanceof InputError) return {};
    throw error;
  }
}

function volumeCapabilityOf({ metadata, spec }: PersistentVolume, capabilities: Capabilities): VolumeCapability {
  const [widest = '', next] = WIDEST_FIRST.filter((mode) => spec.accessModes?.includes(mode));
  if (widest === 'ReadWriteOnce' && next === 'ReadOnlyMany') {
    throw new InputError(
      `CSI has no access mode for both ReadWriteOnce and ReadOnlyMany: remove one from PersistentVolume ${metadata.name}`,
    );
  }
  const accessMode = accessModeFor(widest, capabilities);
  if (spec.volumeMode === 'Block') return { accessMode };
  const fsType = (spec.csi ?? spec.awsElasticBlockStore)?.fsType ?? '';
  return { accessMode, mount: { fsType, mountFlags: spec.mountOptions ?? [] } };
}

/** A driver answers zero if it does not know the size. */
function checkedSize(expansion: Expansion, wanted: bigint): Expansion {
  const bytes = expansion.bytes || wanted;
  if (bytes >= wanted) return { ...expansion, bytes };
  throw new BackendError('Internal', `the driver answered OK with ${formatBytes(bytes)}, not ${formatBytes(wanted)}`);
}

/** Does all that can fail without touching the volume, and returns the function that makes the call. */
export async function prepareCall(
  scope: LeasedScope<ResizeState>,
  managed: ManagedVolume,
  { to, bytes, undo }: Change,
): Promise<() => Promise<Expansion | undefined>> {
  const { lease } = scope;
  const { pv, driver, settings } = managed;
  const backend = await scope.backend(driver);
  const capabilities = await backend.capabilities(lease.deadline());
  if (to && !capabilities.modify) throw new InputError(`driver ${driver} cannot modify volumes`);
  if (bytes && !capabilities.expand) {
    const onNode = capabilities.expansion || (await backend.expandsOnNode?.(lease.deadline()));
    if (!onNode) throw new InputError(`driver ${driver} cannot expand volumes`);
    return async () => ({ bytes, nodeExpansionRequired: true });
  }

  const secrets = await readCredentials(scope, managed, { to });
  const call = (): Call => ({ deadline: lease.deadline(), secrets });
  const handle = handleOf(pv) ?? '';
  const claim = { name: '', ...pv.spec.claimRef };
  const metadata = settings.extraModifyMetadata ? metadataParameters(claim, pv.metadata.name) : {};
  const parameters = { ...undo?.parameters, ...to?.parameters, ...metadata };
  if (!bytes) return async () => void (await backend.modify(handle, parameters, call()));

  const capability = volumeCapabilityOf(pv, capabilities);
  return async () => {
    const both = to && backend.modifyAndExpand?.(handle, parameters, bytes, capability, call());
    const expansion = checkedSize(await (both ?? backend.expand(handle, bytes, capability, call())), bytes);
    // A driver that finds the volume large enough already may not report again that the node must expand it.
    return needsNodeExpansion(pv, managed.claim) ? { ...expansion, nodeExpansionRequired: true } : expansion;
  };
}

/** Writes a call's result to the PV. Returns false, and writes nothing, if the PV is no longer bound to the claim. */
export async function updateVolume(
  { kube, lease }: LeasedScope<ResizeState>,
  { pv, claim }: ManagedVolume,
  { to, undo }: Change,
  expansion: Expansion | undefined,
): Promise<boolean> {
  const stillBound = (live: PersistentVolume): boolean => live.spec.claimRef?.uid === pv.spec.claimRef?.uid;
  const capacity = expansion && { storage: formatBytes(expansion.bytes) };
  const preResize = expansion && {
    [PRE_RESIZE_CAPACITY]: expansion.nodeExpansionRequired ? fileSystemSize(pv, claim) : null,
  };
  const updated = await kube.update(persistentVolumes, pv, (live) => {
    lease.assertHeld();
    if (!stillBound(live)) return undefined;
    const annotations = {
      ...preResize,
      ...(undo && partialAnnotationAfterChange(live, undo.left)),
      ...annotationAfterChange(live, to, expansion?.bytes),
    };
    return { metadata: { annotations }, spec: { volumeAttributesClassName: to?.metadata.name, capacity } };
  });
  return updated !== undefined && stillBound(updated);
}

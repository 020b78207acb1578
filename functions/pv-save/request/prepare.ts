import type { Capabilities, ContentSource } from '../../../lib/backends/backend.ts';
import { asCsiClass } from '../../../lib/backends/migration.ts';
import type { DriverSettings } from '../../../lib/config/driver.ts';
import type { ClusterSettings } from '../../../lib/config/schema.ts';
import { digest } from '../../../lib/digest.ts';
import { InputError } from '../../../lib/errors.ts';
import { storageClassOf } from '../../../lib/kube/claims.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import type { Claim, StorageClass, VolumeAttributesClass } from '../../../lib/kube/objects.ts';
import {
  attributesClasses,
  claims,
  persistentVolumes,
  snapshotContents,
  snapshots,
  storageClasses,
} from '../../../lib/kube/resources.ts';
import { keyOf, type ObjectKey } from '../../../lib/runtime/request.ts';
import type { Scope } from '../../../lib/runtime/scope.ts';
import type { View } from '../../../lib/runtime/view.ts';
import { awaitedDriver, selectedNodeOf } from '../names.ts';
import type { ProvisionOptions } from '../provision/state.ts';
import { provisionOptionsFor } from './options.ts';
import { readTopology } from './read-topology.ts';
import { cloneSource, restoreSource, sourceNameOf } from './source.ts';

export interface Classes {
  storageClass: StorageClass | undefined;
  attributesClass: VolumeAttributesClass | undefined;
}

export interface Driver {
  name: string;
  settings: DriverSettings;
  capabilities: Capabilities;
}

export async function readClasses(kube: Kube, claim: Claim): Promise<Classes> {
  const [storageClass, attributesClass] = await Promise.all([
    kube.getShared(storageClasses, { name: storageClassOf(claim) }),
    kube.getShared(attributesClasses, { name: claim.spec.volumeAttributesClassName ?? '' }),
  ]);
  return { storageClass, attributesClass };
}

export async function readSource(
  kube: Kube,
  claim: Claim,
  { name: driver, settings, capabilities }: Driver,
): Promise<{ key: ObjectKey; content: ContentSource } | undefined> {
  const name = sourceNameOf(claim);
  if (!name || name === 'populator') return undefined;
  if (name.namespace !== claim.metadata.namespace)
    throw new InputError('a source in another namespace is not supported');
  const missing = new InputError(`the source ${name.kind} ${name.name} does not exist`);

  if (name.kind === claims.kind) {
    if (!capabilities.clone) throw new InputError(`${driver} does not support cloning`);
    const source = await kube.get(claims, name);
    if (!source) throw missing;
    const pv = await kube.get(persistentVolumes, { name: source.spec.volumeName ?? '' });
    return { key: keyOf(claims, source), content: cloneSource(claim, driver, source, pv) };
  }
  if (!capabilities.restore) throw new InputError(`${driver} does not support restoring snapshots`);
  const snapshot = await kube.get(snapshots, name);
  if (!snapshot) throw missing;
  const bound = await kube.get(snapshotContents, { name: snapshot.status?.boundVolumeSnapshotContentName ?? '' });
  const content = restoreSource(claim, driver, snapshot, bound, settings.preventVolumeModeConversion);
  return { key: keyOf(snapshots, snapshot), content };
}

/** Reads all that a claim's request depends on, apart from its source. It changes nothing. */
export async function prepareOptions(
  { kube, clock, random, views }: Scope & { views: View[] | undefined },
  claim: Claim,
  { storageClass, attributesClass }: Classes,
  driver: Driver,
  corrections?: number,
): Promise<ProvisionOptions> {
  const { settings, capabilities } = driver;
  if (!storageClass) throw new InputError(`StorageClass ${storageClassOf(claim)} does not exist`);
  const csiClass = asCsiClass(storageClass);
  if (csiClass.provisioner !== driver.name) {
    throw new InputError(
      `StorageClass ${storageClassOf(claim)} is for ${storageClass.provisioner}, not ${driver.name}`,
    );
  }
  const identity = `${clock.now()}-${Math.floor(random() * 10_000)}-${driver.name}`;
  const options = provisionOptionsFor({
    claim,
    storageClass,
    attributesClass,
    settings,
    capabilities,
    identity,
    corrections,
  });
  const topology = capabilities.topology ? await readTopology(kube, claim, csiClass, settings, views) : undefined;
  return { ...options, request: { ...options.request, topology } };
}

/** What a claim asks of one of Stowage's drivers. */
export interface PendingClaim extends Classes {
  driver: string;
  /** Changes when a class is replaced or another node is selected. */
  fingerprint: string;
}

/** Returns undefined unless the claim wants a volume from one of Stowage's drivers now. */
export async function readPendingClaim(
  { kube, settings }: { kube: Kube; settings: ClusterSettings },
  claim: Claim | undefined,
): Promise<PendingClaim | undefined> {
  const driver = claim && awaitedDriver(claim, settings);
  if (!driver || sourceNameOf(claim) === 'populator') return undefined;
  const classes = await readClasses(kube, claim);
  const node = selectedNodeOf(claim);
  if (classes.storageClass?.volumeBindingMode === 'WaitForFirstConsumer' && !node) return undefined;
  const classUids = [classes.storageClass?.metadata.uid, classes.attributesClass?.metadata.uid];
  return { ...classes, driver, fingerprint: digest([driver, node, classUids]) };
}

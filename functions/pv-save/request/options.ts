import { accessModeFor, metadataParameters } from '../../../lib/backends/access-mode.ts';
import type { Capabilities, Parameters, Volume } from '../../../lib/backends/backend.ts';
import { asCsiClass, asInTreeVolume, IN_TREE_EBS } from '../../../lib/backends/migration.ts';
import { classFits, PROVISIONED_BY, PROVISIONER_IDENTITY } from '../../../lib/backends/ownership.ts';
import type { DriverSettings } from '../../../lib/config/driver.ts';
import { InputError } from '../../../lib/errors.ts';
import type { Claim, StorageClass, VolumeAttributesClass } from '../../../lib/kube/objects.ts';
import { formatBytes, MAX_INT64 } from '../../../lib/kube/quantity.ts';
import type { SecretRef } from '../../../lib/kube/secrets.ts';
import { VOLUME_FINALIZER } from '../../../lib/volumes/identity.ts';
import { annotationAtCreation } from '../../../lib/volumes/parameters.ts';
import { MODIFY_SECRET } from '../../modify/api.ts';
import { CLOSED_CLASS, DELETION_SECRET, requestName, volumeName } from '../names.ts';
import type { Creating, Discarding, DraftVolume, ProvisionOptions, Saving } from '../provision/state.ts';
import { NO_PV_CREATED } from '../provision/state.ts';
import { driverParameters, fsTypeOf, type SecretUse, secretFor } from './parameters.ts';
import { requestedBytes } from './source.ts';

/** No driver could serve the claim, and nothing in it can be corrected while it is unbound. */
export class InfeasibleError extends InputError {
  override name = 'InfeasibleError';
}

interface RequestInputs {
  claim: Claim;
  storageClass: StorageClass;
  attributesClass: VolumeAttributesClass | undefined;
  settings: DriverSettings;
  capabilities: Capabilities;
  /** Tells this provisioning's volume attributes from another's. */
  identity: string;
  /** How many of the claim's earlier requests were superseded. */
  corrections?: number;
}

function mutableParameters({ claim, storageClass, attributesClass, capabilities }: RequestInputs): Parameters {
  const name = claim.spec.volumeAttributesClassName;
  const driver = storageClass.provisioner;
  if (!name) return {};
  if (driver === IN_TREE_EBS) throw new InputError(`an in-tree volume cannot have the VolumeAttributesClass ${name}`);
  if (!capabilities.modify) throw new InputError(`${driver} does not support VolumeAttributesClasses`);
  if (!attributesClass) throw new InputError(`VolumeAttributesClass ${name} does not exist`);
  if (!classFits(driver, attributesClass.driverName)) {
    throw new InputError(
      `VolumeAttributesClass ${name} is for the driver ${attributesClass.driverName}, not ${driver}`,
    );
  }
  return attributesClass.parameters ?? {};
}

const secretAnnotations = (stem: string, secret: SecretRef | undefined): Record<string, string> => ({
  [`${stem}-name`]: secret?.name ?? '',
  [`${stem}-namespace`]: secret?.namespace ?? '',
});

function draftVolume(
  { claim, storageClass, settings, identity }: RequestInputs,
  name: string,
  fsType: string | undefined,
  secret: (use: SecretUse) => SecretRef | undefined,
): DraftVolume {
  const { accessModes, volumeMode, volumeAttributesClassName } = claim.spec;
  const { namespace, uid } = claim.metadata;
  const modifySecret = secret('controller-modify');
  return {
    metadata: {
      name,
      finalizers: [VOLUME_FINALIZER],
      annotations: {
        [PROVISIONED_BY]: storageClass.provisioner,
        ...secretAnnotations(DELETION_SECRET, secret('provisioner')),
        ...(modifySecret && secretAnnotations(MODIFY_SECRET, modifySecret)),
      },
    },
    spec: {
      accessModes,
      volumeMode,
      volumeAttributesClassName: volumeAttributesClassName || undefined,
      claimRef: { apiVersion: 'v1', kind: 'PersistentVolumeClaim', namespace, name: claim.metadata.name, uid },
      storageClassName: storageClass.metadata.name,
      mountOptions: storageClass.mountOptions,
      persistentVolumeReclaimPolicy: storageClass.reclaimPolicy ?? 'Delete',
      csi: {
        driver: asCsiClass(storageClass).provisioner,
        volumeHandle: '',
        fsType,
        readOnly: (settings.controllerPublishReadonly && String(accessModes) === 'ReadOnlyMany') || undefined,
        volumeAttributes: { [PROVISIONER_IDENTITY]: identity },
        controllerPublishSecretRef: secret('controller-publish'),
        nodeStageSecretRef: secret('node-stage'),
        nodePublishSecretRef: secret('node-publish'),
        controllerExpandSecretRef: secret('controller-expand'),
        nodeExpandSecretRef: secret('node-expand'),
      },
    },
  };
}

/** The request and the PV for a claim, apart from its topology and its source. Throws what is wrong with the inputs. */
export function provisionOptionsFor(inputs: RequestInputs): ProvisionOptions {
  const { claim, storageClass, settings, capabilities } = inputs;
  const { provisioner: driver, parameters = {}, mountOptions = [] } = asCsiClass(storageClass);
  const closed = storageClass.metadata.annotations?.[CLOSED_CLASS];
  if (closed !== undefined) throw new InputError(`StorageClass ${storageClass.metadata.name} is closed: ${closed}`);
  if (!capabilities.create) throw new InputError(`${driver} does not support creating volumes`);
  if (claim.spec.selector) throw new InputError('a claim with spec.selector cannot be provisioned');
  const bytes = requestedBytes(claim);
  if (bytes > MAX_INT64) {
    throw new InfeasibleError(`the requested size is infeasible: a volume has at most ${MAX_INT64} bytes`);
  }

  const name = volumeName(claim.metadata.uid, settings);
  const block = claim.spec.volumeMode === 'Block';
  const fsType = fsTypeOf(parameters) ?? settings.defaultFsType;
  const secret = (use: SecretUse): SecretRef | undefined =>
    secretFor(use, parameters, { pvName: name, claim: claim.metadata });
  return {
    driver,
    storageClassName: storageClass.metadata.name,
    secret: secret('provisioner'),
    pv: draftVolume(inputs, name, block ? undefined : fsType || undefined, secret),
    request: {
      name: requestName(claim.metadata.uid, settings, inputs.corrections),
      bytes: String(bytes),
      usages: (claim.spec.accessModes ?? []).map((mode) => ({
        accessMode: accessModeFor(mode, capabilities),
        mount: block ? undefined : { fsType, mountFlags: mountOptions },
      })),
      parameters: {
        ...driverParameters(parameters),
        ...(settings.extraCreateMetadata && metadataParameters(claim.metadata, name)),
      },
      mutableParameters: mutableParameters(inputs),
    },
  };
}

/** Why a volume that the driver made must not be given to the claim. */
export function defectOf({ request }: ProvisionOptions, volume: Volume): string | undefined {
  if (volume.defect) return volume.defect;
  if (volume.bytes !== 0n && volume.bytes < BigInt(request.bytes)) {
    return `the driver made a volume of ${volume.bytes} bytes, less than the ${request.bytes} requested`;
  }
  return request.source && !volume.source ? 'the driver made a volume without the requested content' : undefined;
}

export function completeVolume(
  { driver, pv, request }: ProvisionOptions,
  volume: Volume,
  hasTopology: boolean,
): DraftVolume {
  const nodeSelectorTerms = volume.topology
    .map((segment) => Object.entries(segment).sort(([a], [b]) => (a < b ? -1 : 1)))
    .filter((labels) => labels.length > 0)
    .map((labels) => ({ matchExpressions: labels.map(([key, value]) => ({ key, operator: 'In', values: [value] })) }));
  // A PV that was completed once before may be in-tree already.
  const { fsType, readOnly } = pv.spec.awsElasticBlockStore ?? {};
  const csi = {
    ...(pv.spec.csi ?? { driver, fsType, readOnly }),
    volumeHandle: volume.handle,
    volumeAttributes: { ...pv.spec.csi?.volumeAttributes, ...volume.context },
  };
  const bytes = volume.bytes || BigInt(request.bytes);
  const parameters = annotationAtCreation(driver, request, bytes, pv.spec.volumeAttributesClassName);
  const complete: DraftVolume = {
    ...pv,
    metadata: { ...pv.metadata, annotations: { ...pv.metadata.annotations, ...parameters } },
    spec: {
      ...pv.spec,
      csi,
      capacity: { storage: formatBytes(bytes) },
      nodeAffinity: hasTopology && nodeSelectorTerms.length > 0 ? { required: { nodeSelectorTerms } } : undefined,
    },
  };
  return pv.metadata.annotations?.[PROVISIONED_BY] === IN_TREE_EBS ? asInTreeVolume(complete) : complete;
}

/** The state that follows the driver's answer. */
export function stateAfterCreate(state: Creating, volume: Volume, hasTopology: boolean): Saving | Discarding {
  const { request, pv: _pv, source: _source, answered: _answered, inherited: _inherited, ...common } = state;
  const created = { ...common, handle: volume.handle, ...NO_PV_CREATED };
  const why = state.superseded ? 'a corrected request took its place' : defectOf(state, volume);
  if (why) return { ...created, phase: 'discarding', why };
  return { ...created, phase: 'saving', pv: completeVolume(state, volume, hasTopology), tries: 0, request };
}

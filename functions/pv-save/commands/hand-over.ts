import { BackendError, type VolumeBackend } from '../../../lib/backends/backend.ts';
import { asCsiClass, IN_TREE_EBS } from '../../../lib/backends/migration.ts';
import { provisionerOf } from '../../../lib/backends/ownership.ts';
import type { CommandScope } from '../../../lib/commands/hooks.ts';
import { EBS_DRIVER } from '../../../lib/config/driver.ts';
import { errorMessage, InputError } from '../../../lib/errors.ts';
import { readReasonToKeep } from '../../../lib/hold/twins.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import type { KubeObject, StorageClass } from '../../../lib/kube/objects.ts';
import { attributesClasses, persistentVolumes, storageClasses } from '../../../lib/kube/resources.ts';
import { reclaimStep } from '../reclaim/decide.ts';
import { ALL_SECRET_USES, driverParameters, fsTypeOf, secretFor } from '../request/parameters.ts';

/** One driver of a cluster on which Stowage need not be installed. */
export interface DriverScope {
  kube: Kube;
  driver: string;
  /** Set if Stowage reads the classes' parameters itself. */
  checkParameters?: VolumeBackend['checkParameters'];
}

const SOME_CLAIM = { name: 'claim', namespace: 'namespace' };

/** Throws what provisioning would refuse for every claim of the class. */
function checkStorageClass(storageClass: StorageClass, { checkParameters }: DriverScope): void {
  const { parameters = {} } = asCsiClass(storageClass);
  const forDriver = driverParameters(parameters);
  fsTypeOf(parameters);
  // A template may name a claim's annotations. A claim that lacks them is no fault of the class, so the example claim
  // has them all.
  const named = [...JSON.stringify(parameters).matchAll(/pvc\.annotations\['([^']*)'\]/g)];
  const claim = { ...SOME_CLAIM, annotations: Object.fromEntries(named.map(([, key]) => [key, 'value'])) };
  for (const use of ALL_SECRET_USES) secretFor(use, parameters, { pvName: 'pv', claim });
  checkParameters?.(forDriver, 'StorageClass');
}

function problemOf({ metadata }: KubeObject, kind: string, check: () => void): string | undefined {
  try {
    check();
    return undefined;
  } catch (error) {
    if (!(error instanceof BackendError || error instanceof InputError)) throw error;
    return `${kind} ${metadata.name}: ${error instanceof BackendError ? error.details : errorMessage(error)}`;
  }
}

export async function classProblems(scope: DriverScope): Promise<string[]> {
  const { kube, driver, checkParameters } = scope;
  const isDrivers = ({ provisioner }: StorageClass): boolean =>
    provisioner === driver || (driver === EBS_DRIVER && provisioner === IN_TREE_EBS);
  const storage = await kube.listAs(storageClasses, {}, (each) =>
    isDrivers(each) ? problemOf(each, storageClasses.kind, () => checkStorageClass(each, scope)) : undefined,
  );
  const attributes = await kube.listAs(attributesClasses, {}, (each) =>
    each.driverName === driver
      ? problemOf(each, attributesClasses.kind, () => checkParameters?.(each.parameters ?? {}, 'VolumeAttributesClass'))
      : undefined,
  );
  return [...storage, ...attributes];
}

/**
 * The volumes that Stowage keeps and a sidecar would delete: it deletes that of every Released PV under Delete, whoever
 * else uses it.
 */
export async function keptVolumes(scope: CommandScope, driver: string): Promise<string[]> {
  const due = await scope.kube.listAs(persistentVolumes, {}, (pv) =>
    provisionerOf(pv) === driver && reclaimStep(pv, scope.settings) === 'delete' ? pv : undefined,
  );
  const reasons = due.map(async (pv) => {
    const { keep } = await readReasonToKeep(scope, pv);
    return keep ? [`PersistentVolume/${pv.metadata.name}: ${keep.reason}`] : [];
  });
  return (await Promise.all(reasons)).flat();
}

import type { Parameters } from '../../../lib/backends/backend.ts';
import { formatBytes } from '../../../lib/kube/quantity.ts';
import { claimOf, ebsVolumeOf, GIB, type Inventory, isEbs, type PvSummary, type VolumeSpec } from './inventory.ts';

export const sizeGiBOf = ({ bytes }: PvSummary): number => Math.ceil(bytes / GIB);

/** What the cluster says of an EBS volume's type and speed, and which object says it. */
export interface Declared extends Partial<Omit<VolumeSpec, 'sizeGiB'>> {
  by: string;
  /** The IOPS were worked out from the size, which they need not follow after an expansion. */
  iopsDerived: boolean;
  /** A StorageClass says only how the volume began. */
  byStorageClass?: boolean;
}

function declaredIn(by: string, parameters: Parameters, sizeGiB: number): Declared {
  const { type = parameters.volumetype, iops, iopspergb, throughput } = parameters;
  return {
    by,
    type: type?.toLowerCase(),
    iops: Number(iops) || Number(iopspergb) * sizeGiB || undefined,
    iopsDerived: !Number(iops),
    throughput: Number(throughput) || undefined,
  };
}

/** A class says nothing of a volume that it did not make: one that was imported, or is older than the class. */
function storageClassParameters({ classes }: Inventory, pv: PvSummary): Parameters | undefined {
  const storageClass = classes?.get(pv.storageClass);
  if (!storageClass || !pv.provisioned || storageClass.createdAt > pv.createdAt) return undefined;
  return { type: pv.inTree ? 'gp2' : 'gp3', ...storageClass.parameters };
}

export function declaredOf(inventory: Inventory, pv: PvSummary): Declared | undefined {
  const claim = claimOf(inventory, pv);
  const name = claim?.attributesClass ?? pv.attributesClass;
  if (claim?.annotated) return declaredIn("The claim's annotation", claim.annotated, sizeGiBOf(pv));
  const parameters = name ? inventory.attributesClasses?.get(name)?.parameters : storageClassParameters(inventory, pv);
  const by = name ? `VolumeAttributesClass ${name}` : `StorageClass ${pv.storageClass}`;
  return parameters && { ...declaredIn(by, parameters, sizeGiBOf(pv)), byStorageClass: !name };
}

/** What EC2 reports of a PV's volume or, if it does not have it, what the cluster says. */
export function volumeSpecOf(inventory: Inventory, pv: PvSummary | undefined): VolumeSpec | undefined {
  if (!pv || !isEbs(pv)) return undefined;
  const volume = ebsVolumeOf(inventory, pv);
  if (volume) return volume;
  const { type, iops, throughput } = declaredOf(inventory, pv) ?? {};
  return type ? { type, iops, throughput, sizeGiB: sizeGiBOf(pv) } : undefined;
}

export function describeSize(inventory: Inventory, pv: PvSummary): string {
  const shape = volumeSpecOf(inventory, pv);
  return shape ? `${shape.sizeGiB} GiB of ${shape.type}` : formatBytes(BigInt(pv.bytes));
}

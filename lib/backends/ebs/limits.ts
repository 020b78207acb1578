import type { VolumeType } from '@aws-sdk/client-ec2';
import { BackendError } from '../backend.ts';
import { Ec2Error, invalid } from './errors.ts';

export const GIB = 2n ** 30n;

/** IOPS limits by type. EC2's API reference gives no ratio to the size for `gp3a` and `io2a`, so that is left to EC2. */
const IOPS: Partial<Record<VolumeType, { least: number; most: number; perGib: number }>> = {
  gp3: { least: 3000, most: 80_000, perGib: 500 },
  gp3a: { least: 1000, most: 80_000, perGib: Infinity },
  io1: { least: 100, most: 64_000, perGib: 50 },
  io2: { least: 100, most: 256_000, perGib: 1000 },
  io2a: { least: 100, most: 256_000, perGib: Infinity },
};
/** The lowest maximum that the EBS CSI driver applies: that of gp3, when it has not learnt EC2's own. */
const LOWEST_CEILING = 16_000;

/** The types that ReadWriteMany can have. EC2 attaches io1 to several nodes too, but the EBS CSI driver never offers that. */
export const MULTI_ATTACH_TYPES: readonly string[] = ['io2', 'io2a'];

export function wholeGib(bytes: bigint): number {
  const size = Number((bytes + GIB - 1n) / GIB);
  if (size >= 2 ** 31) throw invalid(`${size} GiB is more than EC2 can be asked for`);
  return size;
}

/** Lowers `iops` to what the type and size allow and, if `raise` is set, lifts it to the type's minimum. */
export function fitIops(iops: number, type: VolumeType | undefined, size: number, raise: boolean): number {
  const limits = type && IOPS[type];
  if (!limits) return iops;
  const most = Math.min(limits.most, Math.max(limits.least, limits.perGib * Math.max(1, size)));
  return Math.min(most, raise ? Math.max(limits.least, iops) : iops);
}

/**
 * Like `fitIops`, but with a quirk of the EBS CSI driver: if a volume is so small that its size allows less than the
 * type's minimum, the size sets no limit, and EC2 decides.
 */
export function fitIopsAsDriver(iops: number, type: VolumeType | undefined, size: number, raise: boolean): number {
  const limits = type && IOPS[type];
  return fitIops(iops, type, limits && limits.perGib * size < limits.least ? Infinity : size, raise);
}

/** Whether asking for `asked` IOPS can give a volume `iops`, through the type's minimum or a lower maximum than is known here. */
export function mayResultFrom(iops: number, asked: number, type: VolumeType | undefined): boolean {
  const least = (type && IOPS[type]?.least) ?? 0;
  return iops >= Math.min(asked, LOWEST_CEILING) && iops <= Math.max(asked, least);
}

/** Any type that is newer than these four is taken to have provisioned IOPS. */
export const takesIops = (type: VolumeType | undefined): boolean =>
  type !== undefined && !['gp2', 'st1', 'sc1', 'standard'].includes(type);

/** The most IOPS that EC2 names when it refuses a figure. It has one wording for io2, and one for the other types. */
function ceilingIn(message: string): number | undefined {
  const [, plain] = /iops of \d+ is too high; maximum is (\d+)/i.exec(message) ?? [];
  const [, thousands] = /(\d+)K IOPS/i.exec(message) ?? [];
  return Number(plain) || Number(thousands) * 1000 || undefined;
}

/**
 * Sends a request with `iops`, and once more with EC2's own maximum if it refuses the figure and names one. That fits a
 * type or a zone whose limits Stowage does not know. A replay meets the same refusal, so it ends in the same request.
 */
export async function withinIopsCeiling<T>(
  type: VolumeType | undefined,
  iops: number | undefined,
  send: (iops: number | undefined) => Promise<T>,
): Promise<T> {
  try {
    return await send(iops);
  } catch (error) {
    if (!iops || !(error instanceof Ec2Error) || error.code !== 'InvalidArgument') throw error;
    const ceiling = ceilingIn(error.details);
    if (ceiling && ceiling < iops) return send(ceiling);
    if ((type && IOPS[type]) || !takesIops(type)) throw error;
    const note = `Stowage knows no limits for the type ${type}, so it asked for ${iops} IOPS as given`;
    throw new BackendError('InvalidArgument', `${error.details}. ${note}`);
  }
}

import type { Spend } from '../report.ts';
import { counted } from './html-text.ts';

type Tally = Spend['unpriced'];

export const isEmpty = ({ volumes, snapshots }: Tally): boolean => volumes + snapshots === 0;

/** Such as `3 volumes and 1 snapshot, 120 GiB`. */
export function describeTally({ volumes, snapshots, sizeGiB }: Tally): string {
  const kinds = [
    ...(volumes > 0 || snapshots === 0 ? [counted(volumes, 'volume')] : []),
    ...(snapshots > 0 ? [counted(snapshots, 'snapshot')] : []),
  ];
  return `${kinds.join(' and ')}, ${describeBytes(sizeGiB * 2 ** 30)}`;
}

/** A sum of nothing but what has no price is unknown, not zero. */
export const isUnknown = ({ monthlyUsd, unpriced }: Spend): boolean => monthlyUsd === 0 && !isEmpty(unpriced);

const DOLLARS = new Intl.NumberFormat('en-US', { style: 'currency', currency: 'USD' });

export const usd = (amount: number): string => DOLLARS.format(amount);

const SIZE = new Intl.NumberFormat('en-US', { maximumFractionDigits: 1 });

export function describeBytes(bytes: number): string {
  return bytes > 0 && bytes < 2 ** 30 ? `${SIZE.format(bytes / 2 ** 20)} MiB` : `${SIZE.format(bytes / 2 ** 30)} GiB`;
}

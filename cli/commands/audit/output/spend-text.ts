import { GIB } from '../inventory.ts';
import type { Spend } from '../report.ts';

export const whole = (amount: number): string => amount.toLocaleString('en-US');

export const counted = (amount: number, noun: string): string => `${whole(amount)} ${noun}${amount === 1 ? '' : 's'}`;

type Tally = Spend['unpriced'];

export const isEmpty = ({ volumes, snapshots }: Tally): boolean => volumes + snapshots === 0;

/** Such as `3 volumes and 1 snapshot, 120 GiB`. */
export function describeTally({ volumes, snapshots, sizeGiB }: Tally): string {
  const kinds = [
    ...(volumes > 0 || snapshots === 0 ? [counted(volumes, 'volume')] : []),
    ...(snapshots > 0 ? [counted(snapshots, 'snapshot')] : []),
  ];
  return `${kinds.join(' and ')}, ${describeBytes(sizeGiB * GIB)}`;
}

/** A sum of nothing but what has no price is unknown, not zero. */
export const isUnknown = ({ monthlyUsd, unpriced }: Spend): boolean => monthlyUsd === 0 && !isEmpty(unpriced);

const DOLLARS = new Intl.NumberFormat('en-US', { style: 'currency', currency: 'USD' });

export const usd = (amount: number): string => DOLLARS.format(amount);

const SIZE = new Intl.NumberFormat('en-US', { maximumFractionDigits: 1 });

export function describeBytes(bytes: number): string {
  return bytes > 0 && bytes < GIB ? `${SIZE.format(bytes / 2 ** 20)} MiB` : `${SIZE.format(bytes / GIB)} GiB`;
}

import * as z from 'zod';
import { parseYamlFile } from '../../../lib/config/load.ts';
import { validate } from '../../../lib/validate.ts';
import type { VolumeSpec } from './inventory.ts';

const dollars = z.number().nonnegative();
/** Each unit above `above` costs `usd`, up to the next tier's `above`. */
const tiers = z.array(z.strictObject({ above: z.number().nonnegative(), usd: dollars })).default([]);

const volumeType = z.string().regex(/^[a-z0-9]+$/, 'expected a volume type as EC2 spells it, such as gp3');

const priceTable = z.strictObject({
  name: z.string().default('Your prices'),
  date: z.iso.date(),
  snapshotPerGiB: dollars.default(0.05),
  types: z.record(volumeType, z.strictObject({ perGiB: dollars, perIops: tiers, perMiBps: tiers })),
});

/** In US dollars a month. */
export type Prices = z.output<typeof priceTable>;

export const LIST_PRICES: Prices = priceTable.parse({
  name: 'AWS list prices for us-east-1',
  date: '2026-12-29',
  types: {
    gp3: { perGiB: 0.08, perIops: [{ above: 3000, usd: 0.005 }], perMiBps: [{ above: 125, usd: 0.04 }] },
    gp2: { perGiB: 0.1 },
    io1: { perGiB: 0.125, perIops: [{ above: 0, usd: 0.065 }] },
    io2: {
      perGiB: 0.125,
      perIops: [
        { above: 0, usd: 0.065 },
        { above: 32_000, usd: 0.0455 },
        { above: 64_000, usd: 0.03185 },
      ],
    },
    st1: { perGiB: 0.045 },
    sc1: { perGiB: 0.015 },
    standard: { perGiB: 0.05 },
  },
});

export function loadPrices(path: string | undefined): Prices {
  if (path === undefined) return LIST_PRICES;
  const source = `--prices ${path}`;
  return validate(priceTable, parseYamlFile(path, source), source);
}

function tiered(steps: z.output<typeof tiers>, amount = 0): number {
  const rising = steps.toSorted((a, b) => a.above - b.above);
  const inTier = (above: number, index: number): number =>
    Math.max(0, Math.min(amount, rising[index + 1]?.above ?? Infinity) - above);
  return rising.reduce((sum, { above, usd }, index) => sum + usd * inTier(above, index), 0);
}

/** Undefined for a type that has no price, and for one that charges for every IOPS if those are not known. */
export function monthlyPrice({ types }: Prices, shape: VolumeSpec | undefined): number | undefined {
  const price = shape && Object.hasOwn(types, shape.type) ? types[shape.type] : undefined;
  if (!shape || !price) return undefined;
  if (shape.iops === undefined && price.perIops.some(({ above }) => above === 0)) return undefined;
  return price.perGiB * shape.sizeGiB + tiered(price.perIops, shape.iops) + tiered(price.perMiBps, shape.throughput);
}

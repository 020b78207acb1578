import { isDeepStrictEqual } from 'node:util';
import { fitIops } from '../../../../lib/backends/ebs/limits.ts';
import { AUTO_MODE_EBS } from '../../../../lib/backends/ebs/zones.ts';
import { EBS_DRIVER } from '../../../../lib/config/driver.ts';
import type { ClaimSummary, ClassSummary, Inventory, PvSummary, VolumeSpec } from '../inventory.ts';
import { ebsVolumeOf, isPlaceholder, pvOf } from '../inventory.ts';
import { monthlyPrice } from '../prices.ts';
import { type ChangeType, known, parametersFor } from '../remedy.ts';
import { describeSize, volumeSpecOf } from '../volume-spec.ts';
import { aboutClaim, type Context, defineCheck, type UnconfirmedFinding } from './check.ts';
import { missingPvs, whoManages } from './ebs.ts';

type Gp3 = Required<VolumeSpec>;

const GP3_BASE = { iops: 3000, throughput: 125 };
/** Up to this size gp2 gives 128 MiB/s, which gp3's base of 125 is taken to match. Above it, up to 250. */
const GP2_SMALL_GIB = 170;

/** The gp3 volume that is as fast, if there is one. */
function asGp3({ type, sizeGiB, iops }: VolumeSpec): Gp3 | undefined {
  const atLeast = (wantedIops: number, throughput: number): Gp3 => ({
    type: 'gp3',
    sizeGiB,
    iops: Math.max(GP3_BASE.iops, wantedIops),
    throughput: Math.max(GP3_BASE.throughput, throughput),
  });
  if (type === 'gp2') return atLeast(Math.min(16_000, 3 * sizeGiB), sizeGiB > GP2_SMALL_GIB ? 250 : 0);
  if (type !== 'io1' || !iops || fitIops(iops, 'gp3', sizeGiB, false) < iops) return undefined;
  // io1 moves up to 256 KiB an operation, and at most 500 MiB/s until it has more than 32,000 IOPS.
  return atLeast(iops, Math.min(Math.ceil(iops / 4), iops > 32_000 ? 1000 : 500));
}

/**
 * An unused name for a new VolumeAttributesClass. A class belongs to one driver and is immutable, so the name includes
 * both the driver and the figures.
 */
function freeName(existing: ClassSummary[], driver: string, { iops, throughput }: Gp3): string {
  const stem = `gp3-${iops}-${throughput}${driver === EBS_DRIVER ? '' : `-${driver}`}`;
  const taken = new Set(existing.map(({ name }) => name));
  let name = stem;
  for (let suffix = 2; taken.has(name); suffix++) name = `${stem}-${suffix}`;
  return name;
}

/** The VolumeAttributesClass, existing or to be created, that turns the claim's volume into `gp3`. */
function classFor(
  inventory: Inventory,
  claim: ClaimSummary,
  { driver }: PvSummary,
  gp3: Gp3,
): ChangeType['attributesClass'] {
  if (!inventory.attributesClasses) return undefined;
  const existing = [...inventory.attributesClasses.values()];
  const fitting = existing.find(
    (each) => each.driver === driver && !each.deletion && isDeepStrictEqual(each.parameters, parametersFor(gp3)),
  );
  const name = fitting?.name ?? freeName(existing, driver, gp3);
  return { name, driver, exists: Boolean(fitting), replaces: claim.attributesClass };
}

function suggest(
  inventory: Inventory,
  context: Context,
  claim: ClaimSummary,
  pv: PvSummary,
  takesClass: boolean,
): UnconfirmedFinding | undefined {
  const [shape, volume] = [volumeSpecOf(inventory, pv), ebsVolumeOf(inventory, pv)];
  const gp3 = shape && !volume?.multiAttach ? asGp3(shape) : undefined;
  const [now, then] = [monthlyPrice(context.prices, shape), monthlyPrice(context.prices, gp3)];
  if (!gp3 || now === undefined || then === undefined || then >= now) return undefined;
  const attributesClass = takesClass ? classFor(inventory, claim, pv, gp3) : undefined;
  const obstacle = !attributesClass && volume && whoManages(volume);
  const volumeId = pv.handle ?? '';
  const fix: ChangeType = { action: 'change-type', claim: known(claim), volumeId, to: gp3, attributesClass };
  const caveat = shape?.type === 'io1' ? ', though its latency varies more' : '';
  const sentences = [
    `${describeSize(inventory, pv)}${volume ? '' : ', going by its class'}`,
    `gp3 with ${gp3.iops} IOPS and ${gp3.throughput} MiB/s is as fast${caveat}`,
    obstacle || `${attributesClass ? `VolumeAttributesClass ${attributesClass.name}` : 'EC2'} changes it in place`,
  ];
  return {
    ...aboutClaim(inventory, claim),
    severity: 'info',
    message: sentences.join('. '),
    cost: now - then,
    saving: obstacle ? undefined : now - then,
    fix: obstacle ? context.fixes.describe('pv', pv) : fix,
  };
}

export const cheaperType = defineCheck('cheaper-type', { needs: ['claims', 'pvs'] }, (inventory, context) => {
  const missing = missingPvs(inventory, context);
  // Older versions of EKS Auto Mode ignore VolumeAttributesClasses. A PV that has one proves that this one applies them.
  const onAutoMode = inventory.pvs.values().some((pv) => pv.driver === AUTO_MODE_EBS && pv.attributesClass);
  // Kubernetes allows no VolumeAttributesClass on an in-tree PV.
  const takesClass = ({ driver, inTree }: PvSummary): boolean => !inTree && (driver !== AUTO_MODE_EBS || onAutoMode);
  return [...inventory.claims.values()].flatMap((claim) => {
    const pv = pvOf(inventory, claim);
    const isSettled = claim.phase === 'Bound' && !claim.deletion && !claim.change && !isPlaceholder(claim);
    if (!pv || !isSettled || missing.has(pv.name)) return [];
    return suggest(inventory, context, claim, pv, takesClass(pv)) ?? [];
  });
});

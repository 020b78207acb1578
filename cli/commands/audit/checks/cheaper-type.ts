import { fitIops } from '../../../../lib/backends/ebs/limits.ts';
import { EBS_DRIVER } from '../../../../lib/config/driver.ts';
import { attributesClasses } from '../../../../lib/kube/resources.ts';
import { shell } from '../../../shell.ts';
import { ec2Command } from '../fixes.ts';
import type { ClaimSummary, ClassSummary, Inventory, PvSummary, Shape } from '../inventory.ts';
import { ebsVolumeOf, isPlaceholder, pvOf } from '../inventory.ts';
import { monthlyPrice } from '../prices.ts';
import { describeSize, shapeOf } from '../shape.ts';
import type { Context, Suspicion } from './check.ts';
import { aboutClaim, defineCheck } from './check.ts';
import { missingPvs } from './ebs.ts';

type Gp3 = Required<Shape>;

const GP3_BASE = { iops: 3000, throughput: 125 };
/** Up to this size gp2 gives 128 MiB/s, which gp3's base of 125 is taken to match. Above it, up to 250. */
const GP2_SMALL_GIB = 170;

/** The gp3 volume that is as fast, if there is one. */
function asGp3({ type, sizeGiB, iops }: Shape): Gp3 | undefined {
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

/** A class belongs to one driver and cannot be changed, so a new one needs a name that no other has or is offered. */
function freeName(existing: ClassSummary[], driver: string, { iops, throughput }: Gp3): string {
  const stem = `gp3-${iops}-${throughput}${driver === EBS_DRIVER ? '' : `-${driver}`}`;
  const taken = new Set(existing.map(({ name }) => name));
  let name = stem;
  for (let suffix = 2; taken.has(name); suffix++) name = `${stem}-${suffix}`;
  return name;
}

/** The class that makes such a volume, and the command that gives it to the claim. */
function byAttributesClass(
  inventory: Inventory,
  { fixes }: Context,
  claim: ClaimSummary,
  driver: string,
  gp3: Gp3,
): [string, string] {
  const parameters = { type: 'gp3', iops: String(gp3.iops), throughput: String(gp3.throughput) };
  const existing = [...(inventory.attributesClasses?.values() ?? [])];
  const fitting = existing.find(
    (each) =>
      each.driver === driver &&
      !each.deletion &&
      Object.entries(parameters).every(([key, value]) => each.parameters[key] === value),
  );
  const name = fitting?.name ?? freeName(existing, driver, gp3);
  const patch = fixes.on('patch', 'pvc', claim, '-p', JSON.stringify({ spec: { volumeAttributesClassName: name } }));
  const { kind } = attributesClasses;
  const apiVersion = inventory.attributesClassVersion ?? attributesClasses.apiVersion;
  const manifest = JSON.stringify({ apiVersion, kind, metadata: { name }, driverName: driver, parameters });
  return [name, fitting ? patch : `${shell('echo', manifest)} | ${fixes.kubectl('apply', '-f', '-')} && ${patch}`];
}

/** Returns how the volume is changed, and the command. Kubernetes allows no VolumeAttributesClass on an in-tree PV. */
function wayTo(gp3: Gp3, inventory: Inventory, context: Context, claim: ClaimSummary, pv: PvSummary): [string, string] {
  if (inventory.attributesClasses && !pv.inTree) {
    const [name, fix] = byAttributesClass(inventory, context, claim, pv.driver, gp3);
    return [`VolumeAttributesClass ${name} changes it in place`, fix];
  }
  const speed = ['--iops', String(gp3.iops), '--throughput', String(gp3.throughput)];
  const modify = ['modify-volume', '--volume-id', pv.handle ?? '', '--volume-type', 'gp3', ...speed];
  const region = inventory.ebs?.region ?? pv.region;
  return ['EC2 changes it in place', region ? ec2Command(region, ...modify) : shell('aws', 'ec2', ...modify)];
}

function suggest(inventory: Inventory, context: Context, claim: ClaimSummary, pv: PvSummary): Suspicion[] {
  const [shape, volume] = [shapeOf(inventory, pv), ebsVolumeOf(inventory, pv)];
  const gp3 = shape && !volume?.multiAttach ? asGp3(shape) : undefined;
  const [now, then] = [monthlyPrice(context.prices, shape), monthlyPrice(context.prices, gp3)];
  if (!gp3 || now === undefined || then === undefined || then >= now) return [];
  const [way, fix] = wayTo(gp3, inventory, context, claim, pv);
  const caveat = shape?.type === 'io1' ? ', though its latency varies more' : '';
  const sentences = [
    `${describeSize(inventory, pv)}${volume ? '' : ', going by its class'}`,
    `gp3 with ${gp3.iops} IOPS and ${gp3.throughput} MiB/s is as fast${caveat}`,
    way,
  ];
  return [
    { ...aboutClaim(inventory, claim), severity: 'info', message: sentences.join('. '), saving: now - then, fix },
  ];
}

export const cheaperType = defineCheck('cheaper-type', ['claims', 'pvs'], (inventory, context) => {
  const missing = missingPvs(inventory, context);
  return [...inventory.claims.values()].flatMap((claim) => {
    const pv = pvOf(inventory, claim);
    const isSettled = claim.phase === 'Bound' && !claim.deletion && !claim.change && !isPlaceholder(claim);
    return pv && isSettled && !missing.has(pv.name) ? suggest(inventory, context, claim, pv) : [];
  });
});

import type { VolumeType } from '@aws-sdk/client-ec2';
import { fitIops, takesIops } from '../../../../lib/backends/ebs/limits.ts';
import { given } from '../../../../lib/commands/format.ts';
import { formatBytes } from '../../../../lib/kube/quantity.ts';
import type { ClaimSummary, EbsVolume, Inventory, PvSummary } from '../inventory.ts';
import { claimOf, ebsVolumeOf, isEbs } from '../inventory.ts';
import type { FixCommands } from '../remedy.ts';
import { type Declared, declaredOf, sizeGiBOf } from '../volume-spec.ts';
import { aboutClaim, aboutPv, defineCheck, type UnconfirmedFinding } from './check.ts';
import { describeCommand } from './ebs.ts';

function claimAgainstPv(claim: ClaimSummary, pv: PvSummary): string[] {
  const size = (bytes: number): string => formatBytes(BigInt(bytes));
  const { bytes = pv.bytes, attributesClass } = claim;
  return given([
    bytes !== pv.bytes && `The claim reports ${size(bytes)}, and its PV ${pv.name} has ${size(pv.bytes)}`,
    attributesClass &&
      attributesClass !== pv.attributesClass &&
      `The claim reports VolumeAttributesClass ${attributesClass}, and its PV has ${pv.attributesClass ?? 'none'}`,
  ]);
}

function declaredAgainstEc2(declared: Declared | undefined, volume: EbsVolume | undefined): string[] {
  if (!declared || !volume) return [];
  const { by, type, iops, iopsDerived, byStorageClass } = declared;
  // This is the change that `cheaper-type` proposes.
  if (byStorageClass && (type === 'gp2' || type === 'io1') && volume.type === 'gp3') return [];
  if (type && type !== volume.type) return [`${by} says ${type}, and ${volume.id} is ${volume.type}`];
  if (!iops || iopsDerived || !volume.iops || !takesIops(volume.type as VolumeType)) return [];
  // The driver fits a figure to what the type and the size allow.
  const allowed = [iops, fitIops(iops, volume.type as VolumeType, volume.sizeGiB, true)];
  return allowed.includes(volume.iops) ? [] : [`${by} says ${iops} IOPS, and ${volume.id} has ${volume.iops}`];
}

function reportClaim(
  inventory: Inventory,
  fixes: FixCommands,
  claim: ClaimSummary,
  pv: PvSummary,
): UnconfirmedFinding[] {
  const declared = declaredOf(inventory, pv);
  const againstPv = claimAgainstPv(claim, pv);
  const message = [...againstPv, ...declaredAgainstEc2(declared, ebsVolumeOf(inventory, pv))].join('. ');
  const severity = againstPv.length === 0 && declared?.byStorageClass ? 'info' : 'warning';
  return message ? [{ ...aboutClaim(inventory, claim), severity, message, fix: fixes.describe('pvc', claim) }] : [];
}

export const falseStatus = defineCheck('false-status', { needs: ['claims', 'pvs'] }, (inventory, { fixes, skip }) => {
  const pvs = [...inventory.pvs.values()];
  if (inventory.unread.ebs && pvs.some(isEbs))
    skip(`in part, for nothing was compared with EC2: ${inventory.unread.ebs}`);

  return pvs.flatMap((pv) => {
    const claim = claimOf(inventory, pv);
    // The claim, the PV and EC2 disagree while a change is under way. The check `stuck` reports a change that lasts.
    if (claim && (claim.change || claim.phase !== 'Bound')) return [];
    const volume = ebsVolumeOf(inventory, pv);
    const found = claim ? reportClaim(inventory, fixes, claim, pv) : [];
    if (inventory.ebs && volume && volume.sizeGiB !== sizeGiBOf(pv)) {
      found.push({
        ...aboutPv(inventory, pv),
        severity: 'warning',
        message: `The PV says ${formatBytes(BigInt(pv.bytes))}, and ${volume.id} has ${volume.sizeGiB}Gi`,
        fix: describeCommand(inventory.ebs.region, volume),
      });
    }
    return found;
  });
});

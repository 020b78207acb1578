import { count } from '../../../../lib/commands/format.ts';
import { EBS_DRIVER } from '../../../../lib/config/driver.ts';
import { listNames } from '../../../../lib/list-names.ts';
import { volumeKey } from '../../../../lib/volumes/identity.ts';
import type { EbsVolume, Inventory, PvSummary, Sources } from '../inventory.ts';
import { ebsVolumeOf, isEbs, isMadeHere, pathOf } from '../inventory.ts';
import { GUESSED, volumesWithoutOwner } from '../ownership.ts';
import { ec2Command } from '../remedy.ts';
import { aboutPv, type Context, costOf, defineCheck, type Subject, savingOf } from './check.ts';

const OWNERS = ['ebs', 'ledger', 'claims', 'pvs'] as const;

export function aboutVolume({ id, claimNamespace, labels }: EbsVolume): Subject {
  return {
    kind: 'EBSVolume',
    namespace: claimNamespace,
    name: id,
    identity: id,
    labels,
    driver: EBS_DRIVER,
    volumeKey: volumeKey(EBS_DRIVER, id),
  };
}

function describeVolume({ sizeGiB, type, name, claimNamespace, claimName }: EbsVolume): string {
  const origin = claimName ? `for the claim ${pathOf({ namespace: claimNamespace, name: claimName })}` : `as ${name}`;
  return `${sizeGiB} GiB of ${type}, made ${origin}`;
}

export const isDetached = ({ state, instances }: EbsVolume): boolean => state !== 'in-use' && instances.length === 0;

/** Why no fix changes or deletes a volume through EC2. */
export const whoManages = ({ managedBy }: EbsVolume): string | undefined =>
  managedBy && `EC2 says that ${managedBy} manages it`;

export const describeCommand = (region: string, { id, managedBy }: EbsVolume): string =>
  ec2Command(region, 'describe-volumes', '--volume-ids', id, ...(managedBy ? ['--include-managed-resources'] : []));

/**
 * The cluster ids that are certain enough to call a volume leaked. A guessed id counts only if a PV here has the name
 * in its volume's tags.
 */
export function trustedIds(inventory: Inventory & Pick<Sources, 'pvs'>, { clusterIds }: Context): Set<string> {
  const isBacked = (id: string): boolean =>
    inventory.pvs.values().some((pv) => {
      const volume = ebsVolumeOf(inventory, pv);
      return volume?.name === pv.name && volume.clusterIds.includes(id);
    });
  return new Set(clusterIds.keys().filter((id) => clusterIds.get(id) !== GUESSED || isBacked(id)));
}

/** Undefined if it is safe to delete. */
function whyMayBeWanted(inventory: Inventory, volume: EbsVolume, { clusterIds }: Context): string | undefined {
  if (!isDetached(volume)) return `It is attached to ${listNames(volume.instances)}, so something may use it`;
  if (volume.managedBy) return whoManages(volume);
  if (isMadeHere(inventory, volume) === false)
    return 'It was made for another cluster of the same id, or for this one before it was rebuilt';
  const guessed = volume.clusterIds.find((id) => clusterIds.get(id) === GUESSED);
  if (guessed) return `This cluster is taken to be ${guessed} from tags alone: confirm that with --cluster-id`;
  if (inventory.ledger?.unknown) return 'It is not known whether Stowage is installed, so its ledger may name it';
  if (inventory.onlyNamespace) return 'Only one namespace was read, so a pod in another may mount it without a claim';
  if (inventory.pods && inventory.workloads) return undefined;
  return 'Pods or workloads could not be read, so one may mount it without a claim';
}

export const leakedVolume = defineCheck('leaked-volume', { needs: OWNERS }, (inventory, context) => {
  const { region } = inventory.ebs;
  const trusted = trustedIds(inventory, context);
  const owners = inventory.ledger?.unknown ? 'PV or pending claim' : 'PV, pending claim or ledger entry';
  if (trusted.size === 0) {
    const hasOwnTags = inventory.ebs.volumes.values().some((volume) => isMadeHere(inventory, volume));
    const part = hasOwnTags ? 'in part, for the volumes that Stowage did not tag: ' : '';
    context.skip(`${part}it cannot be told what this cluster is called in EBS tags. Give --cluster-id`);
  }
  const isNamedHere = (volume: EbsVolume): boolean =>
    Boolean(volume.clusterIds.length > 0 || isMadeHere(inventory, volume)) &&
    volume.clusterIds.every((id) => trusted.has(id));
  return volumesWithoutOwner(inventory)
    .filter(isNamedHere)
    .map((volume) => {
      const doubt = whyMayBeWanted(inventory, volume, context);
      return {
        ...aboutVolume(volume),
        severity: 'warning',
        message: `${describeVolume(volume)}. No ${owners} names it${doubt ? `. ${doubt}` : ''}`,
        since: volume.createdAt,
        cost: costOf(context, volume),
        saving: doubt ? undefined : savingOf(context, volume, volume.sizeGiB),
        fix: doubt ? describeCommand(region, volume) : { action: 'delete-volume', volumeId: volume.id },
      };
    });
});

export const unownedVolume = defineCheck('unowned-volume', { needs: OWNERS }, (inventory, context) => {
  const trusted = trustedIds(inventory, context);
  const isBareGuess = (id: string): boolean => context.clusterIds.has(id) && !trusted.has(id);
  const whose = ({ clusterIds }: EbsVolume): string =>
    clusterIds.length === 0 ? 'no cluster' : `${listNames(clusterIds)}, which may not be this cluster`;
  return volumesWithoutOwner(inventory)
    .filter((volume) => volume.clusterIds.every(isBareGuess) && isDetached(volume))
    .filter((volume) => volume.clusterIds.length > 0 || isMadeHere(inventory, volume) === undefined)
    .map((volume) => ({
      ...aboutVolume(volume),
      severity: 'info',
      message: `${describeVolume(volume)}. It is detached and its tags name ${whose(volume)}, so another cluster may have a PV for it`,
      since: volume.createdAt,
      cost: costOf(context, volume),
      fix: describeCommand(inventory.ebs.region, volume),
    }));
});

/** Whether EC2 shows any volume of this cluster. With the wrong account or region, every volume would seem to be missing. */
function showsCluster(inventory: Inventory, { clusterIds }: Pick<Context, 'clusterIds'>): boolean {
  const isTagged = (volume: EbsVolume): boolean =>
    isMadeHere(inventory, volume) || volume.clusterIds.some((id) => clusterIds.has(id));
  return Boolean(
    inventory.pvs?.values().some((pv) => ebsVolumeOf(inventory, pv)) || inventory.ebs?.volumes.values().some(isTagged),
  );
}

const isAbsent = (inventory: Inventory, pv: PvSummary): boolean =>
  isEbs(pv) && !ebsVolumeOf(inventory, pv) && (pv.region ?? inventory.ebs?.region) === inventory.ebs?.region;

/** The names of the PVs whose EBS volume is known to be gone. */
export function missingPvs(inventory: Inventory, context: Pick<Context, 'clusterIds'>): Set<string> {
  const pvs = showsCluster(inventory, context) ? [...(inventory.pvs?.values() ?? [])] : [];
  return new Set(pvs.filter((pv) => isAbsent(inventory, pv)).map(({ name }) => name));
}

export const missingVolume = defineCheck('missing-volume', { needs: ['ebs', 'pvs'] }, (inventory, context) => {
  const { region } = inventory.ebs;
  const pvs = [...inventory.pvs.values()].filter(isEbs);
  const elsewhere = pvs.filter((pv) => pv.region && pv.region !== region);
  if (pvs.length > 0 && !showsCluster(inventory, context)) {
    context.skip(`EC2 in ${region} has none of this cluster's volumes. Check the account and --region`);
  } else if (elsewhere.length > 0) context.skip(`${count(elsewhere.length, 'PV')} outside ${region}`);

  const missing = missingPvs(inventory, context);
  const isBeingDeleted = (pv: PvSummary): boolean => pv.deletesVolume && pv.phase === 'Released';
  const snapshotsOf = ({ handle }: PvSummary): string => JSON.stringify([{ Name: 'volume-id', Values: [handle] }]);
  return pvs
    .filter((pv) => missing.has(pv.name) && !isBeingDeleted(pv))
    .map((pv) => ({
      ...aboutPv(inventory, pv),
      severity: pv.phase === 'Bound' ? 'critical' : 'warning',
      message: `It is ${pv.phase}${pv.claim ? `, for the claim ${pathOf(pv.claim)}` : ''}, but EC2 in ${region} has no volume ${pv.handle}. The fix looks for a snapshot of it`,
      fix: ec2Command(region, 'describe-snapshots', '--filters', snapshotsOf(pv)),
    }));
});

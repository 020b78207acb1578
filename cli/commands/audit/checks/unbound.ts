import { timeText } from '../../../../lib/hold/placeholder.ts';
import { listNames } from '../../../../lib/list-names.ts';
import type { ClaimSummary, EbsVolume, Inventory, PvSummary, Sources } from '../inventory.ts';
import { ebsVolumeOf, isMadeHere, pathOf } from '../inventory.ts';
import { GUESSED } from '../ownership.ts';
import { known } from '../remedy.ts';
import { describeSize, volumeSpecOf } from '../volume-spec.ts';
import type { Context, UnconfirmedFinding } from './check.ts';
import { aboutPv, costOf, defineCheck, savingOf } from './check.ts';
import { isDetached, missingPvs, whoManages } from './ebs.ts';
import { isReleased, pvsByVolume } from './pvs.ts';
import { whereNotSearched, whoWants } from './volume-users.ts';

/** What one reading says about the PVs that no claim has. */
interface Survey {
  inventory: Inventory;
  context: Context;
  /** The PVs that cost money, and that no claim is waiting for. */
  idle: PvSummary[];
  /** The PVs whose volume an interrupted `stowage fix` has deleted. */
  emptied: PvSummary[];
  isAttached(pv: PvSummary): boolean;
  sharersOf(pv: PvSummary): PvSummary[];
}

const isAvailable = (pv: PvSummary): boolean => pv.phase === 'Available' || Boolean(pv.fixed?.withdrawn);

function survey(inventory: Inventory & Pick<Sources, 'pvs'>, context: Context): Survey {
  const sharing = pvsByVolume(inventory);
  const missing = missingPvs(inventory, context);
  const attached = new Set(inventory.attachments?.map(({ pv }) => pv));
  const sharersOf = (pv: PvSummary): PvSummary[] => sharing.get(pv.volumeKey) ?? [];
  // A claim that names a Released PV is halfway through recovering its data.
  const waiting = inventory.claims?.values().filter(({ phase }) => phase !== 'Bound');
  const wanted = new Set(waiting?.map(({ volumeName }) => volumeName));
  const isAbandoned = (pv: PvSummary): boolean =>
    (isReleased(pv) || isAvailable(pv)) && !pv.hold && !wanted.has(pv.name);
  const abandoned = [...sharing.values()].filter((sharers) => sharers.every(isAbandoned)).flat();
  // `missingPvs` cannot be used: with the cluster's last volume deleted, EC2 looks like another account's. The fix
  // checks for the snapshot instead.
  const isEmptied = (pv: PvSummary): boolean =>
    Boolean(pv.fixed?.lastSnapshot && isReleased(pv) && inventory.ebs && !ebsVolumeOf(inventory, pv));
  return {
    inventory,
    context,
    idle: abandoned.filter((pv) => !pv.free && !missing.has(pv.name) && !isEmptied(pv)),
    emptied: abandoned.filter(isEmptied),
    isAttached: (pv) => attached.has(pv.name) || ebsVolumeOf(inventory, pv)?.state === 'in-use',
    sharersOf,
  };
}

function isOurs({ inventory, context: { clusterIds } }: Survey, volume: EbsVolume): boolean {
  const isNamedHere = (id: string): boolean => clusterIds.has(id) && clusterIds.get(id) !== GUESSED;
  return (isMadeHere(inventory, volume) ?? volume.clusterIds.length > 0) && volume.clusterIds.every(isNamedHere);
}

/** Why the volume may still be wanted. Undefined if it is safe to delete. */
function whyMayBeWanted(all: Survey, pv: PvSummary, volume: EbsVolume): string | undefined {
  const { claims, onlyNamespace, pods, workloads } = all.inventory;
  // Another cluster may have taken the volume over, as in a migration.
  if (!isDetached(volume)) return `It is attached to ${listNames(volume.instances)}, so something may use it`;
  if (volume.managedBy) return whoManages(volume);
  if (all.isAttached(pv)) return 'It still has a VolumeAttachment';
  if (all.sharersOf(pv).length > 1) return 'Another PV has the same volume';
  const wanted = whoWants(all.inventory, pv);
  if (wanted) return wanted;
  if (!isOurs(all, volume)) return "Its tags do not show that it is this cluster's alone";
  if (!claims || onlyNamespace) return 'Not every namespace was read, so a claim may be waiting for it';
  if (!pods || !workloads) return 'Pods or workloads could not be read, so one may mount it without a claim';
  const isMountedInline = (users: typeof pods): boolean => users.some(({ handles }) => handles.includes(volume.id));
  return isMountedInline(pods) || isMountedInline(workloads)
    ? 'A pod or workload mounts it without a claim'
    : whereNotSearched(all.inventory);
}

/** Why the PV is being kept on purpose, if it is, and the command to offer for it. */
function intentOf({ context: { now, fixes } }: Survey, pv: PvSummary): { why: string; fix?: string } | undefined {
  const { claimUid, until = 0 } = pv.fixed?.retained ?? {};
  if (now < until) {
    const fix = claimUid && fixes.stowage('fix', '--undo', `unused-claim/${claimUid}`);
    return {
      why: `stowage fix removed a claim of it, so it is kept until ${timeText(until)}${fix ? '. The fix brings the claim back' : ''}`,
      fix,
    };
  }
  if (pv.keptBy) return { why: `It is meant to be kept, by ${pv.keptBy}` };
  return pv.phase === 'Available' && pv.claim ? { why: `It is reserved for the claim ${pathOf(pv.claim)}` } : undefined;
}

const deleting = (pv: PvSummary, lastSnapshot?: string): UnconfirmedFinding['fix'] => ({
  action: 'delete-volume',
  volumeId: pv.handle ?? '',
  pv: { ...known(pv), claim: pv.claim },
  lastSnapshot,
});

function report(all: Survey, pv: PvSummary, state: string): UnconfirmedFinding {
  const { inventory, context } = all;
  const volume = ebsVolumeOf(inventory, pv);
  const intent = intentOf(all, pv);
  const doubt = intent?.why ?? (volume && whyMayBeWanted(all, pv, volume));
  const isSafe = volume && !doubt;
  return {
    ...aboutPv(inventory, pv),
    severity: intent ? 'info' : 'warning',
    message: `${describeSize(inventory, pv)}, ${state}${doubt ? `. ${doubt}` : ''}`,
    since: pv.phaseSince,
    cost: costOf(context, volumeSpecOf(inventory, pv)),
    saving: isSafe ? savingOf(context, volume, volume.sizeGiB) : undefined,
    fix: isSafe ? deleting(pv) : intent?.fix || context.fixes.on('describe', 'pv', pv),
  };
}

const reportEmptied = ({ inventory }: Survey, pv: PvSummary): UnconfirmedFinding => ({
  ...aboutPv(inventory, pv),
  severity: 'warning',
  message: pv.deletion
    ? `stowage fix has deleted its volume. The PV is Terminating, held by ${listNames(pv.deletion.finalizers)}`
    : 'stowage fix has deleted its volume, and was interrupted before it deleted the PV',
  fix: deleting(pv, pv.fixed?.lastSnapshot),
});

function whyKept({ phase, deletesVolume, message }: PvSummary): string {
  if (phase === 'Failed') return `It could not be reclaimed${message ? `: ${message}` : ''}`;
  return deletesVolume ? 'Its driver has not deleted it' : 'Its reclaim policy keeps it';
}

const isRecent = ({ now, stuckAfter }: Context, pv: PvSummary): boolean =>
  now - (pv.phaseSince ?? pv.createdAt) < stuckAfter;

export const releasedVolume = defineCheck(
  'released-volume',
  ['pvs'],
  (inventory, context) => {
    const all = survey(inventory, context);
    // A driver deletes a volume only once it is detached.
    const isOnItsWay = (pv: PvSummary): boolean =>
      pv.phase === 'Released' && pv.deletesVolume && all.isAttached(pv) && isRecent(context, pv);
    const state = (pv: PvSummary): string =>
      `released${pv.claim ? ` by the claim ${pathOf(pv.claim)}` : ''}. ${whyKept(pv)}`;
    return [
      ...all.idle.filter((pv) => !isAvailable(pv) && !isOnItsWay(pv)).map((pv) => report(all, pv, state(pv))),
      ...all.emptied.filter((pv) => !isAvailable(pv)).map((pv) => reportEmptied(all, pv)),
    ];
  },
  ['customUsers'],
);

export const availableVolume = defineCheck(
  'available-volume',
  ['pvs'],
  (inventory, context) => {
    const all = survey(inventory, context);
    const isUnbound = ({ phase, volumeName }: ClaimSummary): boolean => phase === 'Pending' && !volumeName;
    // Under WaitForFirstConsumer such a claim takes the PV once its pod is scheduled.
    const awaited = new Set(
      inventory.claims
        ?.values()
        .filter(isUnbound)
        .map(({ storageClass }) => storageClass),
    );
    const reportIdle = (pv: PvSummary): UnconfirmedFinding => {
      const found = report(
        all,
        pv,
        pv.fixed?.withdrawn
          ? 'Available until stowage fix withdrew it, and was interrupted'
          : 'Available. No claim has it',
      );
      if (!awaited.has(pv.storageClass) || pv.fixed?.withdrawn || found.severity === 'info') return found;
      const message = `${found.message}. A Pending claim of its class may yet take it`;
      return { ...found, message, saving: undefined, fix: context.fixes.on('describe', 'pv', pv) };
    };
    return [
      ...all.idle.filter((pv) => isAvailable(pv) && (pv.fixed || !isRecent(context, pv))).map(reportIdle),
      ...all.emptied.filter(isAvailable).map((pv) => reportEmptied(all, pv)),
    ];
  },
  ['customUsers'],
);

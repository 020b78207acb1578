import { timeText } from '../../../../lib/hold/placeholder.ts';
import { listNames } from '../../../../lib/list-names.ts';
import type { EbsVolume, Inventory, PvSummary, Sources, UserSummary } from '../inventory.ts';
import { ebsVolumeOf, pathOf } from '../inventory.ts';
import { GUESSED, isOursAlone } from '../ownership.ts';
import { known } from '../remedy.ts';
import { describeSize, volumeSpecOf } from '../volume-spec.ts';
import { aboutPv, type Context, costOf, defineCheck, savingOf, type UnconfirmedFinding } from './check.ts';
import { ClaimUsers, isUser, type Use } from './claim-users.ts';
import { isDetached, missingPvs, whoManages } from './ebs.ts';
import { isReleased, pvsByVolume } from './pvs.ts';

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

/** One index serves all the PVs of a reading. */
const indexes = new WeakMap<Inventory, ClaimUsers>();

function usersIn(inventory: Inventory): ClaimUsers {
  const { claims = new Map(), pods = [], workloads = [] } = inventory;
  const users =
    indexes.get(inventory) ??
    // A pod that has finished never mounts anything again.
    new ClaimUsers({ ...inventory, claims, workloads, pods: pods.filter(({ state }) => state !== 'finished') });
  indexes.set(inventory, users);
  return users;
}

const titleOf = ({ user }: Use): string => `${user.kind} ${isUser(user) ? pathOf(user) : user.name}`;

/** Says what still wants a PV that has no claim. */
function whoWants(inventory: Inventory, { name, claim }: PvSummary): string | undefined {
  const users = usersIn(inventory);
  const ofVolume = users.ofVolume(name);
  if (ofVolume) return `${titleOf(ofVolume)} names it`;
  // Where there is a newer claim of that name, that is the one which is meant.
  const ofClaim = claim && inventory.claims?.has(pathOf(claim)) === false ? users.ofName(claim) : undefined;
  return ofClaim && `${titleOf(ofClaim)} still names that claim, and may need its data`;
}

/** Undefined if it is safe to delete. */
function whyMayBeWanted(all: Survey, pv: PvSummary, volume: EbsVolume): string | undefined {
  const { claims, onlyNamespace, pods, workloads, customUsers } = all.inventory;
  // Another cluster may have taken the volume over, as in a migration.
  if (!isDetached(volume)) return `It is attached to ${listNames(volume.instances)}, so something may use it`;
  if (volume.managedBy) return whoManages(volume);
  if (all.isAttached(pv)) return 'It still has a VolumeAttachment';
  if (all.sharersOf(pv).length > 1) return 'Another PV has the same volume';
  const wanted = whoWants(all.inventory, pv);
  if (wanted) return wanted;
  const { clusterIds } = all.context;
  if (!isOursAlone(all.inventory, volume, (id) => clusterIds.has(id) && clusterIds.get(id) !== GUESSED))
    return "Its tags do not show that it is this cluster's alone";
  if (!claims || onlyNamespace) return 'Not every namespace was read, so a claim may be waiting for it';
  if (!pods || !workloads) return 'Pods or workloads could not be read, so one may mount it without a claim';
  const mountsIt = ({ handles }: UserSummary): boolean => handles.includes(volume.id);
  if (pods.some(mountsIt) || workloads.some(mountsIt)) return 'A pod or workload mounts it without a claim';
  const unread = customUsers?.unread.map(({ name }) => name) ?? ['custom resources'];
  return unread.length > 0 ? `Something may name it in ${listNames(unread)}, which could not be read` : undefined;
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
    fix: isSafe ? deleting(pv) : intent?.fix || context.fixes.describe('pv', pv),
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
  { needs: ['pvs'], uses: ['customUsers'] },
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
);

export const availableVolume = defineCheck(
  'available-volume',
  { needs: ['pvs'], uses: ['customUsers'] },
  (inventory, context) => {
    const all = survey(inventory, context);
    // Under WaitForFirstConsumer such a claim takes the PV once its pod is scheduled.
    const unbound = inventory.claims?.values().filter(({ phase, volumeName }) => phase === 'Pending' && !volumeName);
    const awaited = new Set(unbound?.map(({ storageClass }) => storageClass));
    const reportIdle = (pv: PvSummary): UnconfirmedFinding => {
      const withdrawn = pv.fixed?.withdrawn && 'Available until stowage fix withdrew it, and was interrupted';
      const found = report(all, pv, withdrawn || 'Available. No claim has it');
      if (!awaited.has(pv.storageClass) || withdrawn || found.severity === 'info') return found;
      const message = `${found.message}. A Pending claim of its class may yet take it`;
      return { ...found, message, saving: undefined, fix: context.fixes.describe('pv', pv) };
    };
    return [
      ...all.idle.filter((pv) => isAvailable(pv) && (pv.fixed || !isRecent(context, pv))).map(reportIdle),
      ...all.emptied.filter(isAvailable).map((pv) => reportEmptied(all, pv)),
    ];
  },
);

import { count, given } from '../../../../lib/commands/format.ts';
import { formatBytes } from '../../../../lib/kube/quantity.ts';
import { listNames } from '../../../../lib/list-names.ts';
import type { ClaimSummary, Inventory, Owner, UnreadKind, User, UserSummary } from '../inventory.ts';
import { ebsVolumeOf, isPlaceholder, latest, pathOf, pvOf } from '../inventory.ts';
import { known } from '../remedy.ts';
import { describeSize, volumeSpecOf } from '../volume-spec.ts';
import { type AuditCheck, aboutClaim, type Context, costOf, defineCheck, type UnconfirmedFinding } from './check.ts';
import { ClaimUsers, isInUse, isSure, isUser, ordinalOf, type Use, type WithUsers } from './claim-users.ts';
import { missingPvs } from './ebs.ts';
import { pvsByVolume } from './pvs.ts';

/** A Bound claim on which nothing runs. */
interface IdleClaim {
  claim: ClaimSummary;
  /** Why it may be wanted all the same. Absent if nothing names, owns or keeps it. */
  wanted?: string;
  use?: Use;
  /** The StatefulSet that once had the claim's ordinal. */
  leftBy?: UserSummary;
}

const USERS = ['claims', 'pods', 'workloads'] as const;
const MOST_KINDS_NAMED = 10;

const VERBS: Record<Use['evidence'], string> = {
  name: 'names it',
  owner: 'owns it',
  volume: 'names its volume, and may use it',
  pattern: 'has a template that may name it',
  derived: 'asks for storage and may have made it',
  mention: 'has its name in a field, and may use it',
};

const STATES: Partial<Record<User['state'], string>> = {
  scheduled: 'has not run lately',
  suspended: 'is suspended',
  stopped: 'is stopped',
  'scaled to zero': 'is scaled to zero',
  finished: 'has finished',
};

/** Begins with the topmost owner, which is the object that a person made. */
function describeUse({ user, evidence }: Use, users: ClaimUsers, claim: ClaimSummary): string {
  const title = (each: User | Owner): string =>
    `${each.kind} ${isUser(each) && each.namespace !== claim.namespace ? pathOf(each) : each.name}`;
  const top = users.ownerChainOf(user).at(-1) ?? user;
  const state = isSure(evidence) && isUser(user) ? STATES[user.state] : undefined;
  if (top === user) return `${title(top)} ${VERBS[evidence]}${state ? `, and ${state}` : ''}`;
  return `${title(top)} ${VERBS[evidence]}, through ${title(user)}${state ? `, which ${state}` : ''}`;
}

function idleClaims(inventory: WithUsers, { now }: Context): IdleClaim[] {
  const all = [...inventory.claims.values()].filter((claim) => !isPlaceholder(claim));
  const users = new ClaimUsers(inventory);
  const cloned = new Set(all.filter(({ phase }) => phase === 'Pending').map(({ source }) => source));
  return all.flatMap((claim) => {
    if (claim.phase !== 'Bound' || claim.deletion || cloned.has(pathOf(claim))) return [];
    const pv = pvOf(inventory, claim);
    // Something outside the cluster may have mounted it.
    if (pv && ebsVolumeOf(inventory, pv)?.state === 'in-use') return [];
    const { use, leftBy } = users.of(claim);
    // Kubernetes stops updating `Unused` where its protection controller is turned off, so a later run overrules it.
    if (use && isInUse({ ...use, lastRan: latest([claim.unusedSince, use.lastRan]) }, now)) return [];
    const mark = claim.keptBy ?? pv?.keptBy;
    const reasons = [use && describeUse(use, users, claim), mark && `It is marked to be kept, by ${mark}`];
    return [{ claim, use, leftBy, wanted: reasons.filter(Boolean).join('. ') || undefined }];
  });
}

/** Says what could not be read, and how to put that right. */
function explainUnread(unread: readonly UnreadKind[]): string[] {
  const forbidden = unread.flatMap(({ name, forbidden }) => (forbidden ? name : [])).toSorted();
  const grant =
    forbidden.length > MOST_KINDS_NAMED
      ? 'The command in examples/audit-role.yaml grants every custom kind'
      : `To grant that: kubectl create clusterrole stowage-audit-custom --verb=list --resource=${forbidden.join(',')} && kubectl create clusterrolebinding stowage-audit-custom --clusterrole=stowage-audit-custom --user=USER`;
  const failed = unread.filter((each) => !each.forbidden).toSorted((a, b) => a.name.localeCompare(b.name));
  const failedNames = failed.map(({ name }) => name);
  return given([
    forbidden.length > 0 &&
      `a claim's user may be among ${listNames(forbidden, MOST_KINDS_NAMED)}, and listing them in all namespaces is forbidden. ${grant}`,
    failed[0] &&
      `a claim's user may be in ${listNames(failedNames, MOST_KINDS_NAMED)}, which could not be read. Repair or remove its APIService, or its CRD's conversion webhook: ${failed[0].cause}`,
  ]);
}

type Description = Pick<UnconfirmedFinding, 'severity' | 'message' | 'fix' | 'since' | 'saving'>;

function report(
  inventory: Inventory,
  context: Context,
  all: IdleClaim[],
  say: (each: IdleClaim, cost: UnconfirmedFinding['cost']) => Description,
): UnconfirmedFinding[] {
  const missing = missingPvs(inventory, context);
  const sharing = pvsByVolume(inventory);
  return all.map((each) => {
    const { claim } = each;
    const pv = pvOf(inventory, claim);
    const isFree = pv && (pv.free || missing.has(pv.name) || sharing.get(pv.volumeKey)?.length !== 1);
    const size = pv ? describeSize(inventory, pv) : formatBytes(BigInt(claim.bytes ?? 0));
    const cost = isFree ? undefined : costOf(context, volumeSpecOf(inventory, pv));
    const description = say(each, cost);
    return {
      ...aboutClaim(inventory, claim),
      ...description,
      message: `${size}. ${description.message}`,
      since: latest([claim.unusedSince, description.since]),
      cost,
    };
  });
}

/** A check whose fix removes the claim. It finds nothing unless every kind that could name a claim was read. */
function removalCheck(name: AuditCheck['name'], why: (each: IdleClaim) => string, isLeftover: boolean): AuditCheck {
  return defineCheck(name, { needs: [...USERS, 'customUsers'] }, (inventory, context) => {
    const reasons = explainUnread(inventory.customUsers.unread);
    for (const reason of reasons) context.skip(reason);
    if (reasons.length > 0) return [];
    const unwanted = idleClaims(inventory, context).filter(
      ({ wanted, leftBy }) => !wanted && Boolean(leftBy) === isLeftover,
    );
    return report(inventory, context, unwanted, (each, cost) => {
      const { outcome, ...removal } = removalFixFor(inventory, context, each.claim, cost);
      return { ...removal, severity: 'warning', message: `${why(each)}. ${outcome}`, since: each.leftBy?.lastRan };
    });
  });
}

function whyLeft({ claim, leftBy }: IdleClaim): string {
  const { start = 0, replicas = 0 } = leftBy?.ordinals ?? {};
  return ordinalOf(claim) < start
    ? `StatefulSet ${leftBy?.name} starts at ordinal ${start}, and would use it again only if that were lowered`
    : `StatefulSet ${leftBy?.name} has ${count(replicas, 'replica')}, and would use it again only if it were scaled up`;
}

export const unusedClaim = removalCheck('unused-claim', () => 'No pod, workload or custom resource names it', false);

export const statefulSetLeftover = removalCheck('statefulset-leftover', whyLeft, true);

export const idleClaim = defineCheck('idle-claim', { needs: USERS, uses: ['customUsers'] }, (inventory, context) => {
  const unread = inventory.customUsers?.unread.map(({ name }) => name) ?? ['custom resources'];
  if (unread.length > 0) context.skip(`in part: ${listNames(unread, MOST_KINDS_NAMED)} could not be read`);
  const wanted = idleClaims(inventory, context).filter((each) => each.wanted);
  return report(inventory, context, wanted, ({ claim, wanted, use }) => ({
    severity: 'info',
    message: `Nothing runs on it. ${wanted}`,
    since: use?.lastRan,
    fix: context.fixes.describe('pvc', claim),
  }));
});

/** The fix for a claim that nothing wants, and a sentence on what becomes of its data. */
function removalFixFor(
  inventory: Inventory,
  { hasTrash, fixes }: Context,
  claim: ClaimSummary,
  cost: UnconfirmedFinding['cost'],
): Pick<UnconfirmedFinding, 'fix' | 'saving'> & { outcome: string } {
  const pv = pvOf(inventory, claim);
  if (pv?.deletion)
    return { fix: fixes.describe('pv', pv), outcome: 'Its PV is being deleted, and would go with the claim' };
  const granted =
    inventory.namespaces?.get(claim.namespace)?.keepDeleted ?? inventory.classes?.get(claim.storageClass)?.keepDeleted;
  // The trash takes no PV under Retain, and nothing for which someone has switched it off.
  const toTrash = Boolean(hasTrash && pv?.deletesVolume) && granted !== '0' && claim.keepDeleted !== '0';
  return {
    fix: { action: 'remove-claim', claim: known(claim), pv: claim.volumeName ?? '', toTrash },
    saving: toTrash && typeof cost === 'number' ? cost : undefined,
    outcome: toTrash
      ? 'The fix puts its volume in the trash, which deletes it in a week or later'
      : 'The fix keeps its volume, which costs as much until that is deleted too',
  };
}

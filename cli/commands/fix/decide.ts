import { TRASH_FINALIZER } from '../../../functions/trash/api.ts';
import { listNames } from '../../../lib/list-names.ts';
import type { CheckedFinding, CheckResults } from '../audit/checks/index.ts';
import type { ClaimSummary, Inventory, PvSummary } from '../audit/inventory.ts';
import { ebsVolumeOf, isEbs, pathOf, pvOf, usersByClaim } from '../audit/inventory.ts';
import { known, type ObjectRef, type Remedy } from '../audit/remedy.ts';
import { CLAIM_CHECKS, type FindingName, nameOf } from './names.ts';

/** The state of a finding in the latest reading of the cluster. `object` is what it is about, as `Kind namespace/name`. */
export type FindingState = { object?: string } & (
  | { is: 'due'; remedy: Remedy; message: string; saving?: number }
  | { is: 'done'; why: string }
  | { is: 'refused'; why: string }
  /** Nothing has the UID. */
  | { is: 'absent'; why: string }
  /** The claim has been deleted, its volume is safe, and it has yet to go. */
  | { is: 'going'; claim: ObjectRef }
);

/** One reading, with its objects by UID. */
interface IndexedReading {
  inventory: Inventory;
  wantsEc2: boolean;
  findings: Map<string, CheckedFinding>;
  claims: Map<string, ClaimSummary>;
  pvs: Map<string, PvSummary>;
  /** By the UID of the claim that was removed. */
  keeping: Map<string | undefined, PvSummary>;
  podsOf: ReturnType<typeof usersByClaim>;
}

const refused = (why: string): FindingState => ({ is: 'refused', why });

const describe = ({ kind, namespace, name }: CheckedFinding): string =>
  `${kind} ${kind === 'PersistentVolumeClaim' ? pathOf({ namespace, name }) : name}`;

/**
 * Why a fix is unsafe because a source could not be read. That source might hold a keep mark, an attachment, or a
 * volume that is faster than the fix would leave it.
 */
function whyUnreadIsUnsafe({ inventory, claims, wantsEc2 }: IndexedReading, identity: string): string | undefined {
  const { unread } = inventory;
  if (unread.namespaces ?? unread.pvs)
    return `A mark may keep it, and could not be read: ${unread.namespaces ?? unread.pvs}`;
  const claim = claims.get(identity);
  const pv = claim && pvOf(inventory, claim);
  if (!wantsEc2 || !pv || !isEbs(pv) || ebsVolumeOf(inventory, pv)) return undefined;
  return `${unread.ebs ?? 'EC2 does not show its volume'}. To go by the cluster's word alone, give --no-aws`;
}

function ofFinding(seen: IndexedReading, finding: CheckedFinding): FindingState {
  const { inventory } = seen;
  const { check, remedy, message, saving } = finding;
  if (!remedy && check === 'shared-volume' && finding.severity === 'info') return { is: 'done', why: message };
  if (!remedy)
    return refused(`No change is safe. ${message}${inventory.unread.ebs ? `. EC2: ${inventory.unread.ebs}` : ''}`);
  const unseen = remedy.action === 'retain' ? undefined : whyUnreadIsUnsafe(seen, finding.identity);
  return unseen ? refused(unseen) : { is: 'due', remedy, message, saving };
}

function ofTypeChange({ inventory }: IndexedReading, claim: ClaimSummary): FindingState {
  const pv = pvOf(inventory, claim);
  const asked = claim.change?.attributesClass ?? claim.attributesClass ?? '';
  if (pv && ebsVolumeOf(inventory, pv)?.type === 'gp3') return { is: 'done', why: 'Its volume is gp3' };
  if (inventory.attributesClasses?.get(asked)?.parameters.type === 'gp3')
    return { is: 'done', why: `It asks for the VolumeAttributesClass ${asked}` };
  if (claim.change) return refused(`It is waiting for ${claim.change.what}`);
  return refused('gp3 would no longer serve it as well for less');
}

function ofLiveClaim(seen: IndexedReading, claim: ClaimSummary): FindingState {
  const isRetained = seen.keeping.has(claim.uid);
  if (claim.deletion) {
    const isSafe = isRetained || claim.deletion.finalizers.includes(TRASH_FINALIZER);
    return isSafe ? { is: 'going', claim: known(claim) } : refused('Someone else is deleting it');
  }
  const users = seen.podsOf.get(pathOf(claim))?.map(({ name }) => name) ?? [];
  const why =
    users.length > 0
      ? `A pod names it: ${listNames(users)}`
      : (seen.findings.get(nameOf({ check: 'idle-claim', identity: claim.uid }))?.message ??
        'Something now names it, or has marked it to be kept or ignored');
  return refused(`${why}${isRetained ? '. An earlier run has set its PV to Retain, which --undo puts back' : ''}`);
}

function ofClaim(seen: IndexedReading, { check, identity }: FindingName): FindingState | undefined {
  const claim = seen.claims.get(identity);
  if (claim) {
    const current = check === 'cheaper-type' ? ofTypeChange(seen, claim) : ofLiveClaim(seen, claim);
    return { ...current, object: `PersistentVolumeClaim ${pathOf(claim)}` };
  }
  const pv = check === 'cheaper-type' ? undefined : seen.keeping.get(identity);
  if (!pv || pv.phase === 'Bound') return undefined;
  return { is: 'done', why: pv.hold ? 'Its volume is in the trash' : `Its volume is retained, as the PV ${pv.name}` };
}

function ofPv({ pvs }: IndexedReading, { check, identity }: FindingName): FindingState | undefined {
  const pv = pvs.get(identity);
  if (!pv) return undefined;
  const object = `PersistentVolume ${pv.name}`;
  if (check === 'shared-volume') return { object, ...refused('No other PV has its volume now') };
  const state = `It is ${pv.phase}${pv.claim ? `, for the claim ${pathOf(pv.claim)}` : ''}`;
  return { object, ...refused(`${state}, and no longer a finding of ${check}`) };
}

function ofVolume({ inventory }: IndexedReading, { identity }: FindingName): FindingState | undefined {
  if (!inventory.ebs?.volumes.has(identity)) return undefined;
  const pv = inventory.pvs?.values().find(({ handle }) => handle === identity);
  const why = pv ? `The PV ${pv.name} has it` : "Something now names it, or it is not this cluster's";
  return { object: `EBSVolume ${identity}`, ...refused(why) };
}

/** Says for any finding whether it still holds, and if not, why. */
export function findingStates(
  inventory: Inventory,
  results: CheckResults,
  wantsEc2: boolean,
): (name: FindingName) => FindingState {
  const pvs = [...(inventory.pvs?.values() ?? [])];
  const seen: IndexedReading = {
    inventory,
    wantsEc2,
    findings: new Map(results.findings.map((each) => [nameOf(each), each])),
    claims: new Map(inventory.claims?.values().map((claim) => [claim.uid, claim])),
    pvs: new Map(pvs.map((pv) => [pv.uid, pv])),
    keeping: new Map(pvs.map((pv) => [pv.hold?.claimUid ?? pv.fixed?.retained?.claimUid, pv])),
    podsOf: usersByClaim(inventory.pods ?? []),
  };
  return (name) => {
    const finding = seen.findings.get(nameOf(name));
    if (finding) return { object: describe(finding), ...ofFinding(seen, finding) };
    const read = CLAIM_CHECKS.includes(name.check) ? ofClaim : name.check === 'leaked-volume' ? ofVolume : ofPv;
    const current = read(seen, name);
    const unchecked = results.skipped.filter(({ check }) => check === name.check).map(({ reason }) => reason);
    if (unchecked.length > 0 && (current?.is ?? 'refused') === 'refused')
      return { ...current, ...refused(`It could not be checked: ${unchecked.join('; ')}`) };
    const where = inventory.onlyNamespace ? `the namespace ${inventory.onlyNamespace}` : 'this cluster';
    return current ?? { is: 'absent', why: `Nothing in ${where} is ${name.identity}` };
  };
}

import { TRASH_NAMESPACE } from '../../../../lib/hold/names.ts';
import { type Inventory, type PvSummary, pathOf } from '../inventory.ts';
import { known } from '../remedy.ts';
import { describeSize, volumeSpecOf } from '../volume-spec.ts';
import { aboutPv, type Context, costOf, defineCheck, type UnconfirmedFinding } from './check.ts';

export const isReleased = ({ phase }: PvSummary): boolean => phase === 'Released' || phase === 'Failed';

export const pvsByVolume = ({ pvs }: Inventory): Map<string, PvSummary[]> =>
  Map.groupBy(pvs?.values() ?? [], ({ volumeKey }) => volumeKey);

const WHY_HELD = new Map([
  ['restored', 'held for its claim, since its PV came from a backup'],
  ['named', 'held for a claim that names it'],
  ['twin', 'held since another PV names its volume, or did'],
]);

function reportHeld(inventory: Inventory, context: Context, pv: PvSummary, sharers: PvSummary[]): UnconfirmedFinding {
  const { reason = '', expires } = pv.hold ?? {};
  const why = WHY_HELD.get(reason) ?? `in the trash${expires ? ` until ${expires}` : ''}`;
  const placeholder = inventory.claims?.get(pathOf({ namespace: TRASH_NAMESPACE, name: pv.name }));
  return {
    ...aboutPv(inventory, pv),
    severity: 'info',
    message: `${describeSize(inventory, pv)}, ${why}. The fix shows what purging it would do`,
    since: pv.phase === 'Held' ? placeholder?.createdAt : pv.phaseSince,
    // If a PV that is not held has the same volume, purging this one saves nothing.
    cost: sharers.every(({ hold }) => hold) ? costOf(context, volumeSpecOf(inventory, pv)) : undefined,
    fix: context.fixes.stowage('trash', 'purge', pv.name, ...(pv.claim ? ['-n', pv.claim.namespace] : ['-A'])),
  };
}

export const trashedVolume = defineCheck('trashed-volume', { needs: ['pvs'] }, (inventory, context) =>
  [...pvsByVolume(inventory).values()].flatMap((sharers) =>
    sharers
      .filter((pv) => pv.hold && (pv.phase === 'Held' || isReleased(pv)))
      .map((pv) => reportHeld(inventory, context, pv, sharers)),
  ),
);

/** A finding names only this many other PVs, or a file system with a thousand PVs would take quadratic time. */
const MOST_NAMED = 4;

/** Nothing deletes the volume of a held PV before Stowage has looked for its other PVs. */
const isThreat = ({ deletesVolume, deletable, hold }: PvSummary): boolean => deletesVolume && deletable && !hold;

/** `threat` is a PV whose deletion would destroy the data of the `sharers`. */
function reportShared(
  inventory: Inventory,
  { fixes }: Context,
  pv: PvSummary,
  sharers: PvSummary[],
  threat?: PvSummary,
): UnconfirmedFinding {
  const others = sharers.slice(0, MOST_NAMED).flatMap((other) => (other === pv ? [] : other.name));
  const rest = sharers.length - 1 - others.length;
  const outcome = threat
    ? `${threat === pv ? 'This PV' : threat.name} has the reclaim policy Delete, so deleting it or its claim would destroy the data of the others`
    : 'Deleting one of them leaves the data';
  return {
    ...aboutPv(inventory, pv),
    severity: threat ? 'critical' : 'info',
    message: `Its volume ${pv.handle ?? pv.name}${pv.claim ? `, for the claim ${pathOf(pv.claim)},` : ''} is also that of ${others.join(', ')}${rest > 0 ? ` and ${rest} more` : ''}. ${outcome}`,
    fix: threat ? { action: 'retain', pv: known(threat) } : fixes.kubectl('get', 'pv', pv.name, ...others),
  };
}

/** The kubelet tells volumes apart by their handles, so on one node these PVs all get whichever was mounted first. */
function reportClashes(inventory: Inventory, { fixes }: Context, pvs: PvSummary[]): UnconfirmedFinding[] {
  const mounting = pvs.filter(({ mounts }) => mounts);
  return [...Map.groupBy(mounting, ({ driver, handle }) => `${driver} ${handle}`).values()].flatMap((own) => {
    const [first] = own;
    const second = own.find(({ mounts }) => mounts !== first?.mounts);
    if (!first || !second) return [];
    return own.map((pv) => {
      const other = pv.mounts === first.mounts ? second : first;
      return {
        ...aboutPv(inventory, pv),
        severity: 'warning',
        message: `It mounts ${pv.mounts} and ${other.name} mounts ${other.mounts}, but both have the handle ${pv.handle}. On one node a pod may be given the other's data. Make one of them again with a handle of its own`,
        fix: fixes.kubectl('get', 'pv', pv.name, other.name, '-o', 'yaml'),
      };
    });
  });
}

export const sharedVolume = defineCheck('shared-volume', { needs: ['pvs'] }, (inventory, context) => {
  // A PV that is held as a twin has no data of its own to lose.
  const pvs = [...inventory.pvs.values()].filter(({ hold }) => hold?.reason !== 'twin');
  const within = Map.groupBy(
    pvs.flatMap((pv) => (pv.inside ?? []).map((key) => ({ key, pv }))),
    ({ key }) => key,
  );
  const shared = [...Map.groupBy(pvs, ({ volumeKey }) => volumeKey)].flatMap(([key, own]) => {
    const threat = own.find(isThreat);
    const sharers = threat ? own.concat(within.get(key)?.map(({ pv }) => pv) ?? []) : own;
    if (sharers.length === 1) return [];
    const threatTo = (pv: PvSummary): PvSummary | undefined => (pv.volumeKey === key && isThreat(pv) ? pv : threat);
    return sharers.map((pv) => reportShared(inventory, context, pv, sharers, threatTo(pv)));
  });
  // A PV gets one finding, the worst.
  const { critical = [], info = [] } = Object.groupBy(shared, ({ severity }) => severity);
  const worstLast = [...info, ...reportClashes(inventory, context, pvs), ...critical];
  return [...new Map(worstLast.map((each) => [each.identity, each])).values()];
});

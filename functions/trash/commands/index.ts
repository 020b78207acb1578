import { section } from '../../../lib/commands/format.ts';
import {
  type CommandHooks,
  type CommandScope,
  type Explainer,
  explainer,
  type ReportPart,
  type Subject,
  type TenantScope,
} from '../../../lib/commands/hooks.ts';
import { isRetained, TRASH_NAMESPACE } from '../../../lib/hold/names.ts';
import { claimNameOf } from '../../../lib/hold/placeholder.ts';
import { hasFinalizer } from '../../../lib/kube/finalizers.ts';
import type { Claim } from '../../../lib/kube/objects.ts';
import { claims, namespaces, persistentVolumes } from '../../../lib/kube/resources.ts';
import { keepTimeText } from '../claim/keep-time.ts';
import { resolveKeepTime } from '../claim/policy.ts';
import { nextRepair } from '../hold/decide.ts';
import { type HeldVolume, readHoldObjects } from '../hold/observe.ts';
import { COVERED_FOR, TRASH_FINALIZER } from '../names.ts';
import { readRestoreSource } from '../restore/bind.ts';
import { describeRefusal, whyIncompatible, whyRefused } from '../restore/checks.ts';
import { describeHold, type HoldFilter, howToRestore, howToSave, isFrom, listHolds, listPublished } from './list.ts';

export { endAllHolds, listHeldVolumes } from './end.ts';
export { ensureTrashKeeps, finishDeletion, restoreClaim } from './for-fix.ts';

const listOrSkip = (scope: CommandScope, keep: HoldFilter): Promise<HeldVolume[]> =>
  scope.skipped.or([], 'The trash', () => listHolds(scope, keep));

function filterFor({ kind, namespace, name }: Subject): HoldFilter | undefined {
  const filters: Record<string, HoldFilter> = {
    [claims.kind]: (hold) => claimNameOf(hold) === `${namespace}/${name}`,
    [persistentVolumes.kind]: (_hold, pvName) => pvName === name,
    [namespaces.kind]: (hold) => isFrom(name, hold),
  };
  return filters[kind];
}

const partOf = (holds: HeldVolume[], describe: (listed: HeldVolume) => string): ReportPart & { knows: boolean } => ({
  data: { trash: holds.map(describeHold) },
  lines: section('Trash', holds.map(describe)),
  knows: holds.length > 0,
});

export const hooks: CommandHooks<undefined> = {
  async status(scope, _entries, namespace) {
    const holds = await listOrSkip(scope, (hold) => isFrom(namespace, hold));
    const inTrash = holds.filter(({ hold }) => hold.reason === 'trash').length;
    return {
      totals: [
        { key: 'trash', label: 'In the trash', count: inTrash },
        { key: 'held', label: 'Otherwise held', count: holds.length - inTrash },
      ],
    };
  },

  async explain(scope, subject) {
    const keep = filterFor(subject);
    return partOf(keep ? await listOrSkip(scope, keep) : [], howToSave);
  },

  async explainToTenant({ kube, skipped }, subject) {
    const keep = filterFor(subject);
    const namespace = subject.kind === namespaces.kind ? subject.name : subject.namespace;
    const holds = keep ? await skipped.or([], 'The trash', () => listPublished(kube, namespace, keep)) : [];
    return partOf(holds, howToRestore);
  },
};

/** What a tenant is told, from the claim's own annotations and the TrashedVolumes in its namespace. */
async function toTenant({ kube, skipped }: TenantScope, claim: Claim): Promise<string[]> {
  const { namespace, annotations } = claim.metadata;
  const { volumeName } = claim.spec;
  if (claim.status?.phase === 'Pending' && volumeName) {
    const [listed] = await skipped.or([], 'The trash', () =>
      listPublished(kube, namespace, (_hold, name) => name === volumeName),
    );
    if (!listed) return [];
    const mismatch = whyIncompatible(claim, { ...listed, namespaceUid: undefined, expandable: true });
    return [describeRefusal(listed, mismatch ?? 'Stowage has yet to hand it over')];
  }
  const time = claim.status?.phase === 'Bound' && hasFinalizer(claim, TRASH_FINALIZER) && annotations?.[COVERED_FOR];
  return time ? [`Stowage has marked it to keep its volume in the trash for ${time} once it has gone`] : [];
}

export const explainers: Explainer[] = [
  explainer(
    claims,
    async (scope, claim) => {
      const { kube, clock } = scope;
      const { volumeName } = claim.spec;
      if (claim.metadata.namespace === TRASH_NAMESPACE)
        return [`It is a placeholder that holds a volume for Stowage. See stowage explain pv/${volumeName}`];
      const pair = volumeName ? await readHoldObjects(kube, volumeName) : {};
      const repair = nextRepair(pair, clock.now());
      if (repair.do === 'proceed') {
        const offer = await readRestoreSource(kube, repair.held, claim);
        const refusal = whyRefused(claim, offer);
        return refusal ? [describeRefusal(offer, refusal)] : [];
      }
      const pv = pair.pv?.spec.claimRef?.uid === claim.metadata.uid ? pair.pv : undefined;
      const { ms, problems } = await resolveKeepTime(scope, claim, pv);
      const hasVolumeToKeep = pv ? !isRetained(pv) : claim.status?.phase === 'Pending';
      const isKeptByTrash = hasFinalizer(claim, TRASH_FINALIZER) && ms > 0 && hasVolumeToKeep;
      return [
        ...(isKeptByTrash ? [`Once it has gone, its volume stays in the trash for ${keepTimeText(ms)}`] : []),
        ...problems,
      ];
    },
    toTenant,
  ),
];

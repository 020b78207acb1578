import type { Inventory, Sources } from '../inventory.ts';
import type { Remedy } from '../remedy.ts';
import type { CheckName, SkippedCheck } from '../report.ts';
import { cheaperType } from './cheaper-type.ts';
import type { AuditCheck, Context, UnconfirmedFinding } from './check.ts';
import { idleClaim, statefulSetLeftover, unusedClaim } from './claims.ts';
import { leakedVolume, missingVolume, unownedVolume } from './ebs.ts';
import { falseStatus } from './false-status.ts';
import { withoutIgnored } from './ignored.ts';
import { sharedVolume, trashedVolume } from './pvs.ts';
import { quotaDrift, quotaExceeded } from './quotas.ts';
import { orphanedSnapshot, orphanedSnapshotContent, unreadySnapshot } from './snapshots.ts';
import { strandedPod } from './stranded-pod.ts';
import { stuck } from './stuck.ts';
import { availableVolume, releasedVolume } from './unbound.ts';

export const CHECKS: AuditCheck[] = [
  leakedVolume,
  unownedVolume,
  missingVolume,
  releasedVolume,
  availableVolume,
  trashedVolume,
  sharedVolume,
  unusedClaim,
  idleClaim,
  statefulSetLeftover,
  orphanedSnapshot,
  orphanedSnapshotContent,
  unreadySnapshot,
  stuck,
  strandedPod,
  falseStatus,
  quotaExceeded,
  quotaDrift,
  cheaperType,
];

export type CheckedFinding = Omit<UnconfirmedFinding, 'fix'> & { check: CheckName; fix: string; remedy?: Remedy };

export interface CheckResults {
  findings: CheckedFinding[];
  skipped: SkippedCheck[];
  /** What `stowage.dev/audit-ignore` hid. */
  notes: string[];
}

const chosen = (names: readonly CheckName[] | undefined): AuditCheck[] =>
  CHECKS.filter(({ name }) => names?.includes(name) ?? true);

/** Every check needs these sources, to tell whose an object is and what it costs. */
const ALWAYS_READ: (keyof Sources)[] = [
  'ebs',
  'ledger',
  'claims',
  'pvs',
  'pods',
  'workloads',
  'classes',
  'attributesClasses',
  'attachments',
  'namespaces',
];

/** The sources that the checks read. Without `names`, that is every check. */
export const sourcesFor = (names?: readonly CheckName[]): Set<keyof Sources> =>
  new Set([...ALWAYS_READ, ...chosen(names).flatMap(({ needs, uses }) => [...needs, ...uses])]);

/** Runs each of the checks that has what it needs. Without `names`, that is every check. */
export function runChecks(
  inventory: Inventory,
  context: Omit<Context, 'skip'>,
  names?: readonly CheckName[],
): CheckResults {
  const found: CheckedFinding[] = [];
  const skipped: SkippedCheck[] = [];
  for (const { name: check, needs, find } of chosen(names)) {
    const reasons = new Set(needs.flatMap((source) => inventory.unread[source] ?? []));
    const own = reasons.size > 0 ? [] : find(inventory, { ...context, skip: (reason) => reasons.add(reason) });
    for (const { fix, ...rest } of own) {
      const offer = typeof fix === 'string' ? { fix } : { fix: context.fixes.fix(check, rest), remedy: fix };
      found.push({ ...rest, check, ...offer });
    }
    for (const reason of reasons) skipped.push({ check, reason });
  }
  const { kept, notes } = withoutIgnored(inventory, found);
  return { findings: kept, skipped, notes };
}

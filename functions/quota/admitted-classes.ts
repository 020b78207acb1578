import { type ClusterSettings, isEnabled } from '../../lib/config/schema.ts';
import type { Claim, KubeObject } from '../../lib/kube/objects.ts';
import { bearsOnBudgets } from '../../lib/volumes/parameters.ts';

/**
 * The annotation in which a claim lists the UIDs of classes that came after it, and that its budgets have room for.
 * The quota webhook reviews a write to it like any other that raises usage. So pv-save and modify check a budget by
 * adding a class here before they send its parameters.
 */
export const ADMITTED_CLASSES = 'stowage.dev/admitted-classes';

/** A StorageClass or a VolumeAttributesClass. */
export type Class = KubeObject & { provisioner?: string; driverName?: string; parameters?: Record<string, string> };

export const createdAt = ({ metadata }: KubeObject): number => Date.parse(metadata.creationTimestamp ?? '') || 0;

export const admittedClassesOf = ({ metadata }: Claim): string[] =>
  metadata.annotations?.[ADMITTED_CLASSES]?.split(',').filter(Boolean) ?? [];

/** Creation times count whole seconds, so a class of the claim's own second may have come after it too. */
export const mayBeNewerThan = (claim: Claim, classCreatedAt: number): boolean => classCreatedAt >= createdAt(claim);

/**
 * The annotation that a claim must be given before it gets a volume, or a change, from these classes. Undefined if it
 * needs none. `kept` are the UIDs that stay in the list.
 */
export function annotationToAdmit(
  settings: Pick<ClusterSettings, 'concerns'>,
  claim: Claim,
  classes: (Class | undefined)[],
  kept = admittedClassesOf(claim),
): Record<string, string> | undefined {
  const uids = classes
    .filter((each) => each !== undefined)
    .filter((each) => mayBeNewerThan(claim, createdAt(each)))
    .filter((each) => bearsOnBudgets(each.provisioner ?? each.driverName ?? '', each.parameters ?? {}))
    .map(({ metadata }) => metadata.uid);
  if (!isEnabled(settings, 'quota') || uids.every((uid) => admittedClassesOf(claim).includes(uid))) return undefined;
  return { [ADMITTED_CLASSES]: [...new Set([...kept, ...uids])].join(',') };
}

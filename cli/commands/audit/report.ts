/** Worst first. */
export const SEVERITIES = ['critical', 'warning', 'info'] as const;
export type Severity = (typeof SEVERITIES)[number];

export const CHECK_NAMES = [
  'leaked-volume',
  'unowned-volume',
  'missing-volume',
  'released-volume',
  'available-volume',
  'trashed-volume',
  'shared-volume',
  'unused-claim',
  'idle-claim',
  'statefulset-leftover',
  'orphaned-snapshot',
  'orphaned-snapshot-content',
  'unready-snapshot',
  'stuck',
  'stranded-pod',
  'false-status',
  'quota-exceeded',
  'quota-drift',
  'cheaper-type',
] as const;
export type CheckName = (typeof CHECK_NAMES)[number];

/** What one check says of one object. Every string may hold text that a user chose. */
export interface Finding {
  check: CheckName;
  severity: Severity;
  /** A Kubernetes kind, `EBSVolume` or `EBSSnapshot`. */
  kind: string;
  /** For an object without one, that of the claim or VolumeSnapshot that it was made for. Empty if there is none. */
  namespace: string;
  name: string;
  message: string;
  /** What lies idle, or is paid over the need, a month. Null if that is nothing, or has no price. */
  costUsd: number | null;
  /** What the fix saves a month, net of what it leaves behind. Null if that is nothing, or has no price. */
  monthlyUsd: number | null;
  /** A command for a POSIX shell. */
  fix: string;
  /** For how long it has been so. Null if the cluster does not record that. */
  ageSeconds: number | null;
  /** Its value of `--by`. Empty if it has none. */
  group: string;
}

/** What storage costs, in use or not. Each volume and each snapshot counts once. */
export interface Spend {
  monthlyUsd: number;
  /** The snapshots' part of `monthlyUsd`, which is an upper bound. */
  snapshotsUsd: number;
  volumes: number;
  snapshots: number;
  sizeGiB: number;
  /** Those of them that have no price, and so are missing from `monthlyUsd`. */
  unpriced: { volumes: number; snapshots: number; sizeGiB: number };
}

/** A volume with several findings counts once, with its largest cost and its largest saving. */
export interface Total {
  spend: Spend;
  /** The part of the spend that the findings call idle or wasted. */
  wasteUsd: number;
  /** The part of the waste that the fixes save. */
  monthlyUsd: number;
  findings: number;
  /** Idle volumes and snapshots that have no price, and so are missing from `wasteUsd` and `monthlyUsd`. */
  unpricedVolumes: number;
}

/** Whether Stowage could take a driver's work over. Nothing is wrong if it has not. */
export interface Advice {
  topic: 'adoption';
  driver: string;
  message: string;
  /** The next step, for a POSIX shell. */
  command: string;
}

export interface SkippedCheck {
  check: CheckName;
  reason: string;
}

/** The outcome of `stowage audit`, which `-o json` prints as it is. */
export interface AuditReport {
  /** The kubeconfig context's name. */
  cluster: string;
  /** Set by `-n`. */
  namespace?: string;
  /** Set by `-l`. */
  selector?: string;
  /** Set by `--check`. */
  checks?: CheckName[];
  /** ISO 8601. */
  generatedAt: string;
  /** Says which prices were used, such as `AWS list prices for us-east-1, table of 2026-12-29`. */
  prices: string;
  /** `namespace`, `class` or a label's key. */
  by: string;
  totals: Total & {
    bySeverity: Record<Severity, number>;
    /** Each that has storage or a finding, with the most spend first. */
    byGroup: (Total & { group: string })[];
  };
  /** Worst first, then dearest first. */
  findings: Finding[];
  /** Only for the whole cluster, with every check. It is in no total. */
  advice: Advice[];
  /** Checks that were not made, or were made only in part. */
  skipped: SkippedCheck[];
  /** What the findings rest on, such as how the cluster's volumes were told from others'. */
  notes: string[];
}

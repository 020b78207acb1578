import type { KubeObject } from '../kube/objects.ts';
import type { Resource } from '../kube/resources.ts';
import type { Entry } from '../ledger/entry.ts';
import type { Cluster } from '../runtime/ports.ts';
import type { ObjectKey, Request } from '../runtime/request.ts';
import type { Report } from './format.ts';
import type { Skipped } from './skipped.ts';

/** A cluster as a namespace's admin reaches it: the API server, and neither Stowage's settings nor AWS. */
export interface TenantScope extends Pick<Cluster, 'kube' | 'clock'> {
  /** `-n`, else the context's. */
  namespace: string;
  /** Collects what could not be read, so that the rest of the report is still made. */
  skipped: Skipped;
}

/** A cluster as a command reaches it, under the operator's own credentials. */
export interface CommandScope extends Cluster, TenantScope {
  enqueue(controller: string, requests: Request[]): Promise<void>;
}

export const isOperator = <Scope extends TenantScope>(scope: Scope): scope is Scope & CommandScope =>
  'settings' in scope;

/** The object that a command is asked about. It need not exist. */
export interface Subject extends Omit<ObjectKey, 'uid'> {
  resource: Resource;
}

/** What a ledger entry stands for. The commands print it, as text and as JSON. */
export interface EntryDescription {
  /** One word, such as `unsaved-pv`. An entry that holds only a backoff is `retrying`. */
  state: string;
  detail: string;
  /** What nothing else would remember if the entry were removed. */
  risk?: string;
  /** The work is another program's, and Stowage only keeps a record of it. Nothing waits for such an entry. */
  passive?: boolean;
  /** No retry can succeed until someone acts. */
  needsOperator?: boolean;
  volume?: { driver: string; name?: string; handle?: string };
}

/** For a controller whose entries, if it has any, hold no state. */
export const describeBackoff = (): EntryDescription => ({
  state: 'retrying',
  detail: 'It is waiting for its next try',
});

/** A controller's findings about one kind of object. `stowage explain` accepts every kind that has an explainer. */
export interface Explainer<T extends KubeObject = KubeObject> {
  resource: Resource<T>;
  /** Returns one sentence for each finding. It only reads. */
  explain(scope: TenantScope, object: T): Promise<string[]>;
}

/** Infers the type of an explainer's objects from its resource. Without `toTenant`, it tells a tenant nothing. */
export function explainer<T extends KubeObject>(
  resource: Resource<T>,
  toOperator: (scope: CommandScope, object: T) => Promise<string[]>,
  toTenant: Explainer<T>['explain'] = async () => [],
): Explainer {
  const explain: Explainer<T>['explain'] = (scope, object) =>
    isOperator(scope) ? toOperator(scope, object) : toTenant(scope, object);
  return { resource, explain };
}

/** A controller's part of a report: fields for the JSON output, and lines for the text. */
export interface ReportPart {
  data?: object;
  lines?: string[];
}

export interface StatusPart extends ReportPart {
  /** Figures for the summary line. `key` names one in the JSON output. */
  totals: { key: string; label: string; count: number }[];
}

/**
 * What several controllers add to a command. They run whether or not the controller is enabled, so the shape of the JSON
 * output is always the same. What only one controller does for a command, its `api.ts` offers.
 */
export interface CommandHooks<State = unknown> {
  /** `entries` are the controller's own. `namespace` is the one that the operator asked about, if any. */
  status?(scope: CommandScope, entries: EntryDescription[], namespace?: string): Promise<StatusPart>;
  /** Adds tables to the findings of `stowage explain`. `knows`: the subject is known, even if it is gone. */
  explain?(scope: CommandScope, subject: Subject): Promise<ReportPart & { knows?: boolean }>;
  /** The same, from what a namespace's admin may read. */
  explainToTenant?(scope: TenantScope, subject: Subject): Promise<ReportPart & { knows?: boolean }>;
  /** The driver that an entry's `risk` is about. */
  driverOf?(scope: CommandScope, entry: Entry<State>): Promise<string | undefined>;
}

/** What an action does: it only reads, it changes something at once, or it is a dry run without `--yes`. */
type Effect = 'reads' | 'changes' | 'needs-yes';

/**
 * A command of a controller's own. It gets kubectl's flags too, and first says which context it is in unless its action
 * only reads.
 */
export interface Subcommand {
  name: string;
  description: string;
  /** What `-n` means for it. Without this, `-n` is refused. */
  namespace?: string;
  /** The choices of its first argument, if it has any. One that needs `--yes` brings that flag and `--dry-run`. */
  actions?: Record<string, Effect>;
  /** Descriptions by argument and by flag, in commander's notation. */
  arguments?: Record<string, string>;
  requiredOptions?: Record<string, string>;
  options?: Record<string, string>;
  run(scope: CommandScope, args: string[], options: Record<string, unknown>): Promise<Report>;
  /** For a user who may not read Stowage's deployment. Without it, such a user is refused. */
  runAsTenant?(scope: TenantScope, args: string[], options: Record<string, unknown>): Promise<Report>;
}

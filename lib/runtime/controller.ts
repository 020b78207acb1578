import type { Replacer } from '../adoption/election.ts';
import type { CommandHooks, EntryDescription, Explainer, Subcommand } from '../commands/hooks.ts';
import type { Finalizer } from '../commands/uninstall.ts';
import type { SettingsOwner } from '../config/resolve.ts';
import type { CustomResource } from '../kube/custom-resource.ts';
import type { Entry, EntryOwner } from '../ledger/entry.ts';
import type { Permissions } from './permissions.ts';
import type { Cluster } from './ports.ts';
import type { Request } from './request.ts';
import type { Reconciler } from './scope.ts';
import type { Watch } from './watch.ts';
import type { Admitter, Webhook } from './webhook.ts';

/**
 * A controller's declaration. The bridge, the sweep, the commands, the chart and the stack all work from it alone. Code
 * that only one of them needs is behind a function that imports it, which keeps it out of the others' bundles.
 */
export interface Controller<State = unknown> extends EntryOwner<State>, SettingsOwner, Permissions, Replacer {
  customResources?: CustomResource[];
  watches: Watch[];
  /** The kinds of its `Task`s. A stored request of one of these kinds is read back as a task. */
  taskKinds?: readonly string[];
  /** Returns the requests that are due by time, for which no watch event comes. Every sweep enqueues them. */
  dueRequests?(cluster: Cluster): Promise<Request[]>;
  /** Names work that needs an operator but has no ledger entry. Every sweep counts it for the alarm `stuck-entry`. */
  stuck?(ledger: Pick<Cluster, 'table' | 'cluster' | 'newId'>): Promise<string[]>;
  reconcile(): Promise<Reconciler<State>>;
  webhook?: Webhook;
  /** Loads what answers the webhook's reviews, unless the webhook has an `answer` that needs no state. */
  admit?(): Promise<Admitter>;
  /** The finalizers that the controller puts on objects. `stowage uninstall` removes them. */
  finalizers: Finalizer[];
  /** Says what one of its ledger entries stands for. Every command that shows an entry uses it. */
  describeEntry(entry: Entry<State>): EntryDescription;
  /** What `stowage explain` says about the kinds that the controller works on. */
  explain(): Promise<Explainer[]>;
  /** What the controller adds to the other commands. */
  commandHooks?(): Promise<CommandHooks<State>>;
  subcommands?: Subcommand[];
}

/**
 * Infers `State` from the controller's schema, checks the declaration against it, and then erases it. That is safe
 * because every state that a caller passes back was parsed by that schema.
 */
export function defineController<State>(controller: Controller<State>): Controller {
  return controller as Controller;
}

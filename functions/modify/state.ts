import * as z from 'zod';
import type { EntryDescription } from '../../lib/commands/hooks.ts';
import { formatBytes } from '../../lib/kube/quantity.ts';
import type { Entry, EntryOwner } from '../../lib/ledger/entry.ts';

/** The last call of one operation. It is recorded as uncertain before it is made. */
const lastCall = z.object({
  /** A class's name, or a size in bytes. */
  target: z.string(),
  /** The call may have changed the volume, and may still be running. */
  uncertain: z.boolean(),
});

const lastModification = lastCall.extend({
  /** Every parameter that has been sent since the last success. */
  keys: z.array(z.string()),
  /** Since the last success, some call has ended in a way that may leave half of its changes behind. */
  partial: z.boolean(),
  /** Distinguishes the class that was sent from a later one of the same name. Older entries have none. */
  parametersHash: z.string().optional(),
  /** The class that the PV named when the call was made, or '' for none. Older entries do not say. */
  from: z.string().optional(),
});

const lastExpansion = lastCall.extend({
  /** What blocks the expansion: the pods that use the claim, or the node that could not expand it. */
  heldBy: z.enum(['pods', 'node']).optional(),
});

const backoffFields = { failures: z.number(), until: z.number(), reason: z.string() };

/** Each operation backs off alone, so that frequent retries of one do not also retry the other. */
const operationBackoff = z.codec(
  z.object({ ...backoffFields, wish: z.string(), looks: z.number().optional(), slow: z.boolean() }),
  z.object({
    ...backoffFields,
    /** A digest of what the claim asked for. The backoff applies only while that is unchanged. */
    specHash: z.string(),
    /** Failures in a row that came before any call. They do not lengthen the backoff after a call. */
    precheckFailures: z.number().optional(),
    /** Trying again soon would not help. */
    infeasible: z.boolean(),
  }),
  {
    decode: ({ wish, looks, slow, ...rest }) => ({
      ...rest,
      specHash: wish,
      precheckFailures: looks,
      infeasible: slow,
    }),
    encode: ({ specHash, precheckFailures, infeasible, ...rest }) => ({
      ...rest,
      wish: specHash,
      looks: precheckFailures,
      slow: infeasible,
    }),
  },
);

const resizeState = z.object({
  /** The PV's name, which outlives the claim. */
  volume: z.string().optional(),
  /** Distinguishes that PV from one that was restored under its name. Older entries have none. */
  volumeUid: z.string().optional(),
  /** The ledger was restored from a backup, so there may have been later calls than these. */
  restored: z.boolean().optional(),
  modify: lastModification.optional(),
  expand: lastExpansion.optional(),
  waits: z.object({ modify: operationBackoff.optional(), expand: operationBackoff.optional() }).optional(),
});

export type Operation = 'modify' | 'expand';
export type LastModification = z.infer<typeof lastModification>;
export type LastExpansion = z.infer<typeof lastExpansion>;
export type OperationBackoff = z.infer<typeof operationBackoff>;
export type ResizeState = z.infer<typeof resizeState>;

/** modify writes these entries. storage-client reads them, to see which classes are being applied. */
export const RESIZE_ENTRIES: EntryOwner<ResizeState> = {
  name: 'modify',
  state: resizeState,
  // The entry no longer proves that a call has ended, or that it left nothing behind.
  afterRestore: ({ modify, expand, ...state }) => ({
    ...state,
    restored: true,
    modify: modify && { ...modify, uncertain: true, partial: true },
    expand: expand && { ...expand, uncertain: true },
  }),
};

/** Ends the backoffs that an entry of modify's keeps in its state. Another controller's entry is returned as it is. */
export function withoutResizeBackoff(entry: Entry): Entry {
  if (entry.controller !== RESIZE_ENTRIES.name || !entry.state) return entry;
  const state = entry.state as ResizeState;
  const { modify, expand } = state.waits ?? {};
  const waits = { modify: modify && { ...modify, until: 0 }, expand: expand && { ...expand, until: 0 } };
  return { ...entry, state: { ...state, waits } };
}

/**
 * Whether the call for a target that the claim shows as in progress may still be running. Only the ledger can prove
 * that it has ended, so a call that csi-resizer began counts as running.
 */
export function mayBeRunning(last: z.infer<typeof lastCall> | undefined, target: string): boolean {
  return last?.target !== target || last.uncertain;
}

export const isUncertain = ({ modify, expand }: ResizeState): boolean =>
  Boolean(modify?.uncertain || expand?.uncertain);

export function describeEntry({ state: { modify, expand, volume } = {} }: Entry<ResizeState>): EntryDescription {
  const uncertain = [
    ...(modify?.uncertain || modify?.partial ? [`the change to class ${modify.target}`] : []),
    ...(expand?.uncertain ? [`the expansion to ${formatBytes(BigInt(expand.target))}`] : []),
  ].join(' and ');
  if (!uncertain) return { state: 'retrying', detail: 'A change to its volume is waiting for its next try' };
  return {
    state: 'uncertain-change',
    detail: `The result of ${uncertain} is not known`,
    risk: `the volume of PV ${volume} may differ from what the PV says, after ${uncertain}`,
  };
}

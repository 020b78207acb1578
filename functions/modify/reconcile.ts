import type { Reconciler } from '../../lib/loop/context.ts';
import { stop } from '../../lib/loop/outcome.ts';

export const reconcile: Reconciler = async (_context, key) => stop(`modify does not handle ${key.kind}`);

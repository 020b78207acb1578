import { queueHandler } from '../../lib/loop/handler.ts';
import { reconcile } from './reconcile.ts';

export const handler = queueHandler('pv-save', reconcile);

import type { Trigger } from '../../lib/loop/trigger.ts';

export const triggers: Trigger[] = [];

import type { Concern } from '../lib/config/schema.ts';
import type { Trigger } from '../lib/loop/trigger.ts';
import { triggers as modify } from './modify/triggers.ts';
import { triggers as protection } from './protection/triggers.ts';
import { triggers as pvSave } from './pv-save/triggers.ts';
import { triggers as quota } from './quota/triggers.ts';
import { triggers as storageClient } from './storage-client/triggers.ts';

/** The one list that the bridge and the sweep share. */
export const TRIGGERS: Record<Concern, Trigger[]> = {
  'pv-save': pvSave,
  protection,
  modify,
  quota,
  'storage-client': storageClient,
};

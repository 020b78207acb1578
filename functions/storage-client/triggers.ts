import { persistentVolumes, snapshotContents } from '../../lib/kube/resources.ts';
import type { Hint } from '../../lib/loop/message.ts';
import { type Memory, type Trigger, trigger, type ViewChange } from '../../lib/loop/trigger.ts';
import { demandOf, storageClients } from './resource.ts';
import { contentUses, volumeUses } from './uses.ts';

const clients = trigger({ resource: storageClients, view: demandOf, sweep: 'every-run' });

/** Only a client that is being deleted waits for a user to let go. */
function wakeTerminating({ before = [], after = [] }: ViewChange<string[]>, memory: Memory): Hint[] {
  if (before.every((key) => after.includes(key))) return [];
  return [...memory.all(clients)].filter(({ view }) => view.terminating).map(({ key }) => key);
}

export const triggers: Trigger[] = [
  clients,
  trigger({ resource: persistentVolumes, view: volumeUses, wake: wakeTerminating, sweep: 'never' }),
  trigger({ resource: snapshotContents, view: contentUses, wake: wakeTerminating, sweep: 'never' }),
];

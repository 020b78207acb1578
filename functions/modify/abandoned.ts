import { recordEvent, warning } from '../../lib/kube/events.ts';
import { isTerminating } from '../../lib/kube/objects.ts';
import { attributesClasses, persistentVolumes } from '../../lib/kube/resources.ts';
import { settled, type Verdict } from '../../lib/loop/attempt.ts';
import type { Context } from '../../lib/loop/context.ts';
import type { Lease } from '../../lib/loop/lease.ts';
import type { ObjectKey } from '../../lib/loop/message.ts';
import { BackendError } from '../../lib/volumes/backend.ts';
import type { Memory } from './memory.ts';
import { severityOf } from './severity.ts';
import { readVolume, type Served } from './situation.ts';
import { type Change, prepareCall, updateVolume } from './volume.ts';

/** Gives the driver's final refusal, if it made one. Throws while the call has to be repeated. */
async function repeat(
  context: Context,
  lease: Lease<Memory>,
  served: Served,
  change: Change,
): Promise<string | undefined> {
  const send = await prepareCall(context, lease, served, change);
  await lease.record(lease.state);
  try {
    await updateVolume(context, lease, served.pv, change.to, await send());
    return undefined;
  } catch (error) {
    if (error instanceof BackendError && severityOf('modify', error.code) !== 'non-final') return error.message;
    throw error;
  }
}

/**
 * The claim is gone. A retained PV may be bound again, and its next claim's status is copied from it, so an uncertain
 * call is still repeated until the PV can be told the result. A volume that is to be deleted is left alone.
 */
export async function finishAbandoned(context: Context, key: ObjectKey, lease: Lease<Memory>): Promise<Verdict> {
  const { volume, modify, expand } = lease.state ?? {};
  const served = await readVolume(context, key, volume);
  if (served?.pv.spec.persistentVolumeReclaimPolicy !== 'Retain' || isTerminating(served.pv)) return settled;
  const warn = (reason: string, message: string): Promise<void> =>
    recordEvent(context, persistentVolumes, served.pv.metadata, warning(reason, message));

  if (expand?.uncertain) {
    const refusal = await repeat(context, lease, served, { bytes: BigInt(expand.target) });
    if (refusal) await warn('VolumeResizeFailed', refusal);
    lease.state = { volume, modify };
  }
  if (modify) {
    const to = modify.uncertain ? await context.kube.get(attributesClasses, { name: modify.target }) : undefined;
    const applied = to && !(await repeat(context, lease, served, { to }));
    if (!applied && (modify.uncertain || modify.partial)) {
      const message = `The claim was deleted during a change to class "${modify.target}": partial changes may remain`;
      await warn('VolumeModifyPartial', message);
    }
  }
  return settled;
}

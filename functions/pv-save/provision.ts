import type { DriverSettings } from '../../lib/config/driver.ts';
import { digest } from '../../lib/digest.ts';
import { normal, recordEvent } from '../../lib/kube/events.ts';
import type { Claim } from '../../lib/kube/objects.ts';
import { claims, persistentVolumes } from '../../lib/kube/resources.ts';
import type { Entry } from '../../lib/ledger/entries.ts';
import { attempt, settled, type Verdict } from '../../lib/loop/attempt.ts';
import type { Context } from '../../lib/loop/context.ts';
import type { ObjectKey } from '../../lib/loop/message.ts';
import { done, type Outcome, retry } from '../../lib/loop/outcome.ts';
import { begin, replay } from './create.ts';
import { dropIdle } from './idle.ts';
import type { Job } from './job.ts';
import { awaitedDriver, selectedNodeOf, volumeName } from './names.ts';
import { type Classes, readClasses } from './prepare.ts';
import { discard, LATE_WRITE, save } from './save.ts';
import { sourceNameOf } from './source.ts';
import type { ProvisionState } from './state.ts';

/** A claim that wants a volume from one of Stowage's drivers now. */
interface Demand extends Classes {
  driver: string;
  fingerprint: string;
}

async function readDemand(context: Context, claim: Claim | undefined): Promise<Demand | undefined> {
  const driver = claim && awaitedDriver(claim, context.settings);
  if (!driver) return undefined;
  if (sourceNameOf(claim) === 'populator') {
    const notice = normal('Provisioning', 'Assuming an external populator will provision the volume');
    await recordEvent(context, claims, claim.metadata, { ...notice, single: true });
    return undefined;
  }
  const classes = await readClasses(context.kube, claim);
  const node = selectedNodeOf(claim);
  if (classes.storageClass?.volumeBindingMode === 'WaitForFirstConsumer' && !node) return undefined;
  const classUids = [classes.storageClass?.metadata.uid, classes.attributesClass?.metadata.uid];
  return { ...classes, driver, fingerprint: digest([driver, node, classUids]) };
}

async function hasVolume({ kube }: Context, claim: ObjectKey, settings: DriverSettings): Promise<boolean> {
  return Boolean(await kube.get(persistentVolumes, { name: volumeName(claim.uid, settings) }));
}

/** Reads everything again, since only what is read under the lease may lead to a new call. */
async function start(job: Job): Promise<Verdict> {
  const { context, claim: key, settings } = job;
  // In this order. Only the lease's holder makes the PV, so a claim still unbound after the first read has none.
  if (await hasVolume(context, key, settings)) return settled;
  const claim = await context.kube.get(claims, key);
  const demand = await readDemand(context, claim);
  return claim && demand?.driver === job.driver ? begin(job, claim, demand) : settled;
}

function advance(job: Job): Promise<Verdict> {
  const { lease, context } = job;
  if (lease.interrupted && lease.state?.phase === 'saving') {
    lease.state = { ...lease.state, quietAt: context.clock.now() + LATE_WRITE };
  }
  switch (lease.state?.phase) {
    case 'creating':
      return replay(job, lease.state);
    case 'saving':
      return save(job, lease.state, { replay: true });
    case 'discarding':
      return discard(job, lease.state);
    default:
      return start(job);
  }
}

/** A source that the entry has let go of may have been waiting for just that. */
async function wakingSource(context: Context, source: ObjectKey | undefined, outcome: Outcome): Promise<Outcome> {
  if (source) await context.wake([source]);
  return outcome;
}

/** Moves a claim's volume on. Once a call has been made, the ledger alone says what comes next. */
export async function provision(
  context: Context,
  key: ObjectKey,
  claim: Claim | undefined,
  entry: Entry<ProvisionState> | undefined,
): Promise<Outcome> {
  const begun = entry?.state && entry.state.phase !== 'holding';
  const demand = begun ? undefined : await readDemand(context, claim);
  const driver = begun ? entry.state?.driver : demand?.driver;
  if (!driver) return entry ? wakingSource(context, entry.state?.source, await dropIdle(context, entry)) : done;
  const settings = context.settings.drivers.get(driver);
  if (!settings) return retry(`a volume of ${driver} is unsettled, but that driver is no longer configured`);

  // A duplicate that comes between the save and the binding costs no write.
  if (!entry && (await hasVolume(context, key, settings))) return done;

  const { timeout, backoff } = settings;
  const fingerprint = demand?.fingerprint ?? entry?.fingerprint ?? '';
  let job: Job | undefined;
  const outcome = await attempt(context, { object: key, entry, fingerprint, timeout, backoff }, (lease) => {
    job = { context, lease, claim: key, driver, settings, source: entry?.state?.source };
    return advance(job);
  });
  return wakingSource(context, job?.lease.state?.source && outcome !== done ? undefined : job?.source, outcome);
}

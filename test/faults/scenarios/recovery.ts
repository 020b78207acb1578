import { enqueueCluster } from '../../../cli/commands/resync.ts';
import { uninstallFrom } from '../../../cli/commands/uninstall/uninstall.ts';
import { readBinding } from '../../../cli/target/target.ts';
import { SECOND } from '../../../lib/clock.ts';
import { EBS_DRIVER } from '../../../lib/config/driver.ts';
import { TRASH_NAMESPACE } from '../../../lib/hold/names.ts';
import { claims, events, namespaces } from '../../../lib/kube/resources.ts';
import { bind } from '../../../lib/ledger/binding.ts';
import { KeptTime } from '../promises/kept-time.ts';
import { annotationOf } from '../promises/wishes.ts';
import { commandsOf } from '../sim/commands.ts';
import { startNamespaceController, startProtection } from '../sim/controllers.ts';
import { DRIVER } from '../sim/driver.ts';
import { installHoldGuard } from '../sim/hold-guard.ts';
import { ledgerRewinder } from '../sim/ledger-backup.ts';
import { LATEST_WRITE } from '../sim/process.ts';
import { addFinalizers } from '../user.ts';
import { KEEP, KEEPING, ownerOf, TRASH_SETTINGS, unfinishedClaims } from './owner.ts';

/** The trash covers `a`, and not `b`. */
const HOMES = [
  { namespace: 'default', name: 'a', storageClassName: 'granting' },
  { namespace: 'default', name: 'b', storageClassName: 'standard' },
];

/** Runs `stowage uninstall`, and Helm's uninstall if that succeeds. Some time later it installs Stowage again. */
function reinstaller({ world, random, wishes, commands }, keptTime: KeptTime) {
  const { api, scheduler, bridge } = world;
  let busy = false;

  const uninstall = (trash: string) =>
    commands.run(`uninstall --trash ${trash}`, async (target) => {
      const installation = { target, dev: false, stopped: false, served: await readBinding(target), progress() {} };
      return uninstallFrom({ ...installation, entries: 'all' }, { yes: true, trash });
    });

  /** As `stowage rebind`, which is also what resumes an uninstall that was interrupted. */
  async function resume(target) {
    const { liveUid, boundUid } = await readBinding(target);
    if (!(await bind(target.table, target.cluster, liveUid, boundUid))) throw new Error('the binding has changed');
    await enqueueCluster(target).catch((error) => {
      if (error instanceof TypeError) throw error;
    });
  }

  async function reinstall(trash: string, pause = random.spread(SECOND, 3 * KEEP)) {
    if (busy) return;
    busy = true;
    keptTime.suspendCover(true);
    const { result, error } = await wishes.purging(
      (pv) => trash === 'purge' && ['trash', 'twin'].includes(annotationOf(pv, 'held-for')),
      () => uninstall(trash),
    );
    if (result?.data.uninstalled) {
      keptTime.seen.add(`uninstalled with ${trash}`);
      bridge.stop();
      await scheduler.sleep(pause);
      bridge.start();
    }
    // A halt that was reported as failed may still land.
    if (error) await scheduler.sleep(LATEST_WRITE);
    while (api.find(namespaces, { name: TRASH_NAMESPACE })?.metadata.deletionTimestamp) await scheduler.sleep(SECOND);
    installHoldGuard(api);
    while ((await commands.run('rebind', resume)).error) await scheduler.sleep(5 * SECOND);
    keptTime.suspendCover(false);
    busy = false;
  }
  return { reinstall, isBusy: () => busy };
}

/** As after a backup that is hours old: the API server has no history of it, and the Events of that time have expired. */
function forgetThePast({ api }) {
  for (const event of api.all(events).filter(({ reason }) => reason.startsWith('Provisioning')))
    api.delete(events, event);
  api.compact();
}

/** Operators who restore the ledger from a backup, or uninstall Stowage and install it again, while users go on. */
export const recovery = {
  controllers: ['pv-save', 'protection', 'trash'],
  variants: {
    csi: { ...TRASH_SETTINGS, drivers: { [DRIVER]: { endpoint: 'driver:1' } } },
    ebs: { ...TRASH_SETTINGS, drivers: { [EBS_DRIVER]: { native: true } } },
  },
  recorded: ['csi'],
  sliced: /^cli:|leases/,
  intrusions: ['restores-ledger'],

  begin(world, user, random, _variant, wishes) {
    addFinalizers(world);
    startProtection(world);
    startNamespaceController(world);
    user.storageClass('standard');
    user.storageClass('granting', { metadata: { name: 'granting', annotations: KEEPING } });
    const keptTime = new KeptTime(world, wishes, KEEP);
    const context = { world, random, wishes, commands: commandsOf(world) };
    const owners = HOMES.map((home) => ownerOf(context, home));
    const [a, b] = owners;
    const { reinstall, isBusy } = reinstaller(context, keptTime);
    const goOn = () => {
      if (random.chance(0.7)) forgetThePast(world);
      owners
        .flatMap((owner) => [owner.claim, owner.removeClaim, owner.restore])
        .filter(() => random.chance(0.5))
        .forEach((act) => void world.scheduler.after(random.spread(1, KEEP), act));
    };
    const ledger = ledgerRewinder(world, { isUninstalling: isBusy, afterwards: goOn });
    const keepVolume = (owner) => () => owner.retain() && owner.removeBoth();
    /** The owner whose next volume sets off a backup. The time until it has a PV is too short to hit by chance. */
    let backingUpFor = null;
    world.driver.watchers.push(({ method }) => {
      if (method !== 'create' || !backingUpFor) return;
      world.scheduler.after(0, ledger.rewindToNow);
      world.scheduler.after(random.spread(5 * SECOND, 30 * SECOND), keepVolume(backingUpFor));
      backingUpFor = null;
    });
    /** The backup then has an entry for a volume that its user has since taken out of the cluster. */
    function keepAfterBackup(owner) {
      backingUpFor = owner;
      owner.claim();
    }

    return {
      story: [
        [0, a.claim],
        [0, b.claim],
        [4, keepVolume(b)],
        [5, a.removeClaim],
        [9, () => reinstall('keep', 5 * SECOND)],
        [25, a.claim],
        [30, a.removeClaim],
        [33, () => reinstall('purge', 5 * SECOND)],
        [45, b.claim],
      ],
      moves: [
        ...owners.flatMap((owner) => [
          ...[owner.claim, owner.claim, owner.removeClaim, owner.removeClaim, owner.removeBoth, keepVolume(owner)],
          ...[owner.retain, owner.stopRetaining, owner.applyBackup, () => keepAfterBackup(owner)],
        ]),
        ...[a.claim, a.removeClaim, a.restore, a.purge, a.keepForGood, a.putOffExpiry],
        () => user.remove(claims, 'b'),
        () => world.api.compact(),
        ...[ledger.rewindToNow, ledger.rewindToNow],
        ...['keep', 'purge'].map((trash) => () => reinstall(trash)),
      ],
      'restores-ledger': ledger.rewindToNow,
      seen: keptTime.seen,
      *unfinished() {
        if (isBusy()) yield 'Stowage is not installed again';
        if (ledger.isPending()) yield 'the ledger is yet to be restored';
        yield* unfinishedClaims(world);
      },
    };
  },
};

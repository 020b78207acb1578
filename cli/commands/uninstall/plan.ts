import { CONTROLLERS, WEBHOOKS } from '../../../functions/index.ts';
import { loadPvSaveCommands } from '../../../functions/pv-save/api.ts';
import {
  type Adoptable,
  adoptableDrivers,
  HOLDER_PREFIX,
  holderIdentity,
  isHeldBy,
  readLeases,
} from '../../../lib/adoption/election.ts';
import { Skipped } from '../../../lib/commands/skipped.ts';
import type { Finalizer, UninstallScope } from '../../../lib/commands/uninstall.ts';
import { hasFinalizer } from '../../../lib/kube/finalizers.ts';
import type { KubeObject } from '../../../lib/kube/objects.ts';
import { type Resource, resourcePath } from '../../../lib/kube/resources.ts';
import { describeKey, keyOf } from '../../../lib/runtime/request.ts';
import { configurationName } from '../../../lib/runtime/webhook.ts';
import { describeItem, readLedger, workOf } from '../../target/ledger.ts';
import type { Target } from '../../target/target.ts';
import { SIDECARS_WOULD_DELETE } from '../adoption/release.ts';
import { askAboutHeld, findHoldObjects, listHeld } from './holds.ts';

export interface Found {
  resource: Resource;
  object: KubeObject;
}

/** One finalizer on one object. */
export interface Removal extends Found {
  finalizer: Finalizer;
  /** Why it cannot be removed yet. */
  needed?: string;
}

export interface Plan {
  blockers: string[];
  webhooks: Found[];
  finalizers: Removal[];
  /** The drivers of which Stowage holds a Lease. */
  adopted: Adoptable[];
  /** The volumes that Stowage holds. */
  held: string[];
  /** The trash's namespace and its admission policy. */
  holdObjects: Found[];
}

export const nameOf = ({ resource, object }: Found): string => describeKey(keyOf(resource, object));

export interface PlanOptions {
  /** Kubernetes' controllers and the stock sidecars take over the finalizers. */
  handOver: boolean;
  /** Which ledger entries block the uninstall. If no function runs, one with only a lease or a backoff does not. */
  entries: 'all' | 'in-doubt' | 'none';
  /** `--trash` was given, so held volumes do not block the uninstall. */
  endsHolds?: boolean;
}

async function unsettledWork(target: Target, which: PlanOptions['entries']): Promise<string[]> {
  if (which === 'none') return [];
  const { entries, unreadable } = await readLedger(target);
  return [
    ...entries
      .map((entry) => workOf(entry))
      .filter(({ risk, passive }) => (which === 'all' && !passive) || risk)
      .map(({ object, detail }) => `${describeKey(object)}: ${detail}`),
    ...unreadable.map((item) => `${describeItem(item)}: It cannot be read, and may stand for a volume: ${item.reason}`),
  ];
}

/** Lists each kind once, and serves every later read of the plan from that list. */
export function uninstallScope({ kube, settings }: Target, handOver: boolean): UninstallScope {
  const lists = new Map<string, Promise<Map<string, KubeObject>>>();
  const byUid = <T extends KubeObject>(resource: Resource<T>): Promise<Map<string, T>> => {
    const path = resourcePath(resource);
    const list =
      lists.get(path) ?? kube.list(resource).then((all) => new Map(all.map((each) => [each.metadata.uid, each])));
    lists.set(path, list);
    return list as Promise<Map<string, T>>;
  };
  return {
    settings,
    handOver,
    findByUid: async (resource, uid) => (await byUid(resource)).get(uid),
    listAs: async (resource, { namespace }, project) =>
      [...(await byUid(resource)).values()]
        .filter(({ metadata }) => !namespace || metadata.namespace === namespace)
        .map(project)
        .filter((item) => item !== undefined),
  };
}

export async function removalsOf(finalizer: Finalizer, scope: UninstallScope): Promise<Removal[]> {
  const { resource } = finalizer;
  const isOurs = (object: KubeObject): boolean =>
    (finalizer.concernsAll || hasFinalizer(object, finalizer.name)) && (finalizer.isOurs?.(object, scope) ?? true);
  const ours = await scope.listAs(resource, {}, (object) => (isOurs(object) ? object : undefined));
  return Promise.all(
    ours.map(async (object) => ({ resource, object, finalizer, needed: await finalizer.stillNeeded(object, scope) })),
  );
}

async function adoptedDrivers(target: Target): Promise<Adoptable[]> {
  const held = adoptableDrivers(target.settings).map(async (driver) => {
    const leases = await readLeases(target.kube, driver);
    // The ledger is asked only if need be, since that of a stopped dev may be gone.
    if (!leases.some((lease) => lease?.spec?.holderIdentity?.startsWith(HOLDER_PREFIX))) return [];
    const holder = await holderIdentity(target);
    return leases.some((lease) => isHeldBy(lease, holder)) ? [driver] : [];
  });
  return (await Promise.all(held)).flat();
}

/** Works from live reads. Whatever cannot be read counts as a blocker, and the rest of the plan is still made. */
export async function planUninstall(target: Target, { handOver, entries, endsHolds }: PlanOptions): Promise<Plan> {
  const { kube } = target;
  const unread = new Skipped();
  const work = await unsettledWork(target, entries);
  const scope = uninstallScope(target, handOver);
  const finalizers: Removal[] = [];
  for (const finalizer of CONTROLLERS.flatMap((controller) => controller.finalizers)) {
    const what = `The finalizers of ${finalizer.resource.plural} cannot be read`;
    finalizers.push(...(await unread.or([], what, () => removalsOf(finalizer, scope))));
  }
  const webhooks = await Promise.all(
    WEBHOOKS.map(async (webhook) => {
      const { name, resource } = webhook;
      const object = await unread.or(undefined, `The ${name} webhook cannot be read`, () =>
        kube.get(resource, { name: configurationName(webhook) }),
      );
      return object ? [{ resource, object }] : [];
    }),
  );
  const adopted = await unread.or([], "The sidecars' Leases cannot be read", () => adoptedDrivers(target));
  const kept = await unread.or([], 'The PVs cannot be read', () =>
    Promise.all(adopted.map(async ({ name }) => (await loadPvSaveCommands()).keptVolumes(target, name))),
  );
  const held = await unread.or([], 'The held volumes cannot be read', () => listHeld(target));
  const holdObjects = await unread.or([], 'The guard cannot be read', () => findHoldObjects(kube));
  const blockers = [
    ...(held.length > 0 && !endsHolds ? [askAboutHeld(held)] : []),
    ...work,
    ...kept.flat().map((volume) => `${volume}. ${SIDECARS_WOULD_DELETE}`),
    ...finalizers.flatMap((removal) => (removal.needed ? [`${nameOf(removal)}: ${removal.needed}`] : [])),
    ...unread.notes,
  ];
  return { blockers, webhooks: webhooks.flat(), finalizers, adopted, held, holdObjects };
}

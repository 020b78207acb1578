import type { V1LeaseSpec } from '@kubernetes/client-node';
import * as z from 'zod';
import { MINUTE, SECOND } from '../clock.ts';
import type { DriverSettings } from '../config/driver.ts';
import type { ClusterSettings } from '../config/schema.ts';
import { digest } from '../digest.ts';
import type { Kube } from '../kube/client.ts';
import type { KubeObject, Wire } from '../kube/objects.ts';
import { resource } from '../kube/resources.ts';
import { checkFormat, ITEM_ABSENT, LEDGER_FORMAT } from '../ledger/table.ts';
import type { Cluster } from '../runtime/ports.ts';
import { tryParseJson } from '../validate.ts';
import { containerRunSchema } from './last-leader.ts';

/** The Kubernetes Lease through which a driver's csi-provisioners, or its csi-resizers, elect their leader. */
export interface SidecarLease extends KubeObject {
  spec?: Wire<V1LeaseSpec>;
}

export const sidecarLeases = resource<SidecarLease>('coordination.k8s.io/v1', 'Lease', 'leases', { namespaced: true });

/** The sidecars that a controller can replace, each with the prefix of its Lease's name and the calls that it makes. */
export const SIDECARS = [
  { program: 'csi-provisioner', prefix: '', calls: 'provision' },
  { program: 'csi-resizer', prefix: 'external-resizer-', calls: 'modify' },
] as const;

export type Sidecar = (typeof SIDECARS)[number];
export type SidecarName = Sidecar['program'];

/** What adoption reads of a controller's declaration. */
export interface Replacer {
  name: string;
  /** The sidecar whose work the controller does. The runtime renews that sidecar's Lease, and gates the calls by it. */
  replaces?: SidecarName;
}

export const sidecarReplacedBy = ({ replaces }: Replacer): Sidecar | undefined =>
  SIDECARS.find(({ program }) => program === replaces);

/** Returns `sidecars`, each with the name of the controller that replaces it. */
export const withControllers = (
  controllers: readonly Replacer[],
  sidecars: readonly Sidecar[] = SIDECARS,
): (Sidecar & { controller: string })[] =>
  sidecars.flatMap((sidecar) =>
    controllers
      .filter(({ replaces }) => replaces === sidecar.program)
      .map(({ name }) => ({ ...sidecar, controller: name })),
  );

/** A driver whose settings name its sidecars. */
export interface Adoptable {
  name: string;
  settings: DriverSettings;
  sidecars: NonNullable<DriverSettings['sidecars']>;
}

export function adoptableDrivers({ drivers }: ClusterSettings): Adoptable[] {
  return [...drivers].flatMap(([name, settings]) =>
    settings.sidecars ? [{ name, settings, sidecars: settings.sidecars }] : [],
  );
}

export const adoptableNamed = (settings: ClusterSettings, driver: string): Adoptable | undefined =>
  adoptableDrivers(settings).find(({ name }) => name === driver);

export const leaseName = ({ prefix }: Sidecar, driver: string): string =>
  prefix + driver.replace(/[^a-zA-Z0-9-]/g, '-');

interface LeaseKey {
  namespace?: string;
  name: string;
}

/** In the order of `SIDECARS`. */
export const leaseKeys = ({ name, sidecars: { namespace } }: Adoptable): LeaseKey[] =>
  SIDECARS.map((sidecar) => ({ namespace, name: leaseName(sidecar, name) }));

export const qualifiedLeaseName = ({ namespace, name }: LeaseKey): string => `${namespace}/${name}`;

/** The command that gives Leases back without Stowage's help: a sidecar creates a missing Lease again. */
export const deleteCommand = (keys: LeaseKey[]): string =>
  [...Map.groupBy(keys, ({ namespace }) => namespace)]
    .map(([namespace, own]) => `kubectl -n ${namespace} delete lease ${own.map(({ name }) => name).join(' ')}`)
    .join(' && ');

/** Returns the driver's Leases, in the order of `SIDECARS`. Concurrent callers share the reads. */
export function readLeases(kube: Kube, driver: Adoptable): Promise<(SidecarLease | undefined)[]> {
  return Promise.all(leaseKeys(driver).map((key) => kube.getShared(sidecarLeases, key)));
}

/** Stowage's annotation on a Lease. A sidecar that takes the Lease back leaves it there. */
export const ADOPTION = 'stowage.dev/adoption';
export const HOLDER_PREFIX = 'stowage.dev/';

const adoptionSchema = z.object({
  holder: z.string(),
  phase: z.enum(['adopting', 'serving', 'releasing', 'released']),
  /** While adopting: how long the last leader may go on working after it lost the Lease. */
  waitSeconds: z.number().optional(),
  /** While adopting: the end of that wait, by the clock of the first function that saw the annotation. */
  servesAt: z.number().optional(),
  /** While adopting: the containers that may be the last leader, if their pods could be read. */
  lastLeader: z.array(containerRunSchema).optional(),
  /**
   * On csi-provisioner's Lease: the driver had no csi-resizer Lease, so Stowage does not modify or expand its volumes.
   */
  provisionerOnly: z.boolean().optional(),
});

/** The value of the annotation `ADOPTION`: how far one deployment has come with one Lease. */
export type Adoption = z.infer<typeof adoptionSchema>;

/** Returns undefined unless `holder` wrote the Lease's annotation. */
export function adoptionOf(lease: SidecarLease | undefined, holder: string): Adoption | undefined {
  const adoption = tryParseJson(adoptionSchema, lease?.metadata.annotations?.[ADOPTION]);
  return adoption?.holder === holder ? adoption : undefined;
}

export const isHeldBy = (lease: SidecarLease | undefined, holder: string): boolean =>
  lease?.spec?.holderIdentity === holder;

/** Like `adoptionOf`, but only while `holder` has the Lease. */
export const heldAdoptionOf = (lease: SidecarLease | undefined, holder: string): Adoption | undefined =>
  isHeldBy(lease, holder) ? adoptionOf(lease, holder) : undefined;

/**
 * Whether only csi-provisioner's Lease counts. A csi-resizer that appears after such an adoption leads undisturbed.
 * If Stowage took both Leases, one that was deleted still counts, since its sidecar is about to create it again.
 */
export function isProvisionerOnly([provisioner, resizer]: (SidecarLease | undefined)[], holder: string): boolean {
  if (!provisioner || isHeldBy(resizer, holder)) return false;
  return adoptionOf(provisioner, holder)?.provisionerOnly ?? (!resizer && !isHeldBy(provisioner, holder));
}

export const sidecarsOf = (provisionerOnly = false): Sidecar[] => SIDECARS.slice(0, provisionerOnly ? 1 : undefined);

/**
 * When a Lease expires, by its renewer's clock. A standby counts from when it saw the renewal, so it takes over no
 * sooner.
 */
export const expiryOf = ({ spec }: SidecarLease): number =>
  (Date.parse(spec?.renewTime ?? '') || 0) + (spec?.leaseDurationSeconds ?? 0) * SECOND;

/** Whether a Lease expired so long ago that a running sidecar would have taken or renewed it. */
export const isUnattended = (lease: SidecarLease, now: number): boolean => expiryOf(lease) < now - MINUTE;

/**
 * Returns the other Stowage deployment that holds the Lease, if one does. Only a sidecar takes a Lease that has run
 * out.
 */
export function rivalOf(lease: SidecarLease | undefined, holder: string): string | undefined {
  const other = lease?.spec?.holderIdentity;
  return other?.startsWith(HOLDER_PREFIX) && other !== holder ? other : undefined;
}

/**
 * Returns this deployment's `holderIdentity` in a Lease. It is random, made on first use and kept in the ledger, so two
 * deployments differ even if all their settings agree.
 */
export async function holderIdentity({
  cluster,
  table,
  newId,
  memo,
}: Pick<Cluster, 'cluster' | 'table' | 'newId' | 'memo'>): Promise<string> {
  const known = memo.get<{ holder?: string }>(holderIdentity, () => ({}));
  const key = { pk: `${cluster}#cluster`, sk: 'holder' };
  while (!known.holder) {
    const item = await table.get(key);
    if (item) known.holder = String(checkFormat(item).holder);
    else
      await table.put(
        { ...key, v: LEDGER_FORMAT, holder: `${HOLDER_PREFIX}${cluster}-${digest(newId())}` },
        ITEM_ABSENT,
      );
  }
  return known.holder;
}

import { isDeepStrictEqual } from 'node:util';
import type { MergePatch } from '../../../lib/kube/client.ts';
import { KubeError } from '../../../lib/kube/errors.ts';
import type { Draft, KubeObject, Metadata } from '../../../lib/kube/objects.ts';
import { CLOSED_CLASS } from '../../pv-save/api.ts';
import { bodyOf, isMap, type Strings, type Wanted } from '../provider/desired.ts';
import { type StorageClient, storageClients } from '../resource.ts';

export type Owner = NonNullable<Metadata['ownerReferences']>[number];

/** Says which labels and annotations are the provider's, so that others' are left alone. */
const APPLIED = 'stowage.dev/applied';

interface Applied {
  client: string;
  /** Tells the client from an earlier one of its name. Older annotations have none. */
  clientUid?: string;
  /** Tells the object from a copy of it. */
  name: string;
  labels: string[];
  annotations: string[];
}

export function lastApplied({ metadata }: KubeObject): Applied | undefined {
  try {
    const applied = JSON.parse(metadata.annotations?.[APPLIED] ?? '');
    const intact = Array.isArray(applied.labels) && Array.isArray(applied.annotations);
    return intact && applied.name === metadata.name ? applied : undefined;
  } catch {
    return undefined;
  }
}

export const ownersOf = ({ metadata }: KubeObject): Owner[] => metadata.ownerReferences ?? [];

/**
 * The client, and for a Secret its namespace too. A foreground deletion has the garbage collector delete what a
 * terminating owner owns, in use or not, unless it has another owner.
 */
export function ownerReferences({ metadata: { name, uid } }: StorageClient, namespace?: KubeObject): Owner[] {
  const client = { apiVersion: storageClients.apiVersion, kind: storageClients.kind, name, uid, controller: true };
  if (!namespace) return [client];
  return [client, { apiVersion: 'v1', kind: 'Namespace', name: namespace.metadata.name, uid: namespace.metadata.uid }];
}

export function owns({ metadata: client }: StorageClient, object: KubeObject): boolean {
  const owners = ownersOf(object);
  if (owners.some(({ uid, controller }) => controller && uid !== client.uid)) return false;
  if (owners.some(({ uid }) => uid === client.uid)) return true;
  // A Secret from which the garbage collector has taken the client's reference.
  const anchored = owners.length > 0 && owners.every(({ kind }) => kind === 'Namespace');
  const applied = lastApplied(object);
  return anchored && applied?.client === client.name && (applied.clientUid ?? client.uid) === client.uid;
}

const namesPredecessor = ({ metadata }: StorageClient, owner: Owner): boolean =>
  owner.apiVersion === storageClients.apiVersion &&
  owner.kind === storageClients.kind &&
  owner.name === metadata.name &&
  owner.uid !== metadata.uid;

/**
 * Whether an earlier client of this name applied the object, as when both are restored from a backup, with or without
 * their owner references. Such an object is taken over if the provider sends it, and is otherwise left alone.
 */
export function inherits(client: StorageClient, object: KubeObject): boolean {
  const applied = lastApplied(object);
  const owners = ownersOf(object);
  if (applied?.client !== client.metadata.name) return false;
  if (owners.some((owner) => owner.controller && !namesPredecessor(client, owner))) return false;
  const appliedByAnother = applied.clientUid !== undefined && applied.clientUid !== client.metadata.uid;
  return appliedByAnother || owners.some((owner) => namesPredecessor(client, owner));
}

export function describeOwner(object: KubeObject): string {
  const owner = ownersOf(object).find(({ controller }) => controller) ?? ownersOf(object)[0];
  return owner ? `it belongs to ${owner.kind} ${owner.name}` : 'it already exists, and someone else made it';
}

const without = (map: Strings | undefined, keys: string[] = []): Strings =>
  Object.fromEntries(Object.entries(map ?? {}).filter(([key]) => !keys.includes(key)));

export function withOwners(existing: Owner[], owners: Owner[]): Owner[] {
  const missing = owners.filter(({ uid }) => !existing.some((owner) => owner.uid === uid));
  return missing.length > 0
    ? [...owners, ...existing.filter(({ uid }) => !owners.some((o) => o.uid === uid))]
    : existing;
}

/** The object as it should be. Others' labels, annotations and owners carry over from `existing`. */
export function draftOf(
  wanted: Wanted,
  client: StorageClient,
  owners: Owner[],
  existing?: KubeObject,
): Draft<KubeObject> {
  const { ref, labels, annotations, body } = wanted;
  const before = existing && lastApplied(existing);
  // A class that was closed for an earlier client's deletion is open for this one.
  const outdated = existing && inherits(client, existing) ? [CLOSED_CLASS] : [];
  const otherOwners = (existing ? ownersOf(existing) : []).filter((owner) => !namesPredecessor(client, owner));
  const applied: Applied = {
    client: client.metadata.name,
    clientUid: client.metadata.uid,
    name: ref.name,
    labels: Object.keys(labels).sort(),
    annotations: Object.keys(annotations).sort(),
  };
  const metadata = {
    name: ref.name,
    namespace: ref.namespace,
    labels: { ...without(existing?.metadata.labels, before?.labels), ...labels },
    annotations: {
      ...without(existing?.metadata.annotations, [...(before?.annotations ?? []), ...outdated]),
      ...annotations,
      [APPLIED]: JSON.stringify(applied),
    },
    ownerReferences: withOwners(otherOwners, owners),
  };
  return { ...body, metadata };
}

/** The JSON merge patch that turns `from` into `to`. It is empty when they are the same. */
export function difference(from: object, to: object): Record<string, unknown> {
  const old = new Map(Object.entries(from));
  const changes = Object.entries(to).flatMap(([key, value]): [string, unknown][] => {
    const before = old.get(key);
    if (value === undefined || isDeepStrictEqual(before, value)) return [];
    return [[key, isMap(before) && isMap(value) ? difference(before, value) : value]];
  });
  const kept = new Map(Object.entries(to));
  const removals = [...old.keys()].filter((key) => kept.get(key) === undefined).map((key) => [key, null]);
  return Object.fromEntries([...removals, ...changes]);
}

/** Undefined if `existing` is already as `draft` says. */
export function patchFor(existing: KubeObject, draft: Draft<KubeObject>): MergePatch | undefined {
  const comparable = (object: Draft<KubeObject>): object => {
    const { labels = {}, annotations = {}, ownerReferences } = object.metadata;
    return { ...bodyOf(object), metadata: { labels, annotations, ownerReferences } };
  };
  const patch = difference(comparable(existing), comparable(draft));
  return Object.keys(patch).length > 0 ? patch : undefined;
}

/** The API server words this in two ways. An admission policy's refusal names no field. */
export function isImmutableChange(error: unknown): boolean {
  if (!(error instanceof KubeError) || error.code !== 422) return false;
  return (error.status.details?.causes ?? []).some(
    ({ field, message = '' }) =>
      field && !field.startsWith('metadata') && /immutable|updates to .* forbidden/i.test(message),
  );
}

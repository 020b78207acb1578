import { isDeepStrictEqual } from 'node:util';
import type { MergePatch } from '../../../lib/kube/client.ts';
import { KubeError } from '../../../lib/kube/errors.ts';
import type { Draft, KubeObject, Metadata } from '../../../lib/kube/objects.ts';
import { CLOSED_CLASS } from '../../pv-save/api.ts';
import { bodyOf, type DesiredObject, isMap, type Strings } from '../provider/desired.ts';
import { type StorageClient, storageClients } from '../resource.ts';

export type Owner = NonNullable<Metadata['ownerReferences']>[number];

/** Records which labels and annotations came from the provider, so that the others are left alone. */
const APPLIED = 'stowage.dev/applied';

interface Applied {
  client: string;
  /** Distinguishes the client from an earlier one of the same name. Older annotations have none. */
  clientUid?: string;
  /** The object's own name, so that a user's copy of it under another name is not taken for the provider's. */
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
 * The client, and for a Secret also its namespace. When the client is deleted in the foreground, the garbage collector
 * deletes at once whatever has no other owner, even a Secret that volumes still use.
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
  // In a foreground deletion the garbage collector removes the client's reference from a Secret. It is still ours.
  const onlyNamespaceOwns = owners.length > 0 && owners.every(({ kind }) => kind === 'Namespace');
  const applied = lastApplied(object);
  return onlyNamespaceOwns && applied?.client === client.name && (applied.clientUid ?? client.uid) === client.uid;
}

const isEarlierClient = ({ metadata }: StorageClient, owner: Owner): boolean =>
  owner.apiVersion === storageClients.apiVersion &&
  owner.kind === storageClients.kind &&
  owner.name === metadata.name &&
  owner.uid !== metadata.uid;

/**
 * Whether an earlier client of this name applied the object, as when both are restored from a backup, with or without
 * their owner references. Such an object is taken over if the provider sends it, and is otherwise left alone.
 */
export function isFromEarlierClient(client: StorageClient, object: KubeObject): boolean {
  const applied = lastApplied(object);
  const owners = ownersOf(object);
  if (applied?.client !== client.metadata.name) return false;
  if (owners.some((owner) => owner.controller && !isEarlierClient(client, owner))) return false;
  const appliedByAnother = applied.clientUid !== undefined && applied.clientUid !== client.metadata.uid;
  return appliedByAnother || owners.some((owner) => isEarlierClient(client, owner));
}

export function describeOwner(object: KubeObject): string {
  const owner = ownersOf(object).find(({ controller }) => controller) ?? ownersOf(object)[0];
  return owner ? `it belongs to ${owner.kind} ${owner.name}` : 'it already exists, and someone else made it';
}

const without = (map: Strings | undefined, keys: string[] = []): Strings =>
  Object.fromEntries(Object.entries(map ?? {}).filter(([key]) => !keys.includes(key)));

export function withOwners(existing: Owner[], owners: Owner[]): Owner[] {
  const isIn = (list: Owner[], { uid }: Owner): boolean => list.some((owner) => owner.uid === uid);
  if (owners.every((owner) => isIn(existing, owner))) return existing;
  return [...owners, ...existing.filter((owner) => !isIn(owners, owner))];
}

/** The object as it should be. Others' labels, annotations and owners carry over from `existing`. */
export function draftOf(
  wanted: DesiredObject,
  client: StorageClient,
  owners: Owner[],
  existing?: KubeObject,
): Draft<KubeObject> {
  const { ref, labels, annotations, body } = wanted;
  const before = existing && lastApplied(existing);
  // A class that was closed for an earlier client's deletion is open for this one.
  const outdated = existing && isFromEarlierClient(client, existing) ? [CLOSED_CLASS] : [];
  const otherOwners = (existing ? ownersOf(existing) : []).filter((owner) => !isEarlierClient(client, owner));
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
export function mergePatchBetween(from: object, to: object): Record<string, unknown> {
  const old = new Map(Object.entries(from));
  const changes = Object.entries(to).flatMap(([key, value]): [string, unknown][] => {
    const before = old.get(key);
    if (value === undefined || isDeepStrictEqual(before, value)) return [];
    return [[key, isMap(before) && isMap(value) ? mergePatchBetween(before, value) : value]];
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
  const patch = mergePatchBetween(comparable(existing), comparable(draft));
  return Object.keys(patch).length > 0 ? patch : undefined;
}

/**
 * Whether the API server refused to change an immutable field. It words that in two ways. An admission policy's
 * refusal, also a 422, names no field.
 */
export function isImmutableChange(error: unknown): boolean {
  if (!(error instanceof KubeError) || error.code !== 422) return false;
  return (error.status.details?.causes ?? []).some(
    ({ field, message = '' }) =>
      field && !field.startsWith('metadata') && /immutable|updates to .* forbidden/i.test(message),
  );
}

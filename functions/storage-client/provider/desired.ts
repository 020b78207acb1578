import * as z from 'zod';
import { CREATE_OR_UPDATE, type SentObject } from '../../../lib/backends/provider/provider.ts';
import { describeKey } from '../../../lib/runtime/request.ts';
import { isClass, type Kind } from '../objects/kinds.ts';
import { type Cause, ConditionError, type ObjectRef, type ObjectStatus } from '../resource.ts';

export type Strings = Record<string, string>;

/** One of the provider's objects, as it should stand in the cluster. */
export interface DesiredObject {
  ref: ObjectRef;
  labels: Strings;
  annotations: Strings;
  body: Record<string, unknown>;
}

export interface DesiredState {
  /** Secrets come first, so that no class appears before them. */
  wanted: DesiredObject[];
  skipped: ObjectStatus[];
  /** The keys of all that the provider named, whether or not it can be applied. */
  named: Set<string>;
  /** Some object could not be parsed. It might be any of the client's, so nothing may be pruned. */
  malformed: boolean;
}

const MAX_OBJECTS = 500;
/** Kubernetes fills the first with a service account's token, and accepts the second as a login. */
const CREDENTIAL_TYPES: unknown[] = ['kubernetes.io/service-account-token', 'bootstrap.kubernetes.io/token'];
/** Stowage's own annotations, and kubectl's copy of the object, which would put a Secret's values in its metadata. */
const RESERVED_ANNOTATION = /^(stowage\.dev\/(applied|closed)|kubectl\.kubernetes\.io\/last-applied-configuration)$/;
const SECRET_PARAMETER = /^(csi\.storage\.k8s\.io\/(?:.+-)?secret-name|csi\w+SecretName)(?:space)?$/;

export const isMap = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

// Not z.record, which drops the key `__proto__`.
const strings = z
  .custom<Strings>((value) => isMap(value) && Object.values(value).every((item) => typeof item === 'string'))
  .nullish();

const manifest = z.looseObject({
  apiVersion: z.string().max(320),
  kind: z.string().min(1).max(63),
  metadata: z.object({ name: z.string().min(1).max(253), labels: strings, annotations: strings }),
});
const secretFields = z.object({ data: strings, stringData: strings });

type Manifest = z.output<typeof manifest>;

/** Returns the manifest, or what is wrong with it. The parsers' own messages are left out: they quote their input. */
function decode(bytes: Uint8Array): Manifest | string {
  let json: unknown;
  try {
    json = JSON.parse(new TextDecoder().decode(bytes));
  } catch {
    return 'is malformed JSON';
  }
  const { data, error } = manifest.safeParse(json);
  const issue = (data?.kind === 'Secret' ? secretFields.safeParse(json).error : error)?.issues[0];
  return data && !issue ? data : `is malformed: its JSON has no valid ${issue?.path.join('.') || 'object'}`;
}

/** Points every Secret that a class names at the client's namespace, whatever namespace the provider gave. */
function withSecretNamespaces(parameters: Record<string, unknown>, namespace: string): Record<string, unknown> {
  const names = Object.keys(parameters).flatMap((key) => SECRET_PARAMETER.exec(key)?.[1] ?? []);
  return { ...parameters, ...Object.fromEntries(names.map((name) => [`${name}space`, namespace])) };
}

/** The namespaces in which a class names Secrets, except templates such as `${pvc.namespace}`. */
export function secretNamespacesOf(object: object): string[] {
  return Object.entries((object as { parameters?: Strings }).parameters ?? {})
    .filter(([key, value]) => SECRET_PARAMETER.test(key) && key.endsWith('space') && /^[-a-z0-9]+$/.test(value))
    .map(([, namespace]) => namespace);
}

const isEmpty = (value: unknown): boolean =>
  value === null || value === undefined || (typeof value === 'object' && Object.keys(value).length === 0);

/** The fields beside `apiVersion`, `kind`, `metadata` and `status`, except empty ones, which are not stored. */
export function bodyOf(object: object): Record<string, unknown> {
  const { apiVersion: _a, kind: _k, metadata: _m, status: _s, ...body } = object as Record<string, unknown>;
  return Object.fromEntries(Object.entries(body).filter(([, value]) => !isEmpty(value)));
}

function desiredBody(sent: Manifest, { kind, defaults }: Kind, namespace: string): Record<string, unknown> {
  const body = { ...defaults, ...bodyOf(sent) };
  if (isClass(kind) && isMap(body.parameters)) body.parameters = withSecretNamespaces(body.parameters, namespace);
  if (kind !== 'Secret') return body;
  const { stringData = {}, data, ...rest } = body as { stringData?: Strings; data?: Strings };
  const encoded = Object.entries(stringData).map(([key, text]) => [key, Buffer.from(text).toString('base64')]);
  return bodyOf({ ...rest, data: { ...data, ...Object.fromEntries(encoded) } });
}

function whySkipped(sent: Manifest, op: number, repeated: boolean): Cause | undefined {
  if (op > CREATE_OR_UPDATE) return { reason: 'UnsupportedOperation', message: 'only whole objects are applied' };
  if (repeated) return { reason: 'Duplicate', message: 'the provider sent it twice, and the first one counts' };
  if (sent.kind !== 'Secret' || !CREDENTIAL_TYPES.includes(sent.type)) return undefined;
  return { reason: 'TypeNotAllowed', message: `a Secret of type ${sent.type} would give access to the cluster` };
}

function desiredObjectOf(sent: Manifest, ref: ObjectRef, kind: Kind, namespace: string): DesiredObject {
  const annotations = Object.entries(sent.metadata.annotations ?? {}).filter(([key]) => !RESERVED_ANNOTATION.test(key));
  const body = desiredBody(sent, kind, namespace);
  return { ref, labels: sent.metadata.labels ?? {}, annotations: Object.fromEntries(annotations), body };
}

/** Sorts the provider's answer into what may be applied and what may not. */
export function readDesired(objects: SentObject[], kinds: Kind[], namespace: string): DesiredState {
  if (objects.length > MAX_OBJECTS) {
    const message = `the provider sent ${objects.length} objects, and the limit is ${MAX_OBJECTS}`;
    throw new ConditionError('TooManyObjects', message);
  }
  const wanted = new Map<string, DesiredObject>();
  const skipped: ObjectStatus[] = [];
  const named = new Set<string>();
  for (const [index, { bytes, op }] of objects.entries()) {
    const sent = decode(bytes);
    if (typeof sent === 'string') {
      skipped.push({ kind: 'Unknown', name: `object ${index + 1}`, reason: 'Malformed', message: `it ${sent}` });
      continue;
    }
    const kind = kinds.find((allowed) => allowed.kind === sent.kind);
    const ref = { kind: sent.kind, ...(kind?.namespaced && { namespace }), name: sent.metadata.name };
    named.add(describeKey(ref));
    if (!kind?.apiVersions.includes(sent.apiVersion)) {
      const message = `${sent.kind} (${sent.apiVersion}) is not on the allow-list`;
      skipped.push({ ...ref, reason: 'KindNotAllowed', message });
      continue;
    }
    const cause = whySkipped(sent, op, wanted.has(describeKey(ref)));
    if (cause) skipped.push({ ...ref, ...cause });
    else wanted.set(describeKey(ref), desiredObjectOf(sent, ref, kind, namespace));
  }
  const rank = ({ ref }: DesiredObject): string => `${ref.kind === 'Secret' ? 0 : 1}${describeKey(ref)}`;
  return {
    wanted: [...wanted.values()].sort((a, b) => (rank(a) < rank(b) ? -1 : 1)),
    skipped,
    named,
    malformed: skipped.some(({ reason }) => reason === 'Malformed'),
  };
}

/** A Secret's values, both in base64 and decoded, since an error may quote either. */
export function secretValues(secret: object): string[] {
  const values = Object.values((secret as { data?: Strings }).data ?? {});
  return values.flatMap((encoded) => [encoded, Buffer.from(encoded, 'base64').toString()]);
}

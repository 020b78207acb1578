import { DAY, MINUTE, SECOND } from '../../../lib/clock.ts';
import type { KubeObject } from '../../../lib/kube/objects.ts';
import { KEEP_DELETED } from '../names.ts';

export const BAD_VALUE = 'InvalidKeepDeleted';
export const EXPECTED = 'a duration such as 60s, 168h or 7d, of at most 3650d';

const UNITS: Record<string, number> = { d: DAY, h: 60 * MINUTE, m: MINUTE, s: SECOND };
const LONGEST = 3650 * DAY;
/** What a bad value counts as: time enough for someone to see the Event. */
export const FALLBACK_KEEP_TIME = 30 * DAY;

/** All that has a say in a claim's keep time. The first three are the annotation's value on each object. */
export interface KeepInputs {
  namespace?: string;
  storageClass?: string;
  claim?: string;
  /** The time that its volume has been covered for until now. */
  coveredMs?: number;
  /** The most that a claim gets by its own annotation alone. */
  claimLimit: number;
  ephemeral?: boolean;
}

export interface KeepTime {
  /** Zero: the claim does not go to the trash. */
  ms: number;
  problems: string[];
}

export const keepAnnotationOf = (object: KubeObject | undefined): string | undefined =>
  object?.metadata.annotations?.[KEEP_DELETED];

/** Kubernetes makes such a claim from a pod's template, and names it after the pod. */
export const isEphemeral = ({ metadata }: KubeObject): boolean =>
  (metadata.ownerReferences ?? []).some(
    ({ kind, name, controller }) => controller && kind === 'Pod' && metadata.name.startsWith(`${name}-`),
  );

/** Undefined for a bad value. */
export function parseKeepTime(text: string): number | undefined {
  if (!/^(0|(\d{1,9}[smhd]){1,4})$/.test(text)) return undefined;
  const ms = text
    .matchAll(/(\d+)([smhd])/g)
    .reduce((sum, [, amount, unit = '']) => sum + Number(amount) * (UNITS[unit] ?? 0), 0);
  return ms <= LONGEST ? ms : undefined;
}

/** Spells a time exactly, in the largest unit that allows it. */
export function keepTimeText(ms: number): string {
  const [unit, size] = Object.entries(UNITS).find(([, length]) => ms % length === 0) ?? ['s', SECOND];
  return ms === 0 ? '0' : `${Math.ceil(ms / size)}${unit}`;
}

export const describeBadValue = (owner: string, text: string): string =>
  `${KEEP_DELETED}: ${JSON.stringify(text.slice(0, 64))} on ${owner} is not ${EXPECTED}`;

/** The Namespace's time wins over the class's. A bad value never shortens anything. */
function grantedTime({ namespace, storageClass }: KeepInputs): KeepTime | undefined {
  const text = namespace ?? storageClass;
  if (text === undefined) return undefined;
  const granted = parseKeepTime(text);
  if (granted !== undefined) return { ms: granted, problems: [] };
  const ms = Math.max(FALLBACK_KEEP_TIME, parseKeepTime(storageClass ?? '') ?? 0);
  const owner = namespace === undefined ? 'its StorageClass' : 'its Namespace';
  return { ms, problems: [`${describeBadValue(owner, text)}. It counts as ${keepTimeText(ms)}`] };
}

/** Where neither the namespace nor the class has a say, a volume stays covered as it was until the claim says otherwise. */
function ownTime({ claim, coveredMs = 0, claimLimit }: KeepInputs): KeepTime {
  if (claim === undefined) return { ms: coveredMs, problems: [] };
  const most = Math.max(claimLimit, coveredMs);
  const own = parseKeepTime(claim);
  if (own !== undefined && own <= most) return { ms: own, problems: [] };
  const problem =
    own === undefined
      ? describeBadValue('the claim', claim)
      : `${KEEP_DELETED}: ${claim} on the claim is above the setting trash.claimLimit`;
  return { ms: most, problems: [`${problem}. It counts as ${keepTimeText(most)}`] };
}

/** A claim can only shorten a time that its namespace or its class gives. */
export function keepTimeOf(inputs: KeepInputs): KeepTime {
  const { claim, ephemeral } = inputs;
  if (ephemeral && claim === undefined) return { ms: 0, problems: [] };
  const granted = grantedTime(inputs);
  if (!granted) return ownTime(inputs);
  const own = claim === undefined ? granted.ms : parseKeepTime(claim);
  if (own !== undefined) return { ...granted, ms: Math.min(granted.ms, own) };
  return {
    ...granted,
    problems: [...granted.problems, `${describeBadValue('the claim', claim ?? '')}. It is ignored`],
  };
}

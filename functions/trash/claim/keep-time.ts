import { DAY, SECOND } from '../../../lib/clock.ts';
import { toMilliseconds, UNITS } from '../../../lib/config/duration.ts';
import type { KubeObject } from '../../../lib/kube/objects.ts';
import { KEEP_DELETED } from '../names.ts';

export const INVALID_KEEP_DELETED = 'InvalidKeepDeleted';
export const KEEP_TIME_FORMAT = 'a duration such as 60s, 168h or 7d, of at most 3650d';

const MAX_KEEP_TIME = 3650 * DAY;
/** Used in place of a value that cannot be parsed. It is long enough for someone to notice the Event. */
export const FALLBACK_KEEP_TIME = 30 * DAY;

/** What decides a claim's keep time. The first three fields are the values of `KEEP_DELETED` on those objects. */
interface KeepInputs {
  namespace?: string;
  storageClass?: string;
  claim?: string;
  /** The keep time that is in effect for the claim so far. */
  coveredMs?: number;
  /** The longest time that a claim's own annotation can give. */
  claimLimit: number;
  ephemeral?: boolean;
}

interface KeepTime {
  /** Zero if the volume does not go to the trash. */
  ms: number;
  problems: string[];
}

export const keepAnnotationOf = (object: KubeObject | undefined): string | undefined =>
  object?.metadata.annotations?.[KEEP_DELETED];

/** Whether the claim is that of a generic ephemeral volume: a pod controls it, and it is named after that pod. */
export const isEphemeral = ({ metadata }: KubeObject): boolean =>
  (metadata.ownerReferences ?? []).some(
    ({ kind, name, controller }) => controller && kind === 'Pod' && metadata.name.startsWith(`${name}-`),
  );

/** Returns milliseconds, or undefined for an invalid value. */
export function parseKeepTime(text: string): number | undefined {
  if (!/^(0|(\d{1,9}[smhd]){1,4})$/.test(text)) return undefined;
  const ms = toMilliseconds(text);
  return ms <= MAX_KEEP_TIME ? ms : undefined;
}

/** Formats a keep time in the largest unit that divides it. */
export function keepTimeText(ms: number): string {
  const [unit, size] = Object.entries(UNITS).find(([, length]) => ms % length === 0) ?? ['s', SECOND];
  return ms === 0 ? '0' : `${Math.ceil(ms / size)}${unit}`;
}

export const describeBadValue = (owner: string, text: string): string =>
  `${KEEP_DELETED}: ${JSON.stringify(text.slice(0, 64))} on ${owner} is not ${KEEP_TIME_FORMAT}`;

/** The Namespace's time wins over the StorageClass's. An invalid value never shortens the time. */
function inheritedTime({ namespace, storageClass }: KeepInputs): KeepTime | undefined {
  const text = namespace ?? storageClass;
  if (text === undefined) return undefined;
  const inherited = parseKeepTime(text);
  if (inherited !== undefined) return { ms: inherited, problems: [] };
  const ms = Math.max(FALLBACK_KEEP_TIME, parseKeepTime(storageClass ?? '') ?? 0);
  const owner = namespace === undefined ? 'its StorageClass' : 'its Namespace';
  return { ms, problems: [`${describeBadValue(owner, text)}. It counts as ${keepTimeText(ms)}`] };
}

/** For a claim that inherits no time. Without an annotation of its own, it keeps the time that it has. */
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

/** A claim's annotation can only shorten a time that it inherits from its Namespace or StorageClass. */
export function keepTimeOf(inputs: KeepInputs): KeepTime {
  const { claim, ephemeral } = inputs;
  if (ephemeral && claim === undefined) return { ms: 0, problems: [] };
  const inherited = inheritedTime(inputs);
  if (!inherited) return ownTime(inputs);
  const own = claim === undefined ? inherited.ms : parseKeepTime(claim);
  if (own !== undefined) return { ...inherited, ms: Math.min(inherited.ms, own) };
  const ignored = `${describeBadValue('the claim', claim ?? '')}. It is ignored`;
  return { ...inherited, problems: [...inherited.problems, ignored] };
}

export const keepTimeOfClaim = (claim: KubeObject, inputs: KeepInputs): KeepTime =>
  keepTimeOf({ ...inputs, claim: keepAnnotationOf(claim), ephemeral: isEphemeral(claim) });

/** A claim's keep time, with the fields of its namespace that a hold records. */
export interface ResolvedKeepTime extends KeepTime {
  namespaceUid?: string;
  namespaceLabels?: Record<string, string>;
}

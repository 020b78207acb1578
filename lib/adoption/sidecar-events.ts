import { MINUTE } from '../clock.ts';
import type { KubeEvent } from '../kube/objects.ts';
import { EVENT_SOURCE } from '../kube/recorder.ts';

/**
 * A csi-provisioner that is still at work on a claim records an Event within this time. It retries at least every five
 * minutes, and its client's rate limit may drop every other Event.
 */
export const SIDECAR_SILENCE = 11 * MINUTE;

const [BEGUN, FAILED, SAVED] = ['Provisioning', 'ProvisioningFailed', 'ProvisioningSucceeded'];
/** After any other code, csi-provisioner takes it that no volume was made. */
const FINAL_ERROR = /rpc error: code = (?!Canceled|DeadlineExceeded|Unavailable|Aborted)/;

/**
 * What a claim's Events tell of a csi-provisioner's work on it. They outlive the claim by an hour, but not its
 * namespace.
 */
export type SidecarWork =
  | 'saved'
  /** The driver refused every call for good. */
  | 'refused'
  /** A call may have made a volume, and the sidecar is still at it. */
  | 'under-way'
  /** The same, but the sidecar has gone silent. */
  | 'dropped'
  /** Others' Events are there, and none of a sidecar's. */
  | 'not-begun'
  | 'unknown';

export const isSidecarEvent = ({ reason = '', source }: KubeEvent): boolean =>
  [BEGUN, FAILED, SAVED].includes(reason) && source?.component !== EVENT_SOURCE;

export const lastSeen = ({ lastTimestamp, metadata }: KubeEvent): number =>
  Date.parse(lastTimestamp ?? metadata.creationTimestamp ?? '') || 0;

/** `events` are all those of one claim. */
export function sidecarWorkOf(events: readonly KubeEvent[], now: number): SidecarWork {
  const theirs = events.filter(isSidecarEvent);
  if (theirs.length === 0) return events.length > 0 ? 'not-begun' : 'unknown';
  if (theirs.some(({ reason }) => reason === SAVED)) return 'saved';
  const failures = theirs.filter(({ reason }) => reason === FAILED);
  const latest = Math.max(...theirs.map(lastSeen));
  const answered = failures.some((event) => lastSeen(event) === latest);
  if (answered && failures.every(({ message = '' }) => FINAL_ERROR.test(message))) return 'refused';
  return now - latest < SIDECAR_SILENCE ? 'under-way' : 'dropped';
}

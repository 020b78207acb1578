import type { Call, Capabilities, Code, VolumeBackend } from '../../backends/backend.ts';
import { BackendError } from '../../backends/backend.ts';
import type { Clock } from '../../clock.ts';
import { MIN_PROBE_TIMEOUT } from '../../config/driver.ts';
import { LeaseLostError } from '../lease.ts';
import type { Breaker } from './breaker.ts';

const NO_ANSWER: Code[] = ['DeadlineExceeded', 'Unavailable', 'Canceled'];

/** The breaker held an attempt back before any call. */
export class BreakerOpenError extends Error {
  override name = 'BreakerOpenError';
}

export interface Caller {
  clock: Clock;
  /** The UID of the object that the attempt is about. */
  uid: string;
  lane: string;
  /** No call about a volume lasts beyond this, however long its worker has stalled. */
  callsUntil(): Promise<number>;
}

/**
 * Returns `backend` behind its circuit breaker, for one attempt. Only `capabilities` is ever held back: every call
 * follows it, and its failure leaves nothing in doubt. A failure that comes promptly keeps no invocation waiting, so it
 * counts as an answer.
 */
export function guarded(
  backend: VolumeBackend,
  breaker: Breaker,
  { clock, uid, lane, callsUntil }: Caller,
): VolumeBackend {
  /** Reports a call that used up half of its time or more, and got no answer. */
  const timed = async <T>(deadline: number, call: () => Promise<T>, onAnswer: () => unknown): Promise<T> => {
    const halfTime = (clock.now() + deadline) / 2;
    const result = await call().catch(async (error: unknown) => {
      const timedOut = error instanceof BackendError && NO_ANSWER.includes(error.code) && clock.now() >= halfTime;
      await (timedOut ? breaker.timedOut(uid, error.message) : onAnswer());
      throw error;
    });
    await onAnswer();
    return result;
  };
  const volumeCall = async <T, C extends Call>(call: C, send: (call: C) => Promise<T>): Promise<T> => {
    const deadline = Math.min(call.deadline, await callsUntil());
    if (deadline <= clock.now()) throw new LeaseLostError();
    return timed(
      deadline,
      () => send({ ...call, deadline }),
      () => breaker.answered(),
    );
  };

  const askCapabilities = async (callDeadline: number): Promise<Capabilities> => {
    const held = await breaker.admit(lane, callDeadline);
    if (held) throw new BreakerOpenError(held);
    const deadline = Math.max(callDeadline, clock.now() + MIN_PROBE_TIMEOUT);
    // A backend remembers its capabilities, so they do not show that the driver answers.
    return timed(
      deadline,
      () => backend.capabilities(deadline),
      () => {},
    );
  };
  let capabilities: Promise<Capabilities> | undefined;
  const isMissing = backend.isMissing?.bind(backend);
  const both = backend.modifyAndExpand?.bind(backend);

  return {
    capabilities(deadline) {
      capabilities ??= askCapabilities(deadline);
      return capabilities;
    },
    probe: (calls, deadline) => backend.probe(calls, deadline),
    create: (request, call) => volumeCall(call, (limited) => backend.create(request, limited)),
    delete: (handle, call) => volumeCall(call, (limited) => backend.delete(handle, limited)),
    isMissing: isMissing && ((handle, call) => volumeCall(call, (limited) => isMissing(handle, limited))),
    modify: (handle, parameters, call) => volumeCall(call, (limited) => backend.modify(handle, parameters, limited)),
    expand: (handle, bytes, capability, call) =>
      volumeCall(call, (limited) => backend.expand(handle, bytes, capability, limited)),
    expandsOnNode: backend.expandsOnNode?.bind(backend),
    modifyAndExpand:
      both &&
      ((handle, parameters, bytes, capability, call) =>
        volumeCall(call, (limited) => both(handle, parameters, bytes, capability, limited))),
  };
}

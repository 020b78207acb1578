import type { Call, Capabilities, Code, CreateRequest, VolumeBackend } from '../../backends/backend.ts';
import { BackendError, isDeferred } from '../../backends/backend.ts';
import type { Clock } from '../../clock.ts';
import { MIN_PROBE_TIMEOUT } from '../../config/driver.ts';
import { digest } from '../../digest.ts';
import { LeaseLostError } from '../lease.ts';
import type { Breaker } from './breaker.ts';

const NO_ANSWER: Code[] = ['DeadlineExceeded', 'Unavailable', 'Canceled'];

type OnAnswer = (error?: BackendError) => unknown;

/** The breaker is open, and no call was made. */
class BreakerOpenError extends Error {
  override name = 'BreakerOpenError';
}

export interface Caller {
  clock: Clock;
  /** The object that the attempt is about. */
  namespace: string;
  name: string;
  uid: string;
  lane: string;
  /** The latest deadline that leadership allows for a call about a volume. */
  callsUntil(): Promise<number>;
}

/**
 * Returns `backend` behind its circuit breaker, for one attempt. An open breaker refuses only `capabilities`: it
 * precedes every other call, and its failure cannot have changed a volume. A quick failure ties up no worker, so it
 * counts as an answer. A call that the backend deferred is not counted.
 */
export function withBreaker(
  backend: VolumeBackend,
  breaker: Breaker,
  { clock, namespace, name, uid, lane, callsUntil }: Caller,
): VolumeBackend {
  /** Counts a timeout if one of the call's requests went unanswered for half of the call's time or more. */
  const timed = async <T>(deadline: number, call: () => Promise<T>, onAnswer?: OnAnswer): Promise<T> => {
    const began = clock.now();
    const result = await call().catch(async (error: unknown) => {
      if (!(error instanceof BackendError) || isDeferred(error)) throw error;
      const silentFor = error.silentFor ?? (NO_ANSWER.includes(error.code) ? clock.now() - began : 0);
      await (silentFor >= (deadline - began) / 2 ? breaker.timedOut(uid, error.message) : onAnswer?.(error));
      throw error;
    });
    await onAnswer?.();
    return result;
  };
  /** A denied clone or restore is not counted: the tenant chose its source, which may rightly be unreadable. */
  const afterCreate = async (request: CreateRequest, error?: BackendError): Promise<void> => {
    await breaker.answered({ created: !error });
    if (!error?.denial || request.source) return;
    await breaker.denied(digest([lane, request.mutableParameters]), {
      claim: { namespace, name, uid },
      // Only a policy can deny by size. A bad key or credential would fail a volume of any size.
      bytes: error.code === 'PermissionDenied' ? Math.min(Number(request.bytes), Number.MAX_SAFE_INTEGER) : 0,
      cause: error.denial,
      error: error.message,
    });
  };
  const volumeCall = async <T, C extends Call>(
    call: C,
    send: (call: C) => Promise<T>,
    onAnswer: OnAnswer = () => breaker.answered(),
  ): Promise<T> => {
    const deadline = Math.min(call.deadline, await callsUntil());
    if (deadline <= clock.now()) throw new LeaseLostError();
    return timed(deadline, () => send({ ...call, deadline }), onAnswer);
  };

  const askCapabilities = async (callDeadline: number): Promise<Capabilities> => {
    const held = await breaker.admit(lane, callDeadline);
    if (held) throw new BreakerOpenError(held);
    const deadline = Math.max(callDeadline, clock.now() + MIN_PROBE_TIMEOUT);
    // A backend caches its capabilities, so getting them does not prove that the driver answers.
    return timed(deadline, () => backend.capabilities(deadline));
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
    create: (request, call) =>
      volumeCall(
        call,
        (limited) => backend.create(request, limited),
        (error) => afterCreate(request, error),
      ),
    delete: (handle, call) => volumeCall(call, (limited) => backend.delete(handle, limited)),
    isMissing: isMissing && ((handle, call) => volumeCall(call, (limited) => isMissing(handle, limited))),
    modify: (handle, parameters, call) => volumeCall(call, (limited) => backend.modify(handle, parameters, limited)),
    expand: (handle, bytes, capability, call) =>
      volumeCall(call, (limited) => backend.expand(handle, bytes, capability, limited)),
    inspector: backend.inspector?.bind(backend),
    expandsOnNode: backend.expandsOnNode?.bind(backend),
    modifyAndExpand:
      both &&
      ((handle, parameters, bytes, capability, call) =>
        volumeCall(call, (limited) => both(handle, parameters, bytes, capability, limited))),
  };
}

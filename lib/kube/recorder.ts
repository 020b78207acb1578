import type { Clock } from '../clock.ts';
import { digest } from '../digest.ts';
import { errorFields } from '../errors.ts';
import type { Logger } from '../log.ts';
import type { Kube } from './client.ts';
import { isAlreadyExists, isNamespaceTerminating } from './errors.ts';
import { events } from './resources.ts';

interface EventOptions {
  /** The object gets one Event for this reason, which is rewritten only when its message changes. */
  single?: boolean;
}

/** Records Events on one object. A repeated message raises its Event's count. A failure is only logged. */
export interface EventRecorder {
  normal(reason: string, message: string, options?: EventOptions): Promise<void>;
  warning(reason: string, message: string, options?: EventOptions): Promise<void>;
  /** Like `normal`, but a repeat changes nothing. Returns whether this call is known to have made the Event. */
  once(reason: string, message: string): Promise<boolean>;
}

export interface EventSink {
  kube: Kube;
  clock: Clock;
  log: Logger;
}

interface InvolvedObject {
  apiVersion?: string;
  kind: string;
  name: string;
  namespace?: string;
  uid: string;
}

interface EventFields extends EventOptions {
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
  once?: boolean;
}

export const EVENT_SOURCE = 'stowage';
const MAX_MESSAGE_LENGTH = 1024;

/** Some kinds allow names of any length and alphabet, which an Event's name does not. */
const eventPrefix = (name: string): string =>
  name
    .slice(0, 200)
    .replace(/[^a-z0-9.-].*/s, '')
    .replace(/[.-]+$/, '') || 'object';

/** Returns whether the Event is new. */
async function writeEvent(
  { kube, clock }: EventSink,
  involvedObject: InvolvedObject,
  { type, reason, single, once, message: fullMessage }: EventFields,
): Promise<boolean> {
  const { name, namespace, uid } = involvedObject;
  const message = fullMessage.slice(0, MAX_MESSAGE_LENGTH).toWellFormed();
  const now = new Date(clock.now()).toISOString();
  // A repeat gets the same name, which is how a worker finds the Event that another worker wrote.
  const metadata = {
    name: `${eventPrefix(name)}.${digest([uid, reason, single || message])}`,
    namespace: namespace || 'default',
  };
  try {
    await kube.create(events, {
      metadata,
      involvedObject,
      type,
      reason,
      message,
      count: 1,
      firstTimestamp: now,
      lastTimestamp: now,
      source: { component: EVENT_SOURCE },
      reportingComponent: EVENT_SOURCE,
    });
    return true;
  } catch (error) {
    if (!isAlreadyExists(error)) throw error;
  }
  const event = once ? undefined : await kube.get(events, metadata);
  if (event && !(single && event.message === message)) {
    await kube.patch(events, event, { message, count: (event.count ?? 1) + 1, lastTimestamp: now });
  }
  return false;
}

export function recorderFor(
  sink: EventSink,
  { apiVersion, kind }: Pick<InvolvedObject, 'apiVersion' | 'kind'>,
  { name, namespace, uid }: Pick<InvolvedObject, 'name' | 'namespace' | 'uid'>,
): EventRecorder {
  const record = (fields: EventFields): Promise<boolean> =>
    writeEvent(sink, { apiVersion, kind, name, namespace: namespace || undefined, uid }, fields).catch(
      (error: unknown) => {
        // A namespace that is being deleted takes no Events, which is nothing to warn of.
        if (!isNamespaceTerminating(error))
          sink.log.warn({ reason: fields.reason, ...errorFields(error) }, 'could not record an Event');
        return false;
      },
    );
  return {
    normal: async (reason, message, options) => void (await record({ type: 'Normal', reason, message, ...options })),
    warning: async (reason, message, options) => void (await record({ type: 'Warning', reason, message, ...options })),
    once: (reason, message) => record({ type: 'Normal', reason, message, once: true }),
  };
}

import * as z from 'zod';
import { clusterName } from '../../config/schema.ts';
import { InputError } from '../../errors.ts';
import { type Message, type ObjectRequest, toStoredKey } from '../../runtime/request.ts';
import { viewSchema } from '../../runtime/view.ts';
import { validateJson } from '../../validate.ts';

const MESSAGE_FORMAT = 1;
const MAX_MESSAGE_LENGTH = 4096;
const MAX_NAME_LENGTH = 253;

/** A message as format 1 has it. `fromStoredKey` gives it its type. */
type StoredMessage = Message<ObjectRequest>;

const messageSchema = z.object({
  v: z.literal(MESSAGE_FORMAT, `this release reads only format ${MESSAGE_FORMAT}`),
  cluster: clusterName,
  kind: z.string().min(1).max(320),
  namespace: z.string().max(63).default(''),
  name: z.string().min(1).max(MAX_NAME_LENGTH),
  uid: z.string().min(1).max(128),
  deleted: z.boolean().default(false),
  hops: z.number().optional().catch(undefined),
  // These are only hints, so one that cannot be parsed is dropped.
  views: z.array(viewSchema).optional().catch(undefined),
  changedIn: z.array(z.string()).optional().catch(undefined),
  lastSeen: z
    .record(z.string(), z.union([z.string(), z.boolean()]))
    .optional()
    .catch(undefined),
});

/** SQS rejects some characters that JSON leaves unescaped, and one rejected message would fail its whole send. */
const toAsciiJson = (value: object): string =>
  JSON.stringify(value).replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);

/**
 * A few kinds, such as Roles, allow longer names than a message does. Such a name is cut: only the deletion of those
 * objects is reported, and that goes by the UID. The hints are left out if they make the message too long.
 */
export function encodeMessage(message: Message): string {
  const { kind, namespace, name, uid } = toStoredKey(message);
  const { cluster, hops, deleted = false, views, changedIn, lastSeen } = message as StoredMessage;
  const key = { v: MESSAGE_FORMAT, cluster, kind, namespace, name: name.slice(0, MAX_NAME_LENGTH), uid, deleted, hops };
  const whole = toAsciiJson({ ...key, views, changedIn, lastSeen });
  return whole.length <= MAX_MESSAGE_LENGTH ? whole : toAsciiJson(key);
}

export function decodeMessage(body: string): StoredMessage {
  if (body.length > MAX_MESSAGE_LENGTH) throw new InputError(`message: longer than ${MAX_MESSAGE_LENGTH} characters`);
  return validateJson(messageSchema, body, 'message');
}

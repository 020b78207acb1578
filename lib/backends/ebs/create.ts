import type { CreateVolumeRequest, Volume as Ec2Volume } from '@aws-sdk/client-ec2';
import { digest } from '../../digest.ts';
import { BackendError, type CreateCall, type CreateRequest, type Volume } from '../backend.ts';
import { copyInputFor, sendCopy } from './clone.ts';
import { createInputFor, volumeFrom } from './create-input.ts';
import type { Ec2 } from './ec2.ts';
import { Ec2Error, unlessMissing } from './errors.ts';
import { withinIopsCeiling } from './limits.ts';
import { type Owner, owns } from './owner.ts';
import { TAG, tagList, tagsOf } from './tags.ts';

/** One call of `createVolume`. */
interface Creation extends CreateCall {
  ec2: Ec2;
  request: CreateRequest;
  owner: Owner;
  input: CreateVolumeRequest;
}

/** The pause before the first poll. Few volumes are ready sooner, and each poll counts against the request limit. */
const FIRST_POLL = 1250;
const FAILED_LATER = 'EC2 accepted the volume and then failed to make it, as it does when it cannot use the KMS key';
const TOKEN_SPENT = 'an earlier try made a volume that has since been deleted, or that EC2 could not finish';
/** Errors of CreateTags that may pass on a retry. EC2 can take a moment to know a new volume. */
const TRANSIENT = ['Unavailable', 'DeadlineExceeded', 'Aborted', 'NotFound', 'Unauthenticated'];

const MAY_BE_THE_TAG = /^(UnauthorizedOperation|IdempotentParameterMismatch|Tag.*)$/;

const NOT_FINISHED = 'EC2 accepts volumes and does not finish them, as when it cannot use the KMS key';

const needsNewToken = (why: string): BackendError =>
  new BackendError('Aborted', why, { needsNewToken: true, denial: NOT_FINISHED });

/** Rethrows an error as final, because this call has certainly made no volume. */
function asFinal(error: unknown): never {
  const isUncertain =
    error instanceof BackendError && ['Unavailable', 'DeadlineExceeded', 'Aborted'].includes(error.code);
  throw isUncertain ? new BackendError('FailedPrecondition', error.details, error) : error;
}

/** Rethrows an error as uncertain, because this call may have made the volume. */
function asUncertain(error: unknown): never {
  throw error instanceof BackendError ? new BackendError('Unavailable', error.details, error) : error;
}

async function withZone({ ec2, input, request, deadline }: Creation): Promise<CreateVolumeRequest> {
  if (input.AvailabilityZone || input.AvailabilityZoneId) return input;
  const zones = await ec2.zones(deadline);
  return { ...input, AvailabilityZone: zones[Number.parseInt(digest(request.name).slice(0, 8), 16) % zones.length] };
}

async function whenReady({ ec2, deadline }: Creation, made: Ec2Volume): Promise<Ec2Volume> {
  const id = made.VolumeId;
  if (!id) throw new BackendError('Aborted', 'EC2 answered without a volume id');
  const ended = (volume: Ec2Volume): Ec2Volume | undefined => (volume.State === 'creating' ? undefined : volume);
  let missing = false;
  const look = async (): Promise<Ec2Volume | undefined> => {
    const seen = await ec2.volume(id, deadline).catch(unlessMissing);
    missing = !seen;
    return seen && ended(seen);
  };
  // DescribeVolumes can lag. If the volume stays missing, the outcome is uncertain until a retry finds the client token
  // used up.
  const explained = (error: unknown): never => {
    throw missing ? new BackendError('Aborted', `volume ${id} has vanished. Most likely ${FAILED_LATER}`) : error;
  };
  const volume =
    ended(made) ?? (await ec2.poll(`volume ${id} is still being created`, deadline, look, FIRST_POLL).catch(explained));
  if (volume.State === 'available' || volume.State === 'in-use') return volume;
  if (volume.State === 'error') await ec2.deleteVolume(id, deadline).catch(asUncertain);
  throw needsNewToken(`${FAILED_LATER} (${id} is in state ${volume.State})`);
}

/**
 * Adds the tag with the cluster's UID, if the volume lacks it. The create is not finished until then. If EC2 forbids
 * the tag, this returns a warning.
 */
async function addUidTag({ ec2, clusterUid, deadline }: Creation, volume: Ec2Volume): Promise<string | undefined> {
  if (!clusterUid || tagsOf(volume).has(TAG.clusterUid)) return undefined;
  try {
    await ec2.retag(volume.VolumeId ?? '', [{ Key: TAG.clusterUid, Value: clusterUid }], [], deadline);
    return undefined;
  } catch (error) {
    if (!(error instanceof BackendError) || TRANSIENT.includes(error.code)) asUncertain(error);
    return (
      `The volume ${volume.VolumeId} lacks the tag ${TAG.clusterUid}=${clusterUid}, so stowage audit --check leaked-volume may miss it. ` +
      `Add the tag, and allow ec2:CreateTags for it (${error.details})`
    );
  }
}

type Send = (input: CreateVolumeRequest) => Promise<Ec2Volume>;

/**
 * Sends the request with the tag of the cluster's UID, and if that is refused, without. The account may forbid the tag,
 * or the driver may have used the client token first, and EC2 takes other tags for a different request. A refusal does
 * not use up the token.
 */
function sendTagged(send: Send, input: CreateVolumeRequest, clusterUid: string): Promise<Ec2Volume> {
  const Tags = tagList(tagsOf(input.TagSpecifications?.[0] ?? {}).set(TAG.clusterUid, clusterUid));
  return send({ ...input, TagSpecifications: [{ ResourceType: 'volume', Tags }] }).catch((error: unknown) => {
    if (!(error instanceof Ec2Error && MAY_BE_THE_TAG.test(error.reason))) throw error;
    return send(input);
  });
}

/**
 * Reads the zone or the source volume, and returns a function that sends the request. With `clusterUid`, that is among
 * its tags.
 */
async function prepareSend(creation: Creation): Promise<() => Promise<Ec2Volume>> {
  const { ec2, request, input, deadline, clusterUid } = creation;
  const { source } = request;
  const copy = source && 'volume' in source && copyInputFor(request, input, await ec2.volume(source.volume, deadline));
  const located = copy ? input : await withZone(creation);
  const call: Send = ({ Iops, TagSpecifications }) =>
    copy
      ? sendCopy(ec2, { ...copy, Iops, TagSpecifications }, deadline)
      : ec2.createVolume({ ...located, Iops, TagSpecifications }, deadline);
  const send = (Iops: number | undefined): Promise<Ec2Volume> =>
    clusterUid ? sendTagged(call, { ...input, Iops }, clusterUid) : call({ ...input, Iops });
  return () => withinIopsCeiling(input.VolumeType, input.Iops, send);
}

/**
 * Finds the volume that a request has made. Of two with its name, the older is Stowage's: a sidecar makes the other
 * only after it has taken over.
 */
async function findByName({ ec2, request, owner, deadline }: Creation): Promise<Ec2Volume | undefined> {
  const named = (await ec2.volumesNamed(request.name, deadline)).filter((volume) => owns(owner, request, volume));
  return named.toSorted((a, b) => Number(a.CreateTime ?? 0) - Number(b.CreateTime ?? 0))[0];
}

/**
 * The client token makes a quick repeat safe. The search by name covers what the token does not: EC2 forgets it in
 * time, and checks the account's limits first.
 */
async function findOrMake(creation: Creation): Promise<Ec2Volume> {
  const { ec2, request, owner, input, deadline } = creation;
  const keyNote = input.Encrypted ? ', as when it cannot use the KMS key' : '';

  const afterRefusal = async (error: unknown): Promise<Ec2Volume> => {
    if (!(error instanceof Ec2Error && error.refused)) throw error;
    const mismatch = error.reason === 'IdempotentParameterMismatch';
    const hidden =
      mismatch || error.code === 'FailedPrecondition' ? await findByName(creation).catch(asUncertain) : undefined;
    if (hidden) return hidden;
    if (mismatch) throw needsNewToken(`${TOKEN_SPENT}${keyNote} (${error.details})`);
    return asFinal(error);
  };

  // The rate limit is asked first, so that a create which is put off wastes no search.
  const bucket = request.source && 'volume' in request.source ? 'CopyVolumes' : 'CreateVolume';
  const awaitTurn = await ec2.reserve(bucket, deadline).catch(asFinal);
  const found = await findByName(creation).catch(asFinal);
  if (found) return found;
  // The driver would send the request without the tag, find its token spent, and make a second volume.
  const send = await prepareSend(owner.alone ? creation : { ...creation, clusterUid: undefined }).catch(asFinal);
  await awaitTurn();
  return send().catch(afterRefusal);
}

export async function createVolume(ec2: Ec2, request: CreateRequest, owner: Owner, call: CreateCall): Promise<Volume> {
  const wanted = createInputFor(request, owner);
  const creation = { ...call, ec2, request, owner, input: wanted.input };
  const made = await (request.findOnlyFrom ? findByName(creation) : findOrMake(creation));
  if (!made) throw new BackendError('Aborted', 'an earlier request has left no volume', { needsNewToken: true });
  const ready = await whenReady(creation, made);
  return { ...volumeFrom(ready, request, wanted), warning: await addUidTag(creation, ready) };
}

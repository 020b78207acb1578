import type { CopyVolumesRequest, CreateVolumeRequest, Volume } from '@aws-sdk/client-ec2';
import { BackendError, type CreateRequest } from '../backend.ts';
import type { Ec2 } from './ec2.ts';
import { Ec2Error } from './errors.ts';
import { allowsZoneOf } from './placement.ts';

/**
 * The encryption fields of a CopyVolumes request. The EBS CSI driver sends none, and the copy inherits its source's. So
 * that the driver can repeat the request, these are sent only if the source lacks what the class asks for.
 */
function encryptionFor({ Encrypted, KmsKeyId }: CreateVolumeRequest, source: Volume): Partial<CopyVolumesRequest> {
  const isInherited = KmsKeyId ? KmsKeyId === source.KmsKeyId : !Encrypted || source.Encrypted;
  return isInherited ? {} : { Encrypted, KmsKeyId };
}

/** A clone is in its source's zone. Throws if the request allows no volume there. */
export function copyInputFor(request: CreateRequest, input: CreateVolumeRequest, source: Volume): CopyVolumesRequest {
  const { ClientToken, Size, VolumeType, Iops, Throughput, MultiAttachEnabled, TagSpecifications } = input;
  const SourceVolumeId = source.VolumeId;
  if (!allowsZoneOf(request, source)) {
    const where = `the source volume ${SourceVolumeId} is in ${source.AvailabilityZone}`;
    throw new BackendError('ResourceExhausted', `${where}, where this claim's volume may not be`);
  }
  const copy = { SourceVolumeId, ClientToken, Size, VolumeType, Iops, Throughput, MultiAttachEnabled };
  return { ...copy, TagSpecifications, ...encryptionFor(input, source) };
}

/**
 * Sends CopyVolumes. If the driver or an earlier release has used the token without the encryption fields, only their
 * request returns the volume that it made. The caller then finds that volume defective.
 */
export function sendCopy(ec2: Ec2, input: CopyVolumesRequest, deadline: number): Promise<Volume> {
  return ec2.copyVolume(input, deadline).catch((error: unknown) => {
    const { Encrypted, KmsKeyId: _key, ...plain } = input;
    if (!(Encrypted && error instanceof Ec2Error && error.reason === 'IdempotentParameterMismatch')) throw error;
    return ec2.copyVolume(plain, deadline);
  });
}

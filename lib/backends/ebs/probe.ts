import type { Volume } from '@aws-sdk/client-ec2';
import { deniesCaller } from '../backend.ts';
import { createInputFor, EXAMPLE_REQUEST } from './create-input.ts';
import { type Ec2, ZONES_ONLY } from './ec2.ts';
import { Ec2Error, isThrottled } from './errors.ts';
import type { Owner } from './owner.ts';
import { reachTag } from './reach.ts';

/** For `.catch`. A dry run always ends in an error, which matters only if EC2 did not answer or turned the role away. */
function unlessAllowed(error: unknown): void {
  const answered = error instanceof Ec2Error && error.refused;
  if (!answered || deniesCaller(error.code)) throw error;
}

/** A policy may demand the extra tags. A template has no value without a claim, so the key stands in for it. */
export function withoutTemplates(owner: Owner): Owner {
  const tags = Object.entries(owner.extraTags).map(([key, value]) => [key, value.includes('{{') ? key : value]);
  return { ...owner, extraTags: Object.fromEntries(tags) };
}

async function probeProvisioning(ec2: Ec2, owner: Owner, deadline: number): Promise<void> {
  const reply = await ec2.send('DescribeAvailabilityZones', ZONES_ONLY, deadline);
  const { ClientToken: _token, ...input } = createInputFor(EXAMPLE_REQUEST, withoutTemplates(owner)).input;
  const AvailabilityZone = reply.AvailabilityZones?.[0]?.ZoneName;
  // Many accounts forbid plain volumes, and none forbids encrypted ones.
  const dryRun = { ...input, AvailabilityZone, Encrypted: true, DryRun: true };
  await ec2.send('CreateVolume', dryRun, deadline).catch(unlessAllowed);
}

/** A policy may protect single volumes, so one that may be modified is enough. */
async function probeModification(ec2: Ec2, volumes: Volume[], deadline: number): Promise<void> {
  await ec2.send('DescribeVolumesModifications', { DryRun: true }, deadline).catch(unlessAllowed);
  for (const [index, { VolumeId }] of volumes.entries()) {
    try {
      return void (await ec2.send('ModifyVolume', { VolumeId, DryRun: true }, deadline).catch(unlessAllowed));
    } catch (error) {
      const isDenied = error instanceof Ec2Error && error.code === 'PermissionDenied';
      if (!isDenied || index === volumes.length - 1) throw error;
    }
  }
}

/** Throws unless EC2 answers and lets this role make such calls. It skips the pacer, and throttling counts as an answer. */
export async function probe(ec2: Ec2, owner: Owner, calls: 'provision' | 'modify', deadline: number): Promise<void> {
  // The role may not modify any other volume, even in a dry run.
  const [key, value] = reachTag(owner.clusterId);
  const someInReach = { Filters: [{ Name: `tag:${key}`, Values: [value] }], MaxResults: 5 };
  try {
    const { Volumes } = await ec2.send('DescribeVolumes', someInReach, deadline);
    if (calls === 'provision') await probeProvisioning(ec2, owner, deadline);
    else await probeModification(ec2, Volumes ?? [], deadline);
  } catch (error) {
    if (!isThrottled(error)) throw error;
  }
}

import type { CreateVolumeRequest, Volume } from '@aws-sdk/client-ec2';
import type { CreateRequest, Topology } from '../backend.ts';
import { DRIVER_TOPOLOGY, ZONE, ZONE_ID, zoneOf } from './zones.ts';

type Placement = Pick<CreateVolumeRequest, 'AvailabilityZone' | 'AvailabilityZoneId' | 'OutpostArn'>;

function placementOf(segment: Topology): Placement | undefined {
  const [partition, region, account, outpost] = ['partition', 'region', 'account-id', 'outpost-id'].map(
    (key) => segment[`${DRIVER_TOPOLOGY}${key}`],
  );
  const OutpostArn = outpost && `arn:${partition}:outposts:${region}:${account}:outpost/${outpost}`;
  const [AvailabilityZone, AvailabilityZoneId] = [zoneOf(segment), segment[ZONE_ID]];
  if (AvailabilityZone) return { AvailabilityZone, OutpostArn };
  return AvailabilityZoneId ? { AvailabilityZoneId, OutpostArn } : undefined;
}

/** The first topology that names a zone, preferred ones first. */
export function placementFor({ topology }: CreateRequest): Placement {
  return [...(topology?.preferred ?? []), ...(topology?.requisite ?? [])].map(placementOf).find(Boolean) ?? {};
}

/** Whether the request allows a volume in the place where `volume` is. */
export function allowsZoneOf({ topology }: CreateRequest, volume: Volume): boolean {
  const places = (topology?.requisite ?? []).flatMap((segment) => placementOf(segment) ?? []);
  const holds = (place: Placement): boolean =>
    Object.entries(place).every(([field, value]) => !value || volume[field as keyof Placement] === value);
  return places.length === 0 || places.some(holds);
}

export function segmentOf({ AvailabilityZone = '', OutpostArn }: Volume): Topology {
  const [, partition, , region, account, outpost] = OutpostArn?.split(':') ?? [];
  const parts = { partition, region, 'account-id': account, 'outpost-id': outpost?.replace('outpost/', '') };
  const known = Object.entries(parts).flatMap(([key, value]) => (value ? [[`${DRIVER_TOPOLOGY}${key}`, value]] : []));
  return { [ZONE]: AvailabilityZone, ...Object.fromEntries(known) };
}

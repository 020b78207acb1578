import type { Topology } from '../backend.ts';

export const ZONE = 'topology.kubernetes.io/zone';
export const DRIVER_TOPOLOGY = 'topology.ebs.csi.aws.com/';
export const DRIVER_ZONE = `${DRIVER_TOPOLOGY}zone`;
export const ZONE_ID = 'topology.k8s.aws/zone-id';

/** The labels that all name an Availability Zone. */
export const ZONE_KEYS = [ZONE, DRIVER_ZONE, 'failure-domain.beta.kubernetes.io/zone'];

export const zoneOf = (segment: Topology): string | undefined => ZONE_KEYS.map((key) => segment[key]).find(Boolean);

/** A Local Zone's name, such as `us-west-2-lax-1a`, also begins with its region's. */
export const regionOf = (zone: string): string | undefined => /^[a-z]+(-[a-z]+)+-\d+/.exec(zone)?.[0];

/** Names the zone of `segment` by a label that `node` has, so that the two can be compared. */
export function withZoneKeyOf(node: Topology, segment: Topology): Topology {
  const known = ZONE_KEYS.find((key) => key in node);
  const keyFor = (key: string): string => (known && ZONE_KEYS.includes(key) && !(key in node) ? known : key);
  return Object.fromEntries(Object.entries(segment).map(([key, value]) => [keyFor(key), value]));
}

/** EKS Auto Mode's driver. It runs in EKS's control plane, and takes the EBS CSI driver's parameters and defaults. */
export const AUTO_MODE_EBS = 'ebs.csi.eks.amazonaws.com';
export const AUTO_MODE_ZONE = `topology.${AUTO_MODE_EBS}/zone`;

import type { V1ResourceClaimSpec, V1ServiceSpec } from '@kubernetes/client-node';
import { storageClassOf } from '../../../lib/kube/claims.ts';
import type { Claim, KubeObject } from '../../../lib/kube/objects.ts';
import { UNIT } from '../../../lib/kube/quantity.ts';
import {
  CLAIMS,
  COUNT_ALIASES,
  DEVICE_CLAIMS,
  DEVICES_SUFFIX,
  PODS,
  type ResourceName,
  SERVICES,
  STORAGE,
  STORAGE_CLASS_SUFFIX,
} from '../names.ts';
import { add, EMPTY, larger, max, parseAmount, type ResourceList } from '../resource-list.ts';
import { podUsage } from './pod-usage.ts';

type Service = KubeObject & { spec: V1ServiceSpec };
type DeviceClaim = KubeObject & { spec: V1ResourceClaimSpec };

/** The most devices that one claim can be allocated. */
const ALL_DEVICES = 32;

const units = (count: number): bigint => BigInt(count) * UNIT;

function claimUsage(claim: Claim): ResourceList {
  const requested = parseAmount(claim.spec.resources?.requests?.storage ?? 0);
  const storage = larger(requested, parseAmount(claim.status?.allocatedResources?.storage ?? 0));
  const wholeBytes = ((storage + UNIT - 1n) / UNIT) * UNIT;
  const usage = new Map([[STORAGE, wholeBytes]]);
  const storageClass = storageClassOf(claim);
  if (!storageClass) return usage;
  const prefix = storageClass + STORAGE_CLASS_SUFFIX;
  return usage.set(prefix + CLAIMS, UNIT).set(prefix + STORAGE, wholeBytes);
}

function serviceUsage({ spec: { type, ports = [], allocateLoadBalancerNodePorts } }: Service): ResourceList {
  if (type !== 'NodePort' && type !== 'LoadBalancer') return EMPTY;
  const onlyExplicit = type === 'LoadBalancer' && allocateLoadBalancerNodePorts === false;
  return new Map([
    ['services.nodeports', units(ports.filter(({ nodePort }) => nodePort || !onlyExplicit).length)],
    ['services.loadbalancers', type === 'LoadBalancer' ? UNIT : 0n],
  ]);
}

function deviceUsage({ spec }: DeviceClaim): ResourceList {
  const perRequest = (spec.devices?.requests ?? []).map(({ exactly, firstAvailable = [] }) =>
    max(
      (exactly ? [exactly] : firstAvailable).map(
        ({ deviceClassName, allocationMode, count = 1 }) =>
          new Map([[deviceClassName + DEVICES_SUFFIX, units(allocationMode === 'All' ? ALL_DEVICES : count)]]),
      ),
    ),
  );
  return add(perRequest);
}

const MEASURES = new Map<ResourceName, (object: never, now: number) => ResourceList>([
  [CLAIMS, claimUsage],
  [PODS, podUsage],
  [SERVICES, serviceUsage],
  [DEVICE_CLAIMS, deviceUsage],
]);

/** Any other kind is only counted, for which its metadata is enough. */
export const isMeasured = (resource: ResourceName): boolean => MEASURES.has(resource);

/** What an object costs under every name that Kubernetes knows. */
export function usageOf(resource: ResourceName, object: KubeObject, now: number): ResourceList {
  const usage = new Map(MEASURES.get(resource)?.(object as never, now)).set(`count/${resource}`, UNIT);
  return COUNT_ALIASES.includes(resource) ? usage.set(resource, UNIT) : usage;
}

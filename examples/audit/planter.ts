import { clusterTag, TAG } from '../../lib/backends/ebs/tags.ts';
import { ZONE } from '../../lib/backends/ebs/zones.ts';
import { EBS_DRIVER } from '../../lib/config/driver.ts';
import type { Kube } from '../../lib/kube/client.ts';
import type { Claim, Metadata, PersistentVolume, Pod } from '../../lib/kube/objects.ts';
import { claims, persistentVolumes, pods, resource } from '../../lib/kube/resources.ts';
import { until } from '../../lib/until.ts';

/** An EBS volume to make. */
export interface VolumePlan {
  type?: string;
  sizeGiB: number;
  iops?: number;
  tags: Record<string, string>;
}

/** Makes a volume, and returns its id. */
export type MakeVolume = (plan: VolumePlan) => Promise<string>;

export interface ClaimPlan extends Omit<VolumePlan, 'tags'> {
  /** What the PV says, if not the truth. */
  pvSizeGiB?: number;
  zone?: string;
  /** An existing volume to use. */
  handle?: string;
  metadata?: Partial<Metadata>;
  pvSpec?: PersistentVolume['spec'];
}

export const CLUSTER_ID = 'shop';
export const PLANTED_ZONE = 'us-east-1a';
const ACCESS_MODES = ['ReadWriteOnce'];

export const tagsFor = (
  name: string,
  namespace: string,
  claim: string,
  clusterId = CLUSTER_ID,
): VolumePlan['tags'] => ({
  [TAG.volumeName]: name,
  [TAG.claimNamespace]: namespace,
  [TAG.claimName]: claim,
  ...(clusterId && { [clusterTag(clusterId)]: 'owned' }),
});

export const podSpecUsing = (...claimNames: string[]): Pod['spec'] => ({
  containers: [{ name: 'app', image: 'app' }],
  volumes: claimNames.map((claimName, index) => ({ name: `v${index}`, persistentVolumeClaim: { claimName } })),
});

/** Makes storage in one namespace as the EBS CSI driver would. Kubernetes' binder does the rest. */
export class Planter {
  readonly kube: Kube;
  readonly namespace: string;
  readonly makeVolume: MakeVolume;

  constructor(kube: Kube, namespace: string, makeVolume: MakeVolume) {
    this.kube = kube;
    this.namespace = namespace;
    this.makeVolume = makeVolume;
  }

  pendingClaim(name: string, storageClassName: string, sizeGiB = 1, metadata: Partial<Metadata> = {}): Promise<Claim> {
    const spec = { storageClassName, accessModes: ACCESS_MODES, resources: { requests: { storage: `${sizeGiB}Gi` } } };
    return this.kube.create(claims, { metadata: { ...metadata, name, namespace: this.namespace }, spec });
  }

  /** Returns the PV. A claim's UID that no claim has makes it Released. */
  async volumeFor(claim: { name: string; uid: string }, plan: ClaimPlan): Promise<PersistentVolume> {
    const { type = 'gp3', sizeGiB, iops, pvSizeGiB = sizeGiB, zone = PLANTED_ZONE, handle, pvSpec } = plan;
    const name = `pvc-${claim.uid}`;
    const volumeHandle =
      handle ?? (await this.makeVolume({ type, sizeGiB, iops, tags: tagsFor(name, this.namespace, claim.name) }));
    return this.kube.create(persistentVolumes, {
      metadata: {
        name,
        labels: { [ZONE]: zone },
        annotations: { 'pv.kubernetes.io/provisioned-by': EBS_DRIVER },
      },
      spec: {
        storageClassName: type,
        accessModes: ACCESS_MODES,
        capacity: { storage: `${pvSizeGiB}Gi` },
        csi: { driver: EBS_DRIVER, volumeHandle },
        persistentVolumeReclaimPolicy: 'Delete',
        claimRef: { namespace: this.namespace, name: claim.name, uid: claim.uid },
        ...pvSpec,
      },
    });
  }

  async boundClaim(name: string, plan: ClaimPlan): Promise<{ claim: Claim; pv: PersistentVolume }> {
    const pending = await this.pendingClaim(name, plan.type ?? 'gp3', plan.pvSizeGiB ?? plan.sizeGiB, plan.metadata);
    const pv = await this.volumeFor(pending.metadata, plan);
    const live = (): Promise<Claim | undefined> => this.kube.get(claims, pending.metadata);
    await until(`${name} to be Bound`, async () => (await live())?.status?.phase === 'Bound');
    return { claim: (await live()) ?? pending, pv };
  }

  pod(name: string, ...claimNames: string[]): Promise<Pod> {
    const spec = { ...podSpecUsing(...claimNames), nodeName: 'node' };
    return this.kube.create(pods, { metadata: { name, namespace: this.namespace }, spec });
  }

  /** Any kind that has a pod template. */
  async workload(apiVersion: string, kind: string, name: string, spec: object): Promise<void> {
    const draft = { metadata: { name, namespace: this.namespace }, spec };
    await this.kube.apply(resource(apiVersion, kind, `${kind.toLowerCase()}s`), draft);
  }

  statefulSet(name: string, replicas: number, more: object = {}): Promise<void> {
    const claimSpec = { accessModes: ACCESS_MODES, resources: { requests: { storage: '1Gi' } } };
    return this.workload('apps/v1', 'StatefulSet', name, {
      replicas,
      selector: { matchLabels: { app: name } },
      template: { metadata: { labels: { app: name } }, spec: podSpecUsing() },
      volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: claimSpec }],
      ...more,
    });
  }
}

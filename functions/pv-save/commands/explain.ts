import { asCsiClass, handleOf } from '../../../lib/backends/migration.ts';
import { provisionerOf } from '../../../lib/backends/ownership.ts';
import { servedBy, switchedOff, whyVolumeIsLost } from '../../../lib/commands/findings.ts';
import {
  type CommandScope,
  type Explainer,
  explainer,
  isOperator,
  type TenantScope,
} from '../../../lib/commands/hooks.ts';
import { EBS_DRIVER } from '../../../lib/config/driver.ts';
import { trashedBy } from '../../../lib/hold/names.ts';
import { readReasonToKeep } from '../../../lib/hold/twins.ts';
import { requestedProvisioner, storageClassOf } from '../../../lib/kube/claims.ts';
import { hasFinalizer } from '../../../lib/kube/finalizers.ts';
import type { Claim, KubeObject, PersistentVolume, StorageClass } from '../../../lib/kube/objects.ts';
import { claims, persistentVolumes, snapshots } from '../../../lib/kube/resources.ts';
import { listNames } from '../../../lib/list-names.ts';
import { readGate } from '../../../lib/runtime/gate.ts';
import { findAttachedNodes } from '../indexes.ts';
import { awaitedDriver, CLOSED_CLASS, selectedNodeOf } from '../names.ts';
import { reclaimStep } from '../reclaim/decide.ts';
import { readClasses } from '../request/prepare.ts';
import { FROM_CLAIM, FROM_SNAPSHOT, type SourceKind, sourceNameOf } from '../request/source.ts';
import { claimsCopying } from '../source-guard.ts';

/** What a Pending claim waits for, as far as the claim itself shows. */
function awaitedBy(claim: Claim): string {
  const provisioner = requestedProvisioner(claim);
  const ofClass = `a volume of the StorageClass ${storageClassOf(claim)}`;
  return provisioner
    ? `It waits for ${provisioner} to provision ${ofClass}`
    : `It waits for ${ofClass}. Kubernetes has not yet handed it to a provisioner, and its Events say why`;
}

function obstaclesTo(claim: Claim, storageClass: StorageClass, hasAttributesClass: boolean): string[] {
  const { volumeAttributesClassName } = claim.spec;
  const { volumeBindingMode, metadata } = storageClass;
  const obstacles: string[] = [];
  const closedBecause = metadata.annotations?.[CLOSED_CLASS];
  if (closedBecause) obstacles.push(`Its StorageClass ${metadata.name} is closed: ${closedBecause}`);
  if (volumeAttributesClassName && !hasAttributesClass) {
    obstacles.push(`Its VolumeAttributesClass ${volumeAttributesClassName} does not exist`);
  }
  if (sourceNameOf(claim) === 'populator') {
    obstacles.push('Its data source is for a volume populator, which has to provision it');
  }
  if (volumeBindingMode === 'WaitForFirstConsumer' && !selectedNodeOf(claim)) {
    obstacles.push('It waits for a pod that uses it to be scheduled');
  }
  return obstacles;
}

async function whyPending(scope: TenantScope, claim: Claim): Promise<string[]> {
  const { volumeName } = claim.spec;
  if (volumeName) return [`It names the PV ${volumeName}, and waits for Kubernetes to bind the two`];
  const name = storageClassOf(claim);
  if (!name) return ['It has no StorageClass, so nothing provisions it. It waits for a matching PV'];
  const classes = await scope.skipped.or(undefined, 'Its class or its PV', () => readClasses(scope.kube, claim));
  if (!classes) return [awaitedBy(claim)];
  const { storageClass, attributesClass } = classes;
  if (!storageClass) return [`Its StorageClass ${name} does not exist`];
  const { provisioner } = asCsiClass(storageClass);
  const ofClaim = obstaclesTo(claim, storageClass, Boolean(attributesClass));
  if (!isOperator(scope)) return ofClaim.length > 0 ? ofClaim : [awaitedBy(claim)];
  if (!scope.settings.drivers.has(provisioner))
    return [`Its provisioner ${provisioner} is not one of Stowage's drivers`];

  const obstacles = [...switchedOff(scope, 'pv-save'), ...ofClaim];
  if (obstacles.length > 0) return obstacles;
  if (!awaitedDriver(claim, scope.settings)) return [`Kubernetes has not yet handed it to ${provisioner}`];
  return (await readGate(scope, provisioner)).isLeader ? [`Stowage is to provision it with ${provisioner}`] : [];
}

function describeVolume({ settings }: CommandScope, pv: PersistentVolume): string {
  const provisioner = provisionerOf(pv);
  const handle = handleOf(pv);
  if (!provisioner || !settings.drivers.has(provisioner)) return "Its volume is not Stowage's to delete";
  if (!settings.drivers.get(provisioner)?.native) return `Its volume is ${handle} of the driver ${provisioner}`;
  return (
    `Its volume is the EBS volume ${handle}, which Stowage changes and deletes through EC2, and ${EBS_DRIVER} ` +
    'attaches and mounts. EC2 allows four modifications a day, one at a time'
  );
}

/** For a claim that is Bound or Lost. */
async function aboutVolume(scope: TenantScope, claim: Claim): Promise<string[]> {
  const { volumeName: name } = claim.spec;
  if (!name) return ['It is Lost: it is marked as bound, but names no PV'];
  const isLost = claim.status?.phase === 'Lost';
  const read = await scope.skipped.or(undefined, 'Its PV', async () => ({
    pv: await scope.kube.get(persistentVolumes, { name }),
  }));
  if (!read && isLost) {
    const advice = 'A cluster administrator can tell what became of the volume';
    return [`It is Lost: its PV ${name} is gone, or is not bound to it. ${advice}`];
  }
  if (!read)
    return [`Its status says that it is bound to the PV ${name}. Whether that PV still exists could not be checked`];
  const { pv } = read;
  const faults = [...(isLost ? ['It is Lost'] : []), ...[whyVolumeIsLost(claim, pv) ?? []].flat()];
  const more = pv ? [`stowage explain pv/${name} says what becomes of the volume`] : [];
  const verdict = faults.length > 0 ? [...faults, ...more].join('. ') : `It is bound to the PV ${name}`;
  const isOwn = pv && pv.spec.claimRef?.uid === claim.metadata.uid;
  return [verdict, ...(isOwn && isOperator(scope) ? [describeVolume(scope, pv)] : [])];
}

const aboutProgress = (scope: TenantScope, claim: Claim): Promise<string[]> =>
  scope.skipped.or([], 'Its class or its PV', () =>
    claim.status?.phase === 'Pending' ? whyPending(scope, claim) : aboutVolume(scope, claim),
  );

async function aboutSource(scope: CommandScope, kind: SourceKind, source: KubeObject): Promise<string[]> {
  const names = hasFinalizer(source, kind.finalizer) ? await claimsCopying(scope, kind, source) : [];
  return names.length > 0 ? [`It cannot go until it has been copied for the claim ${listNames(names)}`] : [];
}

async function aboutReclaiming(scope: CommandScope, pv: PersistentVolume): Promise<string[]> {
  const step = reclaimStep(pv, scope.settings);
  if (step === 'unclaimed') {
    return [
      'It has no claim to be released from. Set its reclaim policy to Retain to remove the PV and keep the volume',
    ];
  }
  if (step !== 'delete') {
    const retained = pv.status?.phase === 'Released' && pv.spec.persistentVolumeReclaimPolicy === 'Retain';
    return retained && trashedBy(pv) === undefined
      ? ['Its claim is gone, and its reclaim policy Retain keeps the volume']
      : [];
  }
  const { keep } = await readReasonToKeep(scope, pv);
  if (keep) return [`The volume stays: ${keep.reason}`];
  const nodes = await findAttachedNodes(scope, [pv]);
  return [
    'Its claim is gone, and its reclaim policy has the volume deleted',
    ...switchedOff(scope, 'pv-save'),
    ...(nodes.length > 0 ? [`It is still attached to node ${listNames(nodes)}`] : []),
  ];
}

export const explainers: Explainer[] = [
  explainer(
    claims,
    async (scope, claim) => [
      ...(await scope.skipped.or([], 'Its clones', () => aboutSource(scope, FROM_CLAIM, claim))),
      ...(await scope.skipped.or([], 'Who serves its driver', () => servedBy(scope, requestedProvisioner(claim)))),
      ...(await aboutProgress(scope, claim)),
    ],
    aboutProgress,
  ),
  explainer(persistentVolumes, async (scope, pv) => [
    describeVolume(scope, pv),
    ...(await scope.skipped.or([], 'Who serves its driver', () => servedBy(scope, provisionerOf(pv)))),
    ...(await scope.skipped.or([], 'What its deletion waits for', () => aboutReclaiming(scope, pv))),
  ]),
  explainer(snapshots, (scope, snapshot) => aboutSource(scope, FROM_SNAPSHOT, snapshot)),
];

import { PROVISIONED_BY } from '../../../lib/backends/ownership.ts';
import { attributesClassesOf, storageClassOf } from '../../../lib/kube/claims.ts';
import type { Claim, PersistentVolume } from '../../../lib/kube/objects.ts';
import { UNIT } from '../../../lib/kube/quantity.ts';
import { attributesClasses, storageClasses } from '../../../lib/kube/resources.ts';
import { driverOf } from '../../../lib/volumes/identity.ts';
import {
  isEbs,
  isNumber,
  recordedParameters,
  VOLUME_PARAMETERS,
  type VolumeParameters,
  valuesAfterChange,
  valuesAtCreation,
} from '../../../lib/volumes/parameters.ts';
import { partialParametersOf } from '../../modify/api.ts';
import { admittedClassesOf, createdAt } from '../admitted-classes.ts';
import { PARAMETER_PREFIX } from '../names.ts';
import { larger, parseAmount, type ResourceList } from '../resource-list.ts';
import {
  awaitsProvisioner,
  type Classes,
  type ClassVersion,
  classLabel,
  needsReview,
  versionsDuring,
  wasNeverSent,
} from './classes.ts';
import type { Volumes } from './volumes.ts';

/** What an object costs under one quota. */
export interface Measurement {
  usage: ResourceList;
  /** Why a request for this cannot be admitted. */
  problems: string[];
  /** Why the usage of a stored object may be too low. */
  undercounts: string[];
  /** The class versions from which the usage was worked out. */
  versions: ClassVersion[];
}

/** Each is the parameter values that a volume has, or may come to have. */
export type States = ReadonlyMap<string, string>[];

/** The states that a claim's volume is in or may come to be in, and the classes behind them. */
interface Forecast {
  states: States;
  /** For each state, the classes that it takes parameters from. The first to set a key decides. */
  chains: string[][];
  versions: ClassVersion[];
  undercounts: string[];
}

export const attributesLabel = (name = ''): string => classLabel(attributesClasses.kind, name);

export function storageLabels(claim: Claim): string[] {
  const name = storageClassOf(claim);
  return name ? [classLabel(storageClasses.kind, name)] : [];
}

function attributesLabels(claim: Claim, pv: PersistentVolume | undefined): string[] {
  const names = [...attributesClassesOf(claim), pv?.spec.volumeAttributesClassName];
  return [...new Set(names)].flatMap((name) => (name ? [attributesLabel(name)] : []));
}

const isStillOnStorageClass = ({ status }: Claim): boolean =>
  status?.phase === 'Bound' && !status.currentVolumeAttributesClassName;

/** All of a claim that decides its parameters, apart from its size. */
export function parameterSources(claim: Claim): unknown[] {
  const progress = [isStillOnStorageClass(claim), claim.spec.volumeName, claim.status?.modifyVolumeStatus?.status];
  return [
    storageLabels(claim),
    attributesClassesOf(claim),
    admittedClassesOf(claim),
    awaitsProvisioner(claim),
    ...progress,
  ];
}

export function largestSize({ spec, status }: Claim, pv: PersistentVolume | undefined): bigint {
  const sizes = [spec.resources?.requests, status?.allocatedResources, pv?.spec.capacity];
  return (sizes.map((list) => parseAmount(list?.storage ?? 0)).reduce(larger) + UNIT - 1n) / UNIT;
}

/** A claim that is being created has no resourceVersion yet, and only the live version of a class can serve it. */
function versionsSinceCreation(claim: Claim, label: string, classes: Classes): ClassVersion[] {
  if (claim.metadata.resourceVersion) return versionsDuring(classes, label, createdAt(claim));
  const live = classes.live.get(label);
  return live ? [live] : [];
}

/** Those of a claim's class versions that its volume may get without another review. */
function chargedVersions(
  claim: Claim,
  pv: PersistentVolume | undefined,
  versions: ClassVersion[],
  classes: Classes,
): ClassVersion[] {
  const applied = [pv?.spec.volumeAttributesClassName, claim.status?.currentVolumeAttributesClassName];
  const isApplied = ({ label }: ClassVersion): boolean =>
    applied.some((name) => name && attributesLabel(name) === label);
  return versions.filter((version) => isApplied(version) || !needsReview(claim, version, classes));
}

/**
 * Rolling back an unfinished change sends the recorded class again, which can cost more than the record shows: the class
 * may have been replaced, and the EBS driver fits its IOPS to a volume that may have grown.
 */
function rollbackVersions(
  claim: Claim,
  pv: PersistentVolume,
  versions: ClassVersion[],
  classes: Classes,
): ClassVersion[] {
  return versions.filter((version) => {
    if (admittedClassesOf(claim).includes(version.uid)) return true;
    const isWanted = version.label === attributesLabel(claim.spec.volumeAttributesClassName);
    const isLive = classes.live.get(version.label) === version;
    return isLive && (isWanted || isEbs(driverOf(pv))) && !needsReview(claim, version, classes);
  });
}

/** Where the PV records its volume's parameters, a class matters only for a change that the record does not show yet. */
function forecastFromRecord(claim: Claim, pv: PersistentVolume, record: VolumeParameters, classes: Classes): Forecast {
  const recorded = record.attributesClass && attributesLabel(record.attributesClass);
  const labels = attributesLabels(claim, pv).filter((label) => label !== recorded);
  const versions = labels.flatMap((label) => versionsSinceCreation(claim, label, classes));
  // csi-resizer changes a volume without updating its record.
  const superseded = versions.some(({ label }) => label === attributesLabel(pv.spec.volumeAttributesClassName));
  const isChanging = labels.length > 0 || claim.status?.modifyVolumeStatus !== undefined;
  const again = recorded && isChanging ? versionsSinceCreation(claim, recorded, classes) : [];
  const sent = [...chargedVersions(claim, pv, versions, classes), ...rollbackVersions(claim, pv, again, classes)];
  const changes = [...sent.map(({ parameters }) => parameters), ...(superseded ? [] : [{}])];
  const states = changes.map((change) => valuesAfterChange(driverOf(pv), record, change, largestSize(claim, pv)));
  return { states, chains: labels.map((label) => [label]), versions: [...versions, ...again], undercounts: [] };
}

/** The versions of its StorageClass that may have made a claim's volume, or may yet make it. */
function possibleOrigins(
  claim: Claim,
  pv: PersistentVolume | undefined,
  classes: Classes,
): Pick<Forecast, 'versions' | 'undercounts'> {
  const [label] = storageLabels(claim);
  if (!label) return { versions: [], undercounts: [] };
  if (!pv) return { versions: versionsSinceCreation(claim, label, classes), undercounts: [] };
  const made = createdAt(pv);
  const versions = versionsDuring(classes, label, Math.min(createdAt(claim), made), made);
  if (versions.length > 0) return { versions, undercounts: [] };
  const undercount = `the ${label} that made PersistentVolume ${pv.metadata.name} is gone, and it has no ${VOLUME_PARAMETERS}`;
  const provisioned = pv.metadata.annotations?.[PROVISIONED_BY] !== undefined;
  return { versions: versionsDuring(classes, label, made).slice(0, 1), undercounts: provisioned ? [undercount] : [] };
}

function forecastFromClasses(claim: Claim, pv: PersistentVolume | undefined, classes: Classes): Forecast {
  const origins = possibleOrigins(claim, pv, classes);
  const labels = attributesLabels(claim, pv);
  const attributes = labels.flatMap((label) => versionsSinceCreation(claim, label, classes));
  const overlays = chargedVersions(claim, pv, attributes, classes);
  const makers = claim.spec.volumeName ? origins.versions : chargedVersions(claim, pv, origins.versions, classes);
  const bare = overlays.length === 0 || isStillOnStorageClass(claim);
  const bytes = largestSize(claim, pv);
  const states = (makers.length > 0 ? makers : [undefined]).flatMap((origin) =>
    [...overlays, ...(bare ? [undefined] : [])].map((overlay) => {
      const driver = origin?.driver || overlay?.driver || '';
      return valuesAtCreation(driver, origin?.parameters ?? {}, overlay?.parameters ?? {}, bytes);
    }),
  );
  // Nothing is provisioned for a claim that names its volume, so its StorageClass need not exist.
  const base = claim.spec.volumeName ? [] : storageLabels(claim);
  const chains = [...labels.map((label) => [label, ...base]), ...(bare ? [base] : [])];
  const versions = [...origins.versions, ...attributes].filter((version) => !wasNeverSent(claim, version, classes));
  return { states, chains, versions, undercounts: origins.undercounts };
}

export function forecastOf(claim: Claim, pv: PersistentVolume | undefined, classes: Classes): Forecast {
  const record = pv && recordedParameters(pv);
  return record ? forecastFromRecord(claim, pv, record, classes) : forecastFromClasses(claim, pv, classes);
}

export const mostOf = (states: States, key: string): bigint =>
  states.map((values) => parseAmount(values.get(key.toLowerCase()) ?? 0)).reduce(larger, 0n);

/** The further states in which failed changes may have left a volume. */
function withPartialChanges(states: States, pv: PersistentVolume, bytes: bigint): States {
  const partial = partialParametersOf(pv);
  if (Object.keys(partial).length === 0) return [];
  // Any one of them may hold without the others.
  const changes = [partial, ...Object.entries(partial).map(([key, value]) => ({ [key]: value }))];
  return states.flatMap((values) =>
    changes.map((change) => valuesAfterChange(driverOf(pv), { values, bytes }, change, bytes)),
  );
}

/** Why a chain of classes gives no value for `key`, if it gives none. */
function problemWith(key: string, chain: string[], classes: ReadonlyMap<string, ClassVersion>): string[] {
  const sources = key.toLowerCase() === 'iops' ? ['iops', 'iopspergb'] : [key.toLowerCase()];
  for (const label of chain) {
    const parameters = classes.get(label)?.parameters;
    if (!parameters) return [`${label} does not exist`];
    const given = Object.entries(parameters).filter(([name]) => sources.includes(name.toLowerCase()));
    const [odd] = given.find(([, value]) => !isNumber(value)) ?? [];
    if (odd) return [`the parameter ${odd} of ${label} is not a number`];
    if (given.length > 0) break;
  }
  return [];
}

/** A claim costs the most that its volume has or may come to have, so a half-applied change frees nothing. */
export function parameterUsage(claim: Claim, keys: readonly string[], classes: Classes, volumes: Volumes): Measurement {
  const pv = volumes.get(claim.spec.volumeName ?? '');
  const { states, chains, versions, undercounts } = forecastOf(claim, pv, classes);
  const possible = [...states, ...(pv ? withPartialChanges(states, pv, largestSize(claim, pv)) : [])];
  const problemsAmong = (known: ReadonlyMap<string, ClassVersion>): string[] => [
    ...new Set(keys.flatMap((key) => chains.flatMap((chain) => problemWith(key, chain, known)))),
  ];
  return {
    usage: new Map(keys.map((key) => [PARAMETER_PREFIX + key, mostOf(possible, key)])),
    problems: problemsAmong(classes.live),
    undercounts: [...undercounts, ...problemsAmong(new Map(versions.map((version) => [version.label, version])))],
    versions,
  };
}

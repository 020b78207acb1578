import type { VolumeType } from '@aws-sdk/client-ec2';
import * as z from 'zod';
import { fitIopsAsDriver, GIB, takesIops } from '../backends/ebs/limits.ts';
import { AUTO_MODE_EBS } from '../backends/ebs/zones.ts';
import { IN_TREE_EBS } from '../backends/migration.ts';
import { currentDriverName, EBS_DRIVER } from '../config/driver.ts';
import type { PersistentVolume, VolumeAttributesClass } from '../kube/objects.ts';
import { parseBytes, parseQuantity } from '../kube/quantity.ts';
import { driverOf } from './identity.ts';

/**
 * The annotation in which a PV records what its volume was given. A class can be replaced or deleted, and a tenant can
 * edit a claim, so neither can say what a volume has.
 */
export const VOLUME_PARAMETERS = 'stowage.dev/volume-parameters';

type Parameters = Record<string, string>;
type Values = Map<string, string>;

/** What a volume has, at one size and under one VolumeAttributesClass. */
export interface VolumeParameters {
  /** By key in lower case: the numbers, given or derived, and the settings from which EBS derives them. */
  values: ReadonlyMap<string, string>;
  bytes: bigint;
  attributesClass?: string;
}

const NUMBER = /^\+?(\d{1,20}(\.\d{0,20})?|\.\d{1,20})([kMGTPE]|[KMGTPE]i|[eE]\d{1,2})?$/;
/** A limit names a key in a Kubernetes qualified name, which allows this many characters. */
const MAX_KEY_LENGTH = 63;
export const FOLLOWS_SIZE = 'allowautoiopsincreaseonmodify';
const EBS_SETTINGS = new Map([
  ['type', 'type'],
  ['volumetype', 'type'],
  [FOLLOWS_SIZE, FOLLOWS_SIZE],
]);
const EBS_DRIVERS = [EBS_DRIVER, IN_TREE_EBS, AUTO_MODE_EBS];
/** Far beyond any volume, and still a number that the annotation can hold. */
const MAX_VALUE = 10n ** 19n;
const DEFAULT_IOPS = 3000;
const DEFAULT_THROUGHPUT = '125';

export const isNumber = (value: string): boolean => NUMBER.test(value);
export const isEbs = (driver: string): boolean => EBS_DRIVERS.includes(currentDriverName(driver));
/** The key under which a record has an EBS parameter, however that is spelled. */
export const ebsKeyOf = (key: string): string => EBS_SETTINGS.get(key.toLowerCase()) ?? key.toLowerCase();
const gibibytes = (bytes: bigint): bigint => (bytes + GIB - 1n) / GIB;
const capped = (count: bigint): bigint => (count < MAX_VALUE ? count : MAX_VALUE);
const whole = (value: string | undefined): bigint => capped(parseBytes(value ?? 0));

function numbersOf(parameters: Parameters): Values {
  const numbers: Values = new Map();
  for (const [spelling, value] of Object.entries(parameters)) {
    const key = spelling.toLowerCase();
    if (key.length > MAX_KEY_LENGTH || !isNumber(value)) continue;
    if (parseQuantity(value) >= parseQuantity(numbers.get(key) ?? 0)) numbers.set(key, value);
  }
  return numbers;
}

/** The parameters that a budget can limit. EBS reads keys in any case, so `IOPS` must not slip past a limit on `iops`. */
export function valuesOf(driver: string, parameters: Parameters): Values {
  if (!isEbs(driver)) return numbersOf(parameters);
  // To EBS, a zero means that the parameter is not given.
  const values = new Map([...numbersOf(parameters)].filter(([, value]) => !/^0+$/.test(value)));
  for (const [key, value] of Object.entries(parameters)) {
    const setting = EBS_SETTINGS.get(key.toLowerCase());
    if (setting && /^\w{1,20}$/.test(value)) values.set(setting, value.toLowerCase());
  }
  return values;
}

/** Whether a class can cost anything under any budget. EBS has defaults for what a class leaves out. */
export const bearsOnBudgets = (driver: string, parameters: Parameters): boolean =>
  isEbs(driver) || numbersOf(parameters).size > 0;

/** A driver keeps what a change leaves out. IOPS are given either outright or by size, so each replaces the other. */
function overlay(had: ReadonlyMap<string, string>, given: Values): Values {
  const setsIops = given.has('iops') || given.has('iopspergb');
  return new Map([...[...had].filter(([key]) => !setsIops || !['iops', 'iopspergb'].includes(key)), ...given]);
}

export const typeOf = (values: ReadonlyMap<string, string>): VolumeType => (values.get('type') ?? 'gp3') as VolumeType;

function fitted(iops: bigint, values: Values, bytes: bigint): string {
  return String(BigInt(fitIopsAsDriver(Number(capped(iops)), typeOf(values), Number(gibibytes(bytes)), true)));
}

/** Fills in the IOPS and the throughput that EC2 reports for a volume, where no parameter names them. */
function deriveForEbs(values: Values, bytes: bigint): Values {
  const type = typeOf(values);
  const size = gibibytes(bytes);
  if (['gp2', 'io1', 'io2', 'io2a', 'st1', 'sc1', 'standard'].includes(type)) values.delete('throughput');
  if (['st1', 'sc1', 'standard'].includes(type)) {
    values.delete('iops');
  } else if (type === 'gp2') {
    values.set('iops', String(Math.min(16_000, Math.max(100, 3 * Number(size)))));
  } else if (!values.has('iops')) {
    const perGib = values.get('iopspergb');
    values.set('iops', perGib ? fitted(whole(perGib) * size, values, bytes) : String(DEFAULT_IOPS));
  }
  if (['gp3', 'gp3a'].includes(type) && !values.has('throughput')) values.set('throughput', DEFAULT_THROUGHPUT);
  return values;
}

function derive(driver: string, values: Values, bytes: bigint): Values {
  if (isEbs(driver)) return deriveForEbs(values, bytes);
  const perGib = values.get('iopspergb');
  return perGib && whole(values.get('iops')) === 0n
    ? values.set('iops', String(capped(whole(perGib) * gibibytes(bytes))))
    : values;
}

/** What a new volume gets from its StorageClass's parameters and, above those, its VolumeAttributesClass's. */
export function valuesAtCreation(driver: string, parameters: Parameters, mutable: Parameters, bytes: bigint): Values {
  const above = valuesOf(driver, mutable);
  const values = overlay(valuesOf(driver, parameters), above);
  // EBS fits IOPS to the volume's type and size.
  if (isEbs(driver) && values.has('iops')) {
    values.set('iops', fitted(whole(values.get('iops')), values, bytes));
  }
  return derive(driver, values, bytes);
}

/** The EBS CSI driver fits the IOPS of a modification too. */
function fitGivenIops(driver: string, values: Values, given: Values, bytes: bigint): void {
  if (!isEbs(driver) || !given.has('iops')) return;
  values.set('iops', fitted(whole(given.get('iops')), values, bytes));
}

/** What a volume has once it is given the parameters `mutable` and has grown to `bytes`. */
export function valuesAfterChange(driver: string, had: VolumeParameters, mutable: Parameters, bytes: bigint): Values {
  const given = valuesOf(driver, mutable);
  const values = overlay(had.values, given);
  fitGivenIops(driver, values, given, bytes);
  const follows = !isEbs(driver) || (values.get(FOLLOWS_SIZE) === 'true' && takesIops(typeOf(values)));
  if (follows && bytes > had.bytes && values.has('iopspergb') && !given.has('iops')) values.delete('iops');
  if (isEbs(driver) && typeOf(values) !== typeOf(had.values)) {
    // A new type starts from EC2's default or from what the old type gave, so the larger of the two is assumed.
    if (values.has('iops') && !given.has('iops') && whole(values.get('iops')) < DEFAULT_IOPS) {
      values.set('iops', String(DEFAULT_IOPS));
    }
    if (typeOf(had.values) === 'gp2' && !given.has('throughput')) {
      values.set('throughput', gibibytes(had.bytes) > 170n ? '250' : '128');
    }
  }
  return derive(driver, values, bytes);
}

const Stored = z.object({
  values: z.record(z.string(), z.string().max(64)),
  bytes: z.string().regex(/^\d{1,40}$/),
  attributesClass: z.string().optional(),
});

/** The keys are sorted, so that a change which is applied twice gives the same text and needs no second write. */
function annotationOf({ values, bytes, attributesClass }: VolumeParameters): Record<string, string> {
  const sorted = [...values].toSorted(([a], [b]) => (a < b ? -1 : 1));
  const stored = { values: Object.fromEntries(sorted), bytes: String(bytes), attributesClass };
  return { [VOLUME_PARAMETERS]: JSON.stringify(stored) };
}

/** Undefined if the PV has no record or one that cannot be read. */
export function recordedParameters(pv: PersistentVolume): VolumeParameters | undefined {
  try {
    const { values, bytes, attributesClass } = Stored.parse(
      JSON.parse(pv.metadata.annotations?.[VOLUME_PARAMETERS] ?? ''),
    );
    return { values: valuesOf(driverOf(pv), values), bytes: BigInt(bytes), attributesClass };
  } catch {
    return undefined;
  }
}

/** The annotation for the PV of a volume that this request has made. */
export function annotationAtCreation(
  driver: string,
  request: { parameters: Parameters; mutableParameters: Parameters },
  bytes: bigint,
  attributesClass: string | undefined,
): Record<string, string> {
  const values = valuesAtCreation(driver, request.parameters, request.mutableParameters, bytes);
  return annotationOf({ values, bytes, attributesClass });
}

/** The annotation for a PV whose volume has been modified, expanded or both. A PV without a record gets none. */
export function annotationAfterChange(
  pv: PersistentVolume,
  to: VolumeAttributesClass | undefined,
  expandedTo: bigint | undefined,
): Record<string, string> {
  const had = recordedParameters(pv);
  if (!had) return {};
  const bytes = expandedTo ?? had.bytes;
  const values = valuesAfterChange(driverOf(pv), had, to?.parameters ?? {}, bytes);
  return annotationOf({ values, bytes, attributesClass: to?.metadata.name ?? had.attributesClass });
}

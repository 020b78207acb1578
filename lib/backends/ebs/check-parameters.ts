import { BackendError, type Parameters } from '../backend.ts';
import { createInputFor, EXAMPLE_REQUEST } from './create-input.ts';
import { invalid } from './errors.ts';
import { attributesOf, CaseInsensitiveParameters } from './parameters.ts';
import { splitTag, userKey } from './tags.ts';
import { parse } from './template/parse.ts';

type Kind = 'StorageClass' | 'VolumeAttributesClass';

const SWITCHES = /^(encrypted|allowauto.*|ext4bigalloc|ext4encryptionsupport|blockattachuntilinitialized)$/i;
/** The driver reads a VolumeAttributesClass's keys in one case only. */
const DRIVERS_MUTABLE =
  /^(type|volumeType|iops|throughput|iopspergb|allowautoiopsincreaseonmodify|tagSpecification.*|tagDeletion.*)$/;

function driverRefuses(key: string, kind: Kind): boolean {
  if (kind === 'VolumeAttributesClass') return !DRIVERS_MUTABLE.test(key);
  return /^(volumetype$|tagdeletion|tagspecification)/i.test(key) && !key.startsWith('tagSpecification');
}

/** A template is parsed and not run, since whether it can be filled in depends on each claim's names. */
function checkTag(text: string): void {
  const [key, template] = splitTag(text);
  userKey(key);
  parse(template);
}

function naming(key: string, check: () => void): void {
  try {
    check();
  } catch (error) {
    throw error instanceof BackendError ? invalid(`${key}: ${error.details}`) : error;
  }
}

function checkAgainstDriver(parameters: Parameters, kind: Kind): void {
  for (const [key, value] of Object.entries(parameters)) {
    if (driverRefuses(key, kind))
      throw invalid(`the EBS CSI driver refuses ${key} in a ${kind}, and Stowage would not`);
    if (SWITCHES.test(key) && value !== 'true' && value.toLowerCase() === 'true') {
      throw invalid(`${key}: the EBS CSI driver reads "${value}" as false, and Stowage as true`);
    }
  }
  if (kind === 'VolumeAttributesClass' && parameters.iopspergb && parameters.allowautoiopsincreaseonmodify !== 'true') {
    throw invalid(
      'iopspergb: Stowage would always apply it, and the EBS CSI driver needs allowautoiopsincreaseonmodify',
    );
  }
}

/** Throws, naming the key, what Stowage would refuse in a class or read otherwise than the EBS CSI driver does. */
export function checkParameters(parameters: Parameters, kind: Kind): void {
  const plain: [string, string][] = [];
  for (const [key, value] of Object.entries(parameters)) {
    if (/^tagspecification/i.test(key)) naming(key, () => checkTag(value));
    else if (/^tagdeletion/i.test(key)) naming(key, () => userKey(value));
    else plain.push([key, value]);
  }
  const given = Object.fromEntries(plain);
  if (kind === 'VolumeAttributesClass') attributesOf(new CaseInsensitiveParameters(given));
  else createInputFor({ ...EXAMPLE_REQUEST, parameters: given }, { clusterId: '', extraTags: {} });
  checkAgainstDriver(parameters, kind);
}

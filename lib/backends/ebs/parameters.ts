import { VolumeType } from '@aws-sdk/client-ec2';
import type { Parameters } from '../backend.ts';
import { invalid } from './errors.ts';
import { splitTag, TAG, type Tags, userKey, userTag } from './tags.ts';

const TYPES = Object.values(VolumeType);
const METADATA = ['pvc/name', 'pvc/namespace', 'pv/name'].map((key) => `csi.storage.k8s.io/${key}`);
const MUTABLE = ['type', 'volumetype', 'iops', 'iopspergb', 'throughput', 'allowautoiopsincreaseonmodify'];

/** Parameters by their key in lower case. Reading one checks its value. */
export class CaseInsensitiveParameters extends Map<string, string> {
  /** `known` are the keys allowed beyond those that a VolumeAttributesClass may have. */
  constructor(parameters: Parameters, known: string[] = []) {
    super();
    for (const [key, value] of Object.entries(parameters)) {
      const lower = key.toLowerCase();
      const allowed = [...MUTABLE, ...METADATA, ...known].includes(lower) || /^tag(specification|deletion)/.test(lower);
      if (!allowed) throw invalid(`the parameter ${key} is unknown, or cannot be changed`);
      if (this.has(lower)) throw invalid(`the parameter ${key} is given twice`);
      this.set(lower, value);
    }
  }

  count(key: string): number | undefined {
    const text = this.get(key);
    if (text === undefined) return undefined;
    if (!/^\d{1,9}$/.test(text)) throw invalid(`${key} must be a whole number, not "${text}"`);
    return Number(text) || undefined;
  }

  /** Strict, so that `encrypted: "yes"` does not make a plain volume. */
  flag(key: string): boolean | undefined {
    const text = this.get(key);
    if (text === undefined) return undefined;
    if (!/^(true|false)$/i.test(text)) throw invalid(`${key} must be true or false, not "${text}"`);
    return text.toLowerCase() === 'true';
  }

  startingWith(prefix: string): string[] {
    return [...this].filter(([key]) => key.startsWith(prefix)).map(([, value]) => value);
  }
}

/** What can be changed once a volume exists. */
export interface Attributes {
  type?: VolumeType;
  iops?: number;
  iopsPerGb?: number;
  throughput?: number;
  setTags: Tags;
  removeTags: string[];
}

function typeOf(given: CaseInsensitiveParameters): VolumeType | undefined {
  const text = given.get('type') ?? given.get('volumetype');
  const type = TYPES.find((known) => known === text?.toLowerCase());
  if (text && !type) throw invalid(`type must be one of ${TYPES.join(', ')}, not "${text}"`);
  return type;
}

export function attributesOf(given: CaseInsensitiveParameters, metadata = given): Attributes {
  const [iops, iopsPerGb] = [given.count('iops'), given.count('iopspergb')];
  if (iops && iopsPerGb) throw invalid('give iops or iopsPerGB, not both');
  const setTags = new Map(given.startingWith('tagspecification').map((text) => userTag(...splitTag(text), metadata)));
  const followSize = given.flag('allowautoiopsincreaseonmodify');
  if (followSize !== undefined) setTags.set(TAG.iopsFollowSize, String(followSize));
  if (iopsPerGb) setTags.set(TAG.iopsPerGb, String(iopsPerGb));
  // Explicit IOPS remove the tag of the ratio, or a later expansion would change the IOPS that the class names.
  const removeTags = [...given.startingWith('tagdeletion').map(userKey), ...(iops ? [TAG.iopsPerGb] : [])];
  return { type: typeOf(given), iops, iopsPerGb, throughput: given.count('throughput'), setTags, removeTags };
}

export function retagged(tags: Tags, { setTags, removeTags }: Attributes): Tags {
  return new Map([...[...tags].filter(([key]) => !removeTags.includes(key)), ...setTags]);
}

import { attributesClassesOf, storageClassOf } from '../../lib/kube/claims.ts';
import type { Kube } from '../../lib/kube/client.ts';
import type { Claim, KubeObject } from '../../lib/kube/objects.ts';
import { attributesClasses, storageClasses } from '../../lib/kube/resources.ts';
import { type Amounts, larger, parseAmount } from './amounts.ts';
import { PARAMETER_PREFIX } from './names.ts';

/** Each class's parameters, under a label such as `StorageClass "gp3"`. */
export type Classes = ReadonlyMap<string, Record<string, string>>;

export interface Priced {
  usage: Amounts;
  /** Why the usage may be too low. */
  problems: string[];
}

const NUMBER = /^\+?(\d{1,20}(\.\d{0,20})?|\.\d{1,20})([kMGTPE]|[KMGTPE]i|[eE]\d{1,2})?$/;

const label = (kind: string, name: string): string => `${kind} "${name}"`;

export async function readClasses(kube: Kube): Promise<Classes> {
  const lists = [storageClasses, attributesClasses].map(async (resource) => {
    const classes = await kube.list<KubeObject & { parameters?: Record<string, string> }>(resource);
    return classes.map(({ metadata, parameters = {} }) => [label(resource.kind, metadata.name), parameters] as const);
  });
  return new Map((await Promise.all(lists)).flat());
}

/** The states that a claim's volume is or may come to be in, each as the classes to ask in turn. */
export function classChains(claim: Claim): string[][] {
  const storageClass = storageClassOf(claim);
  const base = storageClass ? [label(storageClasses.kind, storageClass)] : [];
  const chains = attributesClassesOf(claim).map((name) => [label(attributesClasses.kind, name), ...base]);
  const stillOnBase = claim.status?.phase === 'Bound' && !claim.status.currentVolumeAttributesClassName;
  return chains.length === 0 || stillOnBase ? [...chains, base] : chains;
}

/** Drivers such as EBS's read keys in any case, so `IOPS` must not slip past a limit on `iops`. */
export function spellingsOf(key: string, parameters: Record<string, string>): [string, string][] {
  return Object.entries(parameters).filter(([name]) => name.toLowerCase() === key.toLowerCase());
}

/** The first class to set `key` decides. A string says why there is no answer. */
function lookUp(key: string, chain: string[], classes: Classes): bigint | string {
  for (const name of chain) {
    const parameters = classes.get(name);
    if (!parameters) return `${name} does not exist`;
    const values = spellingsOf(key, parameters).map(([, value]) => value);
    if (!values.every((value) => NUMBER.test(value))) return `the parameter ${key} of ${name} is not a number`;
    if (values.length > 0) return values.map(parseAmount).reduce(larger);
  }
  return 0n;
}

/** A claim costs the largest of its current, target and wanted class, so a half-applied change frees nothing. */
export function parameterUsage(claim: Claim, keys: readonly string[], classes: Classes): Priced {
  const usage = new Map<string, bigint>();
  const problems: string[] = [];
  for (const key of keys) {
    const values = classChains(claim).map((chain) => lookUp(key, chain, classes));
    usage.set(PARAMETER_PREFIX + key, values.filter((value) => typeof value === 'bigint').reduce(larger, 0n));
    problems.push(...values.filter((value) => typeof value === 'string'));
  }
  return { usage, problems: [...new Set(problems)] };
}

import type { Sidecar } from '../../../lib/adoption/election.ts';
import type { DriverSettings } from '../../../lib/config/driver.ts';
import { type CheckResult, fault, warning } from '../../../lib/health/check.ts';
import type { Pod } from '../../../lib/kube/objects.ts';

/** One container's flags, by name without the dashes. A switch that stands alone has the value `true`. */
export type Flags = ReadonlyMap<string, string>;

/** The driver's setting that does what a sidecar's flag does. */
interface Counterpart {
  setting: keyof DriverSettings;
  /** The sidecar's own default. */
  unset: string | boolean;
  /** A difference would give a volume another name, other tags or another file system. */
  strict?: boolean;
}

const COUNTERPARTS: Record<Sidecar['program'], Record<string, Counterpart>> = {
  'csi-provisioner': {
    'volume-name-prefix': { setting: 'volumeNamePrefix', unset: 'pvc', strict: true },
    'volume-name-uuid-length': { setting: 'volumeNameUuidLength', unset: '-1', strict: true },
    'default-fstype': { setting: 'defaultFsType', unset: '', strict: true },
    'extra-create-metadata': { setting: 'extraCreateMetadata', unset: false, strict: true },
    'strict-topology': { setting: 'strictTopology', unset: false },
    'immediate-topology': { setting: 'immediateTopology', unset: true },
    'controller-publish-readonly': { setting: 'controllerPublishReadonly', unset: false },
    'prevent-volume-mode-conversion': { setting: 'preventVolumeModeConversion', unset: true },
  },
  'csi-resizer': {
    'extra-modify-metadata': { setting: 'extraModifyMetadata', unset: false },
    'handle-volume-inuse-error': { setting: 'handleVolumeInUseError', unset: true },
  },
};

const WITHOUT_COUNTERPART: Record<string, string> = {
  'enable-capacity': 'Stowage publishes no CSIStorageCapacity objects',
  'node-deployment': 'Stowage calls one endpoint for each driver',
};

/** These flags affect only the sidecar's own process or its rate of work, and no volume. */
const HARMLESS =
  /^(v|vmodule|log.*|alsologtostderr|stderrthreshold|csi-address|kubeconfig|master|timeout|retry-interval-.*|resync-period|snapshot-orphan-sweep-interval|worker-threads|workers|cloning-protection-threads|kube-api-.*|leader-election.*|http-endpoint|metrics-.*|enable-pprof|automaxprocs|feature-gates|capacity-.*|node-deployment-.*)$/;

/** Go gives a boolean flag a value only after `=`. */
const SWITCHES = [
  'leader-election',
  ...Object.keys(WITHOUT_COUNTERPART),
  ...Object.values(COUNTERPARTS)
    .flatMap((counterparts) => Object.entries(counterparts))
    .flatMap(([flag, { unset }]) => (typeof unset === 'boolean' ? flag : [])),
];

/** These hold `key=value` pairs, and a repeat adds to them. Of any other flag, the last one counts. */
const MAPS = ['extra-tags', 'feature-gates'];

/** As Kubernetes' map flags are read: keys and values are trimmed, and a later key replaces an earlier one. */
function pairsIn(text = ''): Map<string, string | undefined> {
  const pairs = text.split(',').filter(Boolean);
  return new Map(
    pairs.map((pair) => {
      const [key = '', value] = pair.split(/=(.*)/s);
      return [key.trim(), value?.trim()];
    }),
  );
}

/** As the kubelet does it: `$$` is a dollar sign, and a name without a known value stays as it is. */
const expand = (text: string, values: ReadonlyMap<string, string | undefined>): string =>
  text.replace(/\$\$|\$\(([^)]*)\)/g, (whole, name) => (whole === '$$' ? '$' : (values.get(name) ?? whole)));

/** As Go reads a boolean flag. */
export const isTrue = (value: string | undefined): boolean => /^(1|t|true)$/i.test(value ?? '');

/** Reads `-a=b`, `--a b` and `--a`, with `$(NAME)` filled in from the container's literal environment. */
export function flagsOf({ command = [], args = [], env = [] }: Pod['spec']['containers'][number]): Flags {
  const values = new Map<string, string | undefined>();
  for (const { name, value } of env) values.set(name, value && expand(value, values));
  const words = [...command, ...args].map((word) => expand(word, values));
  const flags = new Map<string, string>();
  for (const [index, word] of words.entries()) {
    const [, name = '', value] = /^--?([a-zA-Z][^=]*)(?:=(.*))?$/s.exec(word) ?? [];
    const next = words[index + 1];
    const takesNext = next !== undefined && !/^--?[a-zA-Z]/.test(next) && !SWITCHES.includes(name);
    const given = value ?? (takesNext ? next : 'true');
    if (name) flags.set(name, MAPS.includes(name) && flags.has(name) ? `${flags.get(name)},${given}` : given);
  }
  return flags;
}

/** A `$(NAME)` that is left comes from a ConfigMap or a Secret, so the value is not known. */
export const isUnresolved = (value: string | undefined): boolean => value?.includes('$(') ?? false;

function compare(
  flag: string,
  given: string | undefined,
  { setting, unset }: Counterpart,
  settings: DriverSettings,
): string | undefined {
  const theirs = typeof unset === 'boolean' && given !== undefined ? isTrue(given) : (given ?? unset);
  if (String(theirs) === String(settings[setting] ?? unset)) return undefined;
  const source = given === undefined ? `has no --${flag}` : `has --${flag}=${given}`;
  return `${source}, and the setting ${setting} is ${JSON.stringify(settings[setting]) ?? 'unset'}`;
}

/**
 * Returns how a sidecar's flags differ from the driver's settings. A fault means that Stowage would treat a volume
 * differently. Without settings, it finds only the flags that have no counterpart.
 */
export function judgeFlags({ program }: Sidecar, flags: Flags, settings: DriverSettings | undefined): CheckResult[] {
  const results: CheckResult[] = [];
  const counterparts = COUNTERPARTS[program];
  for (const [flag, counterpart] of Object.entries(counterparts)) {
    const difference = settings && compare(flag, flags.get(flag), counterpart, settings);
    const certain = counterpart.strict && !isUnresolved(flags.get(flag));
    if (difference) results.push((certain ? fault : warning)(`${program} ${difference}`));
  }
  for (const [flag, why] of Object.entries(WITHOUT_COUNTERPART)) {
    if (isTrue(flags.get(flag))) results.push(fault(`${program} has --${flag}: ${why}`));
  }
  const isKnown = (flag: string): boolean =>
    Object.hasOwn({ ...counterparts, ...WITHOUT_COUNTERPART }, flag) || HARMLESS.test(flag);
  const unknown = [...flags.keys()].filter((flag) => !isKnown(flag));
  results.push(...unknown.map((flag) => warning(`${program} has --${flag}, which Stowage does not know`)));
  if (isTrue(pairsIn(flags.get('feature-gates')).get('CrossNamespaceVolumeDataSource')))
    results.push(
      fault(`${program} has CrossNamespaceVolumeDataSource: Stowage takes no source from another namespace`),
    );
  return results;
}

/**
 * Native EBS also replaces the EBS CSI driver, so their tags must agree. Otherwise, when one repeats the other's create,
 * EC2 makes a second volume.
 */
export function judgeEbsFlags(flags: Flags, clusterId: string, { extraTags = {} }: DriverSettings): CheckResult[] {
  const results: CheckResult[] = [];
  const differs = (flag: string, how: string, value = flags.get(flag)): void => {
    results.push((isUnresolved(value) ? warning : fault)(`the driver's --${flag} ${how}`));
  };
  const theirId = flags.get('k8s-tag-cluster-id') ?? '';
  if (theirId !== clusterId)
    differs('k8s-tag-cluster-id', `is "${theirId}", and the setting clusterId is "${clusterId}"`);

  const theirs = [...pairsIn(flags.get('extra-tags'))].map(([key, value]) =>
    value === undefined ? key : `${key}=${value}`,
  );
  const ours = Object.entries(extraTags).map((pair) => pair.join('='));
  for (const tag of theirs.filter((each) => !ours.includes(each)))
    differs('extra-tags', `has ${tag}, which the setting extraTags lacks`, tag);
  const onlyOurs = ours.filter((tag) => !theirs.includes(tag));
  if (onlyOurs.length > 0) differs('extra-tags', `lacks ${onlyOurs.join(', ')}, which the setting extraTags has`);
  return results;
}

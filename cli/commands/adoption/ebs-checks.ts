import {
  type Answer,
  type Names,
  PROOF_KIND,
  PROVISION_ENTRIES,
  Proof,
  type Question,
  type VolumeFindings,
} from '../../../functions/pv-save/api.ts';
import type { Adoptable } from '../../../lib/adoption/election.ts';
import type { Parameters } from '../../../lib/backends/backend.ts';
import { locationOf } from '../../../lib/backends/ebs/location.ts';
import { reachTag, tagCommands } from '../../../lib/backends/ebs/reach.ts';
import type { OutOfReach } from '../../../lib/backends/inspector.ts';
import { asCsiClass } from '../../../lib/backends/migration.ts';
import { SECOND } from '../../../lib/clock.ts';
import { count } from '../../../lib/commands/format.ts';
import { mapConcurrently } from '../../../lib/concurrently.ts';
import { errorMessage } from '../../../lib/errors.ts';
import {
  type Check,
  type CheckResult,
  check,
  checkOrWarn,
  fault,
  isFault,
  ok,
  unknown,
  warning,
} from '../../../lib/health/check.ts';
import { snapshotContents, storageClasses } from '../../../lib/kube/resources.ts';
import { listNames } from '../../../lib/list-names.ts';
import type { Target } from '../../target/target.ts';

/** Longer than pv-save spends on any question. */
const ANSWER_WAIT = 90 * SECOND;

/** Has the pv-save function look at EC2. The operator's credentials say nothing of its role, region or account. */
async function askPvSave(target: Target, driver: string, question: Question): Promise<Answer> {
  const { clock } = target;
  const id = target.newId();
  const proof = new Proof(target, id);
  await proof.ask(question);
  try {
    await target.enqueue(PROVISION_ENTRIES.name, [{ type: 'task', kind: PROOF_KIND, namespace: '', name: driver, id }]);
    for (const deadline = clock.now() + ANSWER_WAIT; clock.now() < deadline; await clock.sleep(SECOND / 4)) {
      const answer = (await proof.read())?.answer;
      if (answer) return answer;
    }
    throw new Error('No answer from pv-save. The stack may be of an older release than this command');
  } finally {
    await proof.remove();
  }
}

/** More would fill the screen. */
const MAX_IDS_SHOWN = 10;

function listed({ count: all, names }: Names): string {
  const shown = names.slice(0, 5);
  return `${shown.join(', ')}${all > shown.length ? ` and ${all - shown.length} more` : ''}`;
}

function judgeLocation({ count: all, region, location, missing }: VolumeFindings, driver: string): CheckResult {
  const fix = `Check drivers.${driver}.region, and eks.region and eks.roleArn of the cluster, and deploy.`;
  if (typeof location !== 'string') return fault(`The volumes are elsewhere: ${location.problem}`, fix);
  if (location === 'unknown' && all > 0) {
    return fault(
      `pv-save finds the volume of no PV in ${region}, so that region or its account is not the cluster's: ${listed(missing)}`,
      `${fix} If those volumes are gone, delete their PVs.`,
    );
  }
  if (location === 'unknown')
    return warning(
      `No PV and no Node's instance shows that pv-save calls the cluster's account. It calls ${region}`,
      fix,
    );
  if (missing.count > 0)
    return warning(`pv-save finds no volume in ${region} for ${listed(missing)}`, 'Run stowage audit.');
  return ok(`pv-save finds ${all > 0 ? `the volumes of ${count(all, 'PV')}` : "the Nodes' volumes"} in ${region}`);
}

function howToTag(ids: string[], driver: string, clusterId: string, region: string): Partial<CheckResult> {
  const commands = tagCommands(ids, clusterId, region);
  const how =
    ids.length <= MAX_IDS_SHOWN
      ? `run: ${commands[0]}`
      : `run the commands that this prints: stowage adopt ${driver} -o json | jq -r '.checks[].commands[]?'`;
  return { fix: `With credentials for the cluster's account, ${how}`, commands };
}

function judgeTags(found: VolumeFindings, driver: string, clusterId: string): CheckResult {
  const { region, untagged, foreign, foreignRetained } = found;
  const tag = reachTag(clusterId).join('=');
  if (untagged.count > 0) {
    const detail = `Stowage could not delete, change or clone ${count(untagged.count, 'volume')} without the tag ${tag}: ${listed(untagged)}`;
    return { ...fault(detail), ...howToTag(untagged.names, driver, clusterId, region) };
  }
  const theirs = (names: Names): string =>
    `Stowage could not delete, change or clone the volumes of ${listed(names)}, whose tag names another cluster`;
  const retag = `If that cluster has given them up, set their tag ${tag}.`;
  if (foreign.count > 0) return fault(theirs(foreign), `${retag} Otherwise set those PVs' reclaim policy to Retain.`);
  return foreignRetained.count > 0 ? warning(theirs(foreignRetained), retag) : ok(`No volume lacks ${tag}`);
}

export function judgeVolumes(found: VolumeFindings, driver: string, clusterId: string): Check[] {
  const location = { name: 'region and account', ...judgeLocation(found, driver) };
  return isFault(location) ? [location] : [location, { name: 'volume tags', ...judgeTags(found, driver, clusterId) }];
}

async function volumeChecks(target: Target, driver: string, clusterId: string): Promise<Check[]> {
  const { volumes, problem } = await askPvSave(target, driver, { about: 'volumes' });
  if (!volumes) throw new Error(problem);
  return judgeVolumes(volumes, driver, clusterId);
}

/** A question and its answer share a ledger item, which holds 400 KB. */
const IDS_PER_QUESTION = 5000;

async function findOutOfReach(target: Target, driver: string): Promise<OutOfReach> {
  const named = await target.kube.listAs(snapshotContents, {}, ({ spec, status }) =>
    spec.driver === driver ? (status?.snapshotHandle ?? spec.source?.snapshotHandle) : undefined,
  );
  // A handle that was written by hand may be any text.
  const all = [...new Set(named)].filter((id) => /^snap-\w{1,20}$/.test(id));
  const found: OutOfReach = { region: '', untagged: [], foreign: [] };
  for (let start = 0; start < all.length; start += IDS_PER_QUESTION) {
    const ids = all.slice(start, start + IDS_PER_QUESTION);
    const { snapshots, problem } = await askPvSave(target, driver, { about: 'snapshots', ids });
    if (!snapshots) throw new Error(problem);
    found.region = snapshots.region;
    found.untagged.push(...snapshots.untagged);
    found.foreign.push(...snapshots.foreign);
  }
  return found;
}

/** It only warns: a snapshot may never be restored, and a restore that is denied goes on once the tag is there. */
async function checkSnapshots(target: Target, driver: string, clusterId: string): Promise<CheckResult> {
  const { region, untagged, foreign } = await findOutOfReach(target, driver);
  const tag = reachTag(clusterId).join('=');
  const lose = (ids: string[], why: string): string[] =>
    ids.length > 0 ? [`${count(ids.length, 'snapshot')} ${why}: ${listNames(ids)}`] : [];
  const losses = [...lose(untagged, `without the tag ${tag}`), ...lose(foreign, 'whose tag names another cluster')];
  if (losses.length === 0) return ok(`No snapshot lacks ${tag}`);
  const result = warning(
    `Stowage could not restore ${losses.join('; nor ')}`,
    `If that cluster has given them up, set their tag ${tag}.`,
  );
  return untagged.length > 0 ? { ...result, ...howToTag(untagged, driver, clusterId, region) } : result;
}

const CONCURRENT_TRIALS = 10;

/** The classes that ask for one kind of encryption. */
interface Encryption {
  parameters: Parameters;
  classes: string[];
}

/** A class without encryption is tried too: an account that encrypts by default still gives it the default key. */
function encryptionIn(parameters: Parameters = {}): Parameters {
  const given = new Map(Object.entries(parameters).map(([key, value]) => [key.toLowerCase(), value]));
  const kmsKeyId = given.get('kmskeyid');
  if (kmsKeyId) return { kmsKeyId };
  return given.get('encrypted') === 'true' ? { encrypted: 'true' } : {};
}

async function readEncryptions({ kube }: Target, driver: string): Promise<Encryption[]> {
  const own = (await kube.list(storageClasses)).map(asCsiClass).filter(({ provisioner }) => provisioner === driver);
  const groups = Map.groupBy(own, ({ parameters }) => JSON.stringify(encryptionIn(parameters)));
  return [...groups.values()].map((classes) => ({
    parameters: encryptionIn(classes[0]?.parameters),
    classes: classes.map(({ metadata }) => metadata.name),
  }));
}

function describe({ parameters: { kmsKeyId, encrypted }, classes }: Encryption): string {
  const byDefault = encrypted ? "the account's default key" : "no key, or the account's default";
  return `${listNames(classes)} (${kmsKeyId ?? byDefault})`;
}

/**
 * Has pv-save make and delete a volume for each key. Nothing less shows that it may use one: EC2 asks KMS only after it
 * has answered, and the role may use a key only through EC2.
 */
async function checkKeys(target: Target, driver: string, confirmed: boolean): Promise<CheckResult> {
  const encryptions = await readEncryptions(target, driver);
  if (encryptions.length === 0) return ok('The driver has no StorageClass');
  const volumes = `${count(encryptions.length, 'trial volume')} of 1 GiB`;
  if (!confirmed) return unknown(`With --yes, pv-save first makes and deletes ${volumes}`);

  const trials = await mapConcurrently(encryptions, CONCURRENT_TRIALS, async (encryption) => {
    const { parameters } = encryption;
    const { problem, forbidden } = await askPvSave(target, driver, { about: 'trial', parameters });
    // The role has passed a dry run for an encrypted volume, so the account forbids plain ones, to the EBS driver too.
    const isAccountsRule = forbidden && Object.keys(parameters).length === 0;
    return problem ? [{ text: `${describe(encryption)}: ${problem}`, isAccountsRule }] : [];
  });
  const failures = trials.flat();
  const detail = `The trial volume failed for ${listNames(failures.map(({ text }) => text))}`;
  if (failures.length === 0) return ok(`pv-save made and deleted ${volumes}`);
  if (failures.every(({ isAccountsRule }) => isAccountsRule))
    return warning(detail, 'The account seems to forbid plain volumes. Replace or delete these classes.');
  return fault(
    detail,
    "Put the key's ARN in the stack's kmsKeys, let pv-save's role use it in the key's policy, and deploy. Or delete these classes.",
  );
}

/** The checks that only native EBS needs. It makes no trial volume if one of these, or an `earlier` one, is a fault. */
export async function ebsChecks(
  target: Target,
  driver: Adoptable,
  earlier: Check[],
  confirmed: boolean,
): Promise<Check[]> {
  const faults = earlier.filter(isFault).map(({ name }) => name);
  if (faults.includes('driver')) return [];
  const fix = 'Run stowage doctor.';
  const { clusterId } = locationOf(driver.settings, target.settings.eks);
  const volumes = await volumeChecks(target, driver.name, clusterId).catch((error: unknown) => [
    { name: 'region and account', ...fault(errorMessage(error), fix) },
  ]);
  const read = [...volumes, await checkOrWarn('snapshot tags', () => checkSnapshots(target, driver.name, clusterId))];
  if (faults.length > 0 || volumes.some(isFault)) return read;
  return [...read, await check('KMS keys', fix, () => checkKeys(target, driver.name, confirmed))];
}

import type { Names, VolumeFindings } from '../../../lib/adoption/proofs.ts';
import { reachTag, tagCommands } from '../../../lib/backends/ebs/reach.ts';
import { count } from '../../../lib/commands/format.ts';
import { type Check, type CheckResult, fault, ok, warning } from '../../../lib/health/check.ts';
import type { Target } from '../../target/target.ts';
import { askPvSave } from './ask.ts';

/** More would fill the screen. */
const MOST_IDS_SHOWN = 10;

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

export function howToTag(
  ids: string[],
  driver: string,
  clusterId: string,
  region: string,
): Pick<CheckResult, 'fix' | 'commands'> {
  const commands = tagCommands(ids, clusterId, region);
  const how =
    ids.length <= MOST_IDS_SHOWN
      ? `run: ${commands[0]}`
      : `run the commands that this prints: stowage adopt ${driver} -o json | jq -r '.checks[].commands[]?'`;
  return { fix: `With credentials for the cluster's account, ${how}`, commands };
}

function judgeTags(found: VolumeFindings, driver: string, clusterId: string): CheckResult {
  const { region, untagged, foreign, foreignRetained } = found;
  const tag = reachTag(clusterId).join('=');
  if (untagged.count > 0) {
    const detail = `Stowage could not delete, change or clone ${count(untagged.count, 'volume')} without the tag ${tag}: ${listed(untagged)}`;
    return { result: 'fault', detail, ...howToTag(untagged.names, driver, clusterId, region) };
  }
  const theirs = (names: Names): string =>
    `Stowage could not delete, change or clone the volumes of ${listed(names)}, whose tag names another cluster`;
  const retag = `If that cluster has given them up, set their tag ${tag}.`;
  if (foreign.count > 0) return fault(theirs(foreign), `${retag} Otherwise set those PVs' reclaim policy to Retain.`);
  return foreignRetained.count > 0 ? warning(theirs(foreignRetained), retag) : ok(`No volume lacks ${tag}`);
}

export function judgeVolumes(found: VolumeFindings, driver: string, clusterId: string): Check[] {
  const location = { name: 'region and account', ...judgeLocation(found, driver) };
  return location.result === 'fault'
    ? [location]
    : [location, { name: 'volume tags', ...judgeTags(found, driver, clusterId) }];
}

/** Throws if pv-save cannot tell. */
export async function volumeChecks(target: Target, driver: string, clusterId: string): Promise<Check[]> {
  const { volumes, problem } = await askPvSave(target, driver, { about: 'volumes' });
  if (!volumes) throw new Error(problem);
  return judgeVolumes(volumes, driver, clusterId);
}

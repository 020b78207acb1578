import { reachTag } from '../../../lib/backends/ebs/reach.ts';
import type { OutOfReach } from '../../../lib/backends/inspector.ts';
import { count } from '../../../lib/commands/format.ts';
import { type CheckResult, ok, warning } from '../../../lib/health/check.ts';
import { snapshotContents } from '../../../lib/kube/resources.ts';
import { listNames } from '../../../lib/list-names.ts';
import type { Target } from '../../target/target.ts';
import { askPvSave } from './ask.ts';
import { howToTag } from './ebs-volumes.ts';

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
export async function checkSnapshots(target: Target, driver: string, clusterId: string): Promise<CheckResult> {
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

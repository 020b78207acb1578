import { count, given } from '../../../../lib/commands/format.ts';
import { listNames } from '../../../../lib/list-names.ts';
import { claimOf, ebsVolumeOf, type Inventory } from '../inventory.ts';
import { AUDIT_IGNORE, type Ignored, ignoredOf } from '../marks.ts';
import { CHECK_NAMES, type CheckName } from '../report.ts';
import { countByCheck, type Subject } from './check.ts';

type Found = Pick<Subject, 'identity' | 'namespace'> & { check: CheckName };

/** By each object's UID or EC2 id, the marks that apply to it. A claim, its PV and their EBS volume share theirs. */
function marksById(inventory: Inventory): Map<string, Ignored[]> {
  const marks = new Map<string, Ignored[]>();
  const add = (id: string | undefined, ...found: (Ignored | undefined)[]): void => {
    const some = found.filter((each) => each !== undefined);
    if (id && some.length > 0) marks.set(id, [...(marks.get(id) ?? []), ...some]);
  };
  const { claims, pods, attachments, attributesClasses, namespaces, snapshots, snapshotContents } = inventory;
  const { pvs, ebs, ebsSnapshots, quotas = [] } = inventory;
  for (const objects of [claims, pods, attachments, attributesClasses, namespaces, snapshots, snapshotContents])
    for (const { uid, ignored } of objects?.values() ?? []) add(uid, ignored);
  for (const inEc2 of [ebs?.volumes, ebsSnapshots?.byId])
    for (const { id, ignored } of inEc2?.values() ?? []) add(id, ignored);
  for (const quota of quotas) add(quota.uid, ignoredOf(quota));
  for (const pv of pvs?.values() ?? []) {
    const [claim, volume] = [claimOf(inventory, pv), ebsVolumeOf(inventory, pv)];
    add(pv.uid, pv.ignored, claim?.ignored, volume?.ignored);
    add(claim?.uid, pv.ignored, volume?.ignored);
  }
  return marks;
}

/** Leaves out what `stowage.dev/audit-ignore` covers, on the object or its namespace. The notes say how much that was. */
export function withoutIgnored<T extends Found>(inventory: Inventory, all: T[]): { kept: T[]; notes: string[] } {
  const marks = marksById(inventory);
  const isIgnored = ({ check, identity, namespace }: Found): boolean => {
    // An identity begins with the object's UID or id.
    const own = marks.get(identity.split(' ', 1)[0] ?? '') ?? [];
    return [...own, inventory.namespaces?.get(namespace)?.ignored].some(
      (mark) => mark === true || mark?.includes(check),
    );
  };
  const { kept = [], hidden = [] } = Object.groupBy(all, (each) => (isIgnored(each) ? 'hidden' : 'kept'));
  const { onlyNamespace, unread } = inventory;
  const ignored = hidden.filter(({ namespace }) => !onlyNamespace || namespace === onlyNamespace);
  const named = new Set([...marks.values()].flat().flatMap((mark) => (mark === true ? [] : mark)));
  const unknown = [...named.difference(new Set(CHECK_NAMES))];
  const notes = given([
    ignored.length > 0 && `${AUDIT_IGNORE} hides ${count(ignored.length, 'finding')}: ${countByCheck(ignored)}`,
    unknown.length > 0 &&
      `${AUDIT_IGNORE} takes "true" or names of checks, so these hide nothing: ${listNames(unknown)}`,
    unread.namespaces !== undefined && `Namespaces could not be read, so ${AUDIT_IGNORE} on one has no effect`,
  ]);
  return { kept, notes };
}

import { InputError } from '../../../lib/errors.ts';
import { CHECK_NAMES, type CheckName } from '../audit/report.ts';

export const REMOVING_CLAIMS: CheckName[] = ['unused-claim', 'statefulset-leftover'];

export const CLAIM_CHECKS: CheckName[] = [...REMOVING_CLAIMS, 'cheaper-type'];

/** The checks that have a fix that changes anything. */
const FIXABLE: CheckName[] = [...CLAIM_CHECKS, 'released-volume', 'available-volume', 'leaked-volume', 'shared-volume'];

/** A finding, as `CHECK/UID`. An EBS volume's id stands for its UID. */
export interface FindingName {
  check: CheckName;
  identity: string;
}

export const nameOf = ({ check, identity }: FindingName): string => `${check}/${identity}`;

export function parseCheck(text: string): CheckName {
  const check = FIXABLE.find((name) => name === text);
  if (check) return check;
  const problem = CHECK_NAMES.some((name) => name === text)
    ? `no fix for ${text} changes anything`
    : `there is no check "${text}"`;
  throw new InputError(`${problem}. stowage fix takes ${FIXABLE.join(', ')}`);
}

export function parseFinding(text: string): FindingName {
  const [, check, identity] = /^([^/]+)\/([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|vol-[0-9a-f]+)$/.exec(text) ?? [];
  if (check && identity) return { check: parseCheck(check), identity };
  const forAll = FIXABLE.some((name) => name === text) ? `. For all of that check, give --check ${text}` : '';
  throw new InputError(`expected CHECK/UID, as in the fix that stowage audit prints, not "${text}"${forAll}`);
}

import { errorMessage } from '../../../../lib/errors.ts';
import { type CheckResult, isFault, warning } from '../../../../lib/health/check.ts';

/** A deploy's checks return only faults, which stop it, and warnings. */
export const describeResult = (found: CheckResult): string =>
  `${isFault(found) ? 'Refused' : 'Warning'}: ${found.detail}.\n  ${found.fix}.`;

/** A check that cannot be made does not stop the deploy. */
export const orWarn = (what: string, check: () => Promise<CheckResult[]>): Promise<CheckResult[]> =>
  check().catch((error: Error) => [
    warning(
      `${what} could not be checked: ${errorMessage(error.cause ?? error).split('\n')[0]}`,
      'See to the prerequisites in docs/install.md yourself',
    ),
  ]);

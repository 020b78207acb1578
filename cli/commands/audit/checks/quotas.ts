import type { QuotaAmount } from '../../../../functions/quota/api.ts';
import type { CheckName, Severity } from '../report.ts';
import { type AuditCheck, about, defineCheck } from './check.ts';

function quotaCheck(
  name: CheckName,
  severity: Severity,
  describe: (amount: QuotaAmount) => string | undefined,
): AuditCheck {
  return defineCheck(name, { needs: ['quotas'] }, ({ quotas }, { fixes, skip }) =>
    quotas.flatMap((quota) => {
      for (const reason of quota.uncounted) skip(`in part: ${reason}`);
      const message = quota.amounts.flatMap((amount) => describe(amount) ?? []).join('. ');
      if (!message) return [];
      // A quota's status always lags a little. It has drifted only if the second reading finds the same version, wrong
      // by the same amount.
      const identity = name === 'quota-drift' ? `${quota.uid} ${quota.resourceVersion} ${message}` : quota.uid;
      const fix = fixes.describe('resourcequota', quota);
      return { ...about('ResourceQuota', quota), identity, severity, message, fix };
    }),
  );
}

export const quotaExceeded = quotaCheck('quota-exceeded', 'warning', ({ name, real, limit, exceeded }) =>
  exceeded ? `${name} is really ${real}, over the limit of ${limit}` : undefined,
);

export const quotaDrift = quotaCheck('quota-drift', 'info', ({ name, real, reported }) =>
  reported !== undefined && reported !== real
    ? `${name} is really ${real}, and the status says ${reported}`
    : undefined,
);

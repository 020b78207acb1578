import * as z from 'zod';
import { AGE_COLUMN, type CustomResourceSpec } from '../../../lib/kube/custom-resource.ts';
import { resourceList, scopeFields } from './shared-quota.ts';

const status = z
  .object({
    enforced: z.boolean().describe('Whether admission holds creates to it.'),
    hard: resourceList.describe('The limits in force.'),
    used: resourceList.describe(
      'The usage of all that share it, in any namespace or cluster, with their reservations.',
    ),
    left: resourceList.describe('What is left for all of them. A name that could not be counted is missing.'),
    usedHere: resourceList.describe("This namespace's part of the usage."),
  })
  .partial();

export const appliedSharedQuotaCrd: CustomResourceSpec = {
  schema: z
    .object({ spec: z.object(scopeFields).optional(), status: status.optional() })
    .describe('Shows a namespace a SharedQuota that binds it. Stowage writes it, and admission never reads it.'),
  columns: [
    { name: 'Left', type: 'string', jsonPath: '.status.left' },
    { name: 'Hard', type: 'string', jsonPath: '.status.hard' },
    { name: 'Enforced', type: 'boolean', jsonPath: '.status.enforced' },
    { name: 'Used here', type: 'string', jsonPath: '.status.usedHere', priority: 1 },
    AGE_COLUMN,
  ],
};

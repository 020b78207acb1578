import * as z from 'zod';
import {
  AGE_COLUMN,
  type CustomResourceSpec,
  int64,
  KEYED_BY_TYPE,
  validations,
} from '../../../lib/kube/custom-resource.ts';
import { isLimitNameInCel } from './limit-names.ts';

const ATOMIC = { 'x-kubernetes-map-type': 'atomic' };
const VALUES_FIT_OPERATOR = {
  'In and NotIn need values, and the other operators take none':
    "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
};

const DNS_LABEL = '[a-z0-9]([-a-z0-9]*[a-z0-9])?';
const QUALIFIED_NAME = `^(${DNS_LABEL}([.]${DNS_LABEL})*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$`;

/** CEL's own `format.qualifiedName()` is refused before Kubernetes 1.32. */
const isQualifiedName = (text: string): string => `${text}.matches('${QUALIFIED_NAME}') && ${text}.indexOf('/') <= 253`;

const operator = z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']);
const labelValue = z
  .string()
  .max(63)
  .regex(/^([A-Za-z0-9]([-\w.]*[A-Za-z0-9])?)?$/);

const labelRequirement = z
  .object({ key: z.string().max(317), operator, values: z.array(labelValue).max(500).optional() })
  .meta(
    validations({
      'the key must be a valid label key': isQualifiedName('self.key'),
      ...VALUES_FIT_OPERATOR,
    }),
  );

const matchLabels = z.record(z.string(), labelValue).meta({
  maxProperties: 32,
  ...validations({
    'every key must be a valid label key': `self.all(key, ${isQualifiedName('key')})`,
  }),
});

const namespaceSelector = z
  .object({ matchLabels, matchExpressions: z.array(labelRequirement).max(32) })
  .partial()
  .meta(ATOMIC)
  .describe(
    'The namespaces that share the budget. An empty selector takes all but kube-system, stowage-system and stowage-trash.',
  );

const quantity = z.unknown().meta({
  'x-kubernetes-int-or-string': true,
  minimum: 0,
  maxLength: 64,
  pattern: /^\+?(\d+(\.\d*)?|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d{1,3})?$/.source,
});

const UNKNOWN_NAMES = 'Stowage counts names such as requests.storage and count/jobs.batch, but not';

const hard = z.record(z.string(), quantity).meta({
  description: "The limits, under ResourceQuota's names or parameters.stowage.dev/<key>.",
  maxProperties: 100,
  'x-kubernetes-validations': [
    {
      rule: `self.all(name, ${isQualifiedName('name')})`,
      message: 'every name must be a qualified name, such as requests.storage or count/jobs.batch',
    },
    {
      // A name that is already stored may stay. The API server's own ratcheting would excuse it only while all of
      // `hard` is unchanged, and on older versions not in a write of the status.
      rule: `self.all(name, (oldSelf.hasValue() && name in oldSelf.value()) || ${isLimitNameInCel('name')})`,
      optionalOldSelf: true,
      messageExpression: `'${UNKNOWN_NAMES} %s'.format([self.filter(name, !${isLimitNameInCel('name')})])`,
      message: `${UNKNOWN_NAMES} one of these`,
    },
  ],
});

const scopeName = z.enum([
  'Terminating',
  'NotTerminating',
  'BestEffort',
  'NotBestEffort',
  'PriorityClass',
  'CrossNamespacePodAffinity',
  'VolumeAttributesClass',
]);

const scopeRequirement = z
  .object({ scopeName, operator, values: z.array(z.string().max(253)).max(500).optional() })
  .meta(
    validations({
      ...VALUES_FIT_OPERATOR,
      'this scope takes only the operator Exists':
        "self.operator == 'Exists' || self.scopeName in ['PriorityClass', 'VolumeAttributesClass']",
    }),
  );

export const scopeFields = {
  scopes: z.array(scopeName).max(7).describe('Count only the objects that are in all of these scopes.').optional(),
  scopeSelector: z
    .object({ matchExpressions: z.array(scopeRequirement).max(32).optional() })
    .meta({ ...ATOMIC, description: 'Count only the objects that meet all of these expressions.' })
    .optional(),
};

const spec = z.object({
  namespaceSelector,
  hard,
  ...scopeFields,
  pool: z
    .string()
    .max(63)
    .regex(/^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$/)
    .describe('Quotas that name the same pool, in any cluster of one Stowage deployment, share one budget.')
    .optional(),
});

export const resourceList = z.record(z.string(), z.string());
const member = z.object({ cluster: z.string(), name: z.string(), hard: resourceList, used: resourceList }).partial();

const condition = z.object({
  type: z.string(),
  status: z.string(),
  reason: z.string().optional(),
  message: z.string().optional(),
  lastTransitionTime: z.string().meta({ format: 'date-time' }).optional(),
});

const status = z
  .object({
    observedGeneration: int64,
    hard: resourceList.describe('The limits in force. In a pool, the smallest that any member sets.'),
    used: resourceList.describe("The usage of the objects in this cluster's selected namespaces."),
    reserved: resourceList.describe('Held for admitted writes that have not been seen to land.'),
    namespaces: z
      .array(z.object({ namespace: z.string(), used: resourceList }).partial())
      .describe("Each selected namespace's share, for the first 500 by name, or as many as fit in 512 KiB."),
    pool: z
      .object({ name: z.string(), used: resourceList, reserved: resourceList, members: z.array(member) })
      .partial()
      .describe("The sums over all members of the pool, and each member's share."),
    conditions: z.array(condition).meta(KEYED_BY_TYPE),
  })
  .partial()
  .describe('Appears once the quota is enforced.');

export const sharedQuotaCrd: CustomResourceSpec = {
  schema: z
    .object({ spec, status: status.optional() })
    .describe('Limits the sum of usage over several namespaces and, in a pool, over several clusters.'),
  columns: [
    { name: 'Pool', type: 'string', jsonPath: '.spec.pool' },
    { name: 'Used', type: 'string', jsonPath: '.status.used' },
    { name: 'Hard', type: 'string', jsonPath: '.status.hard' },
    AGE_COLUMN,
  ],
};

import * as z from 'zod';
import { SYSTEM_NAMESPACE } from '../../lib/config/schema.ts';
import {
  AGE_COLUMN,
  type CustomResourceSpec,
  int64,
  KEYED_BY_TYPE,
  validations,
} from '../../lib/kube/custom-resource.ts';

const text = (most: number): z.ZodString => z.string().min(1).max(most);

const spec = z
  .object({
    storageProviderEndpoint: z
      .string()
      .max(260)
      .meta({
        description: "The provider's gRPC service, as host:port.",
        ...validations({
          'must be host:port':
            "self.matches('^([a-zA-Z0-9]([-.a-zA-Z0-9]*[a-zA-Z0-9])?|[[][0-9a-fA-F:.]+[]]):[1-9][0-9]{0,4}$') " +
            "&& int(self.substring(self.lastIndexOf(':') + 1)) <= 65535",
        }),
      }),
    onboardingTicket: text(16384)
      .describe("The provider's one-time ticket. Whoever can read this object can read it.")
      .optional(),
    onboardingTicketSecretRef: z
      .object({
        name: text(253),
        namespace: text(63).describe('Defaults to spec.namespace.').optional(),
        key: text(253).default('ticket'),
      })
      .describe('The Secret that holds the ticket. It is not needed once status.id is set.')
      .optional(),
    caBundle: z
      .string()
      .max(262144)
      .meta({
        description: 'Base64 of the PEM certificates that verify the provider. Defaults to the public authorities.',
        format: 'byte',
      })
      .optional(),
    clientVersion: text(64)
      .describe('The version to report. A provider may insist on its own major and minor version.')
      .optional(),
    namespace: z
      .string()
      .max(63)
      .regex(/^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/)
      .meta(validations({ 'is immutable': 'self == oldSelf' }))
      .describe("Where the provider's Secrets go. Volumes refer to them there, so it cannot be changed.")
      .default(SYSTEM_NAMESPACE),
  })
  .meta(
    validations({
      'needs exactly one of onboardingTicket and onboardingTicketSecretRef':
        'has(self.onboardingTicket) != has(self.onboardingTicketSecretRef)',
    }),
  );

/** The spec as the API server returns it, with its defaults filled in. */
export type StorageClientSpec = z.output<typeof spec>;

const condition = z.object({
  type: z.string(),
  status: z.enum(['True', 'False', 'Unknown']),
  reason: z.string(),
  message: z.string(),
  lastTransitionTime: z.string().meta({ format: 'date-time' }),
  observedGeneration: int64.optional(),
});

const objectRef = z.object({ kind: z.string(), namespace: z.string(), name: z.string() }).partial();
const objectStatuses = z.array(objectRef.extend({ reason: z.string(), message: z.string() }).partial());
const names = z.array(z.string());

const status = z
  .object({
    phase: z.string().describe('Initializing, Connected, Disconnected or Offboarding.'),
    id: z.string().describe('The id by which the provider knows this client.'),
    inMaintenanceMode: z.boolean(),
    conditions: z.array(condition).meta(KEYED_BY_TYPE),
    applied: z.array(objectRef).describe("The provider's objects that were as it wants them at the last sync."),
    skipped: objectStatuses.describe("The provider's objects that were not applied, and why."),
    retained: objectStatuses.describe('Objects that stay although the provider does not send them, and why.'),
    guardedClasses: names.describe(
      'The classes whose users hold up deletion, as Kind/name. A withdrawn one stays while it has users.',
    ),
    adoptedNamespaces: names.describe('Other namespaces in which objects were adopted from a StorageClaim.'),
    blockedBy: names.describe('The first 50 users that deletion waits for.'),
  })
  .partial();

const READY = '.status.conditions[?(@.type=="Ready")]';

export const storageClientCrd: CustomResourceSpec = {
  schema: z
    .object({ spec, status: status.optional() })
    .describe(
      "Brings a storage provider's classes and Secrets into the cluster, and guards them while they are in use.",
    ),
  categories: ['stowage'],
  columns: [
    { name: 'Phase', type: 'string', jsonPath: '.status.phase' },
    { name: 'Ready', type: 'string', jsonPath: `${READY}.status` },
    { name: 'Reason', type: 'string', jsonPath: `${READY}.reason` },
    { name: 'Provider', type: 'string', jsonPath: '.spec.storageProviderEndpoint' },
    { name: 'Consumer', type: 'string', jsonPath: '.status.id', priority: 1 },
    { name: 'Maintenance', type: 'boolean', jsonPath: '.status.inMaintenanceMode', priority: 1 },
    AGE_COLUMN,
  ],
};

import * as z from 'zod';
import { savedClaim } from '../../../lib/hold/saved-claim.ts';
import type { CustomResourceSpec } from '../../../lib/kube/custom-resource.ts';

const manifest = savedClaim.extend({
  spec: z.object({}).meta({ 'x-kubernetes-preserve-unknown-fields': true }),
});

const status = z.object({
  claim: manifest.describe('The deleted claim, as a restore makes it again.'),
  volume: z
    .object({
      capacity: z.object({ storage: z.string() }),
      accessModes: z.array(z.string()),
      volumeMode: z.string(),
      storageClassName: z.string(),
      volumeAttributesClassName: z.string(),
      persistentVolumeReclaimPolicy: z.string(),
    })
    .partial()
    .describe("The fields of the PV's spec that a claim has to fit, and its reclaim policy."),
  deletedAt: z.string().describe('When the claim went.'),
  expiresAt: z.string().optional().describe('When the volume leaves the trash. Without it, it stays.'),
  keepMs: z.number().optional().describe('The keep time that the claim had, in milliseconds.'),
});

export const trashedVolumeCrd: CustomResourceSpec = {
  schema: z
    .object({ status })
    .describe(
      "Shows a namespace one of its volumes in the trash, under its PV's name. Stowage writes it, and no restore or expiry rests on it.",
    ),
  columns: [
    { name: 'Claim', type: 'string', jsonPath: '.status.claim.metadata.name' },
    { name: 'Size', type: 'string', jsonPath: '.status.volume.capacity.storage' },
    { name: 'Deleted', type: 'date', jsonPath: '.status.deletedAt' },
    { name: 'Expires', type: 'string', jsonPath: '.status.expiresAt' },
  ],
};

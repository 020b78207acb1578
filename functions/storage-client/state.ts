import * as z from 'zod';

/** The ledger entry's state, from sending the ticket until the consumer's id is in the status. */
export const onboarding = z.object({
  /** Absent while the provider's answer is unknown. */
  id: z.string().optional(),
});

export type Onboarding = z.infer<typeof onboarding>;

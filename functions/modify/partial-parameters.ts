import * as z from 'zod';
import type { Claim, PersistentVolume } from '../../lib/kube/objects.ts';

/**
 * The annotation in which a PV lists the parameters that failed changes sent, and that no later change has set again.
 * Its volume may have any of them, whatever its class says.
 */
export const PARTIAL_PARAMETERS = 'stowage.dev/partial-parameters';

/** The condition by which a claim shows that its PV has that annotation. */
export const PARTIALLY_MODIFIED = 'PartiallyModified';

export const partialMessageOf = ({ status }: Claim): string | undefined =>
  status?.conditions?.find(({ type }) => type === PARTIALLY_MODIFIED)?.message;

const Stored = z.record(z.string(), z.string());

/** Empty if the PV has no such annotation, or one that cannot be read. */
export function partialParametersOf({ metadata }: PersistentVolume): Record<string, string> {
  const text = metadata.annotations?.[PARTIAL_PARAMETERS];
  try {
    return text ? Stored.parse(JSON.parse(text)) : {};
  } catch {
    return {};
  }
}

/** As a merge patch, which removes the annotation if there are no parameters. */
export function partialAnnotation(parameters: Record<string, string>): Record<string, string | null> {
  return { [PARTIAL_PARAMETERS]: Object.keys(parameters).length > 0 ? JSON.stringify(parameters) : null };
}

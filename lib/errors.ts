/** Something that a user wrote is wrong or missing. The message says what, and is fit to show as it is. */
export class InputError extends Error {
  override name = 'InputError';
}

export function errorMessage(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return error.errors.map(errorMessage).join('; ');
  return error instanceof Error ? error.message || error.name : String(error);
}

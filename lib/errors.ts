/** Something that a user wrote is wrong or missing. The message says what, and is fit to show as it is. */
export class InputError extends Error {
  override name = 'InputError';
}

export function errorMessage(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return error.errors.map(errorMessage).join('; ');
  return error instanceof Error ? error.message || error.name : String(error);
}

/** For `.catch`: an error of one of these kinds becomes `undefined`. */
export function ignoring(...kinds: ((error: unknown) => boolean)[]): (error: unknown) => undefined {
  return (error) => {
    if (!kinds.some((is) => is(error))) throw error;
  };
}

/** Takes only the message, the stack and the causes: an error's other fields may hold a request, and so a secret. */
function stacksOf(error: unknown): string[] {
  if (!(error instanceof Error)) return error === undefined ? [] : [String(error)];
  const inner = error instanceof AggregateError ? error.errors : [error.cause];
  return [error.stack ?? error.message, ...inner.flatMap(stacksOf)];
}

/** The fields with which an error is logged. */
export function errorFields(error: unknown): { error: string; stack?: string; cause?: string } {
  const [stack, ...causes] = stacksOf(error);
  return { error: errorMessage(error), stack, cause: causes.join('\n') || undefined };
}

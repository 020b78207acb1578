export type Outcome =
  | { kind: 'done' }
  /** Look again after `ms`. Of the key's messages in this batch, `keep` sleeps; by default the first. */
  | { kind: 'wait'; ms: number; reason: string; keep?: string }
  /** It failed. Without `ms` the wait grows with the message's receive count. */
  | { kind: 'retry'; reason: string; ms?: number }
  /** It failed, and only a change to the object can help. */
  | { kind: 'stop'; reason: string };

export const done: Outcome = { kind: 'done' };
export const wait = (ms: number, reason: string, keep?: string): Outcome => ({ kind: 'wait', ms, reason, keep });
export const retry = (reason: string, ms?: number): Outcome => ({ kind: 'retry', reason, ms });
export const stop = (reason: string): Outcome => ({ kind: 'stop', reason });

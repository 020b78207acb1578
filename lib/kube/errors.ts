import { ignoring } from '../errors.ts';

export interface Status {
  code?: number;
  reason?: string;
  message?: string;
  /** A list that expired between two pages offers a token with which to go on inconsistently. */
  metadata?: { continue?: string };
  details?: {
    name?: string;
    retryAfterSeconds?: number;
    causes?: { reason?: string; field?: string; message?: string }[];
  };
}

/** A webhook's path may be `/<name>/<secret>`, which the API server quotes in a failed call or an invalid configuration. */
const WEBHOOK_SECRET = /(?<=\/[a-z-]+\/)[0-9a-f]{32}/g;

/** The API server answered, with a failure. */
export class KubeError extends Error {
  override name = 'KubeError';
  readonly code: number;
  readonly status: Status;

  constructor(code: number, status: Status) {
    const message = status.message?.replaceAll(WEBHOOK_SECRET, '[redacted]');
    super(message || `the API server answered ${code}`);
    this.code = code;
    this.status = { ...status, message };
  }

  /** Proxies and load balancers answer in plain text. */
  static fromResponse(code: number, body: string): KubeError {
    try {
      return new KubeError(code, JSON.parse(body) ?? {});
    } catch {
      return new KubeError(code, { message: `the API server answered ${code}: ${body.slice(0, 200).trim()}` });
    }
  }
}

const hasCode = (error: unknown, code: number): error is KubeError => error instanceof KubeError && error.code === code;

export const isNotFound = (error: unknown): boolean => hasCode(error, 404);
export const isForbidden = (error: unknown): boolean => hasCode(error, 403);
export const isGone = (error: unknown): error is KubeError & { code: 410 } => hasCode(error, 410);
export const isThrottled = (error: unknown): boolean => hasCode(error, 429);
export const isAlreadyExists = (error: unknown): boolean =>
  hasCode(error, 409) && error.status.reason === 'AlreadyExists';
export const isNamespaceTerminating = (error: unknown): boolean =>
  hasCode(error, 403) && Boolean(error.status.details?.causes?.some(({ reason }) => reason === 'NamespaceTerminating'));
export const isConflict = (error: unknown): boolean => hasCode(error, 409) && !isAlreadyExists(error);

/** A write that failed this way was not applied, and never will be. After any other failure it may have been. */
export const isRefusal = (error: unknown): boolean =>
  error instanceof KubeError && error.code >= 400 && error.code < 500 && error.code !== 408;

export const ignoreNotFound = ignoring(isNotFound);
export const ignoreAlreadyExists = ignoring(isAlreadyExists);

/** Runs `work` again after a conflict, at most `retries` times. */
export async function retryOnConflict<T>(retries: number, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (retries === 0 || !isConflict(error)) throw error;
    return retryOnConflict(retries - 1, work);
  }
}

/** The API server did not answer. A write may have landed all the same. */
export class NoAnswerError extends Error {
  override name = 'NoAnswerError';
}

/** Nothing listened at the API server's address, as during its restart. A write that failed this way was never sent. */
export const isConnectionRefused = (error: unknown): boolean =>
  error instanceof NoAnswerError && (error.cause as NodeJS.ErrnoException | undefined)?.code === 'ECONNREFUSED';

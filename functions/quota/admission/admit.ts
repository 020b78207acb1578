import { SECOND } from '../../../lib/clock.ts';
import { isOffIn } from '../../../lib/config/schema.ts';
import { errorMessage, InputError } from '../../../lib/errors.ts';
import type { Runtime } from '../../../lib/runtime/ports.ts';
import {
  ADMISSION_FORMAT,
  type AdmissionEvent,
  type AdmissionResult,
  unavailable,
} from '../../../lib/runtime/webhook.ts';
import { waitAtMost } from '../../../lib/timeouts.ts';
import { awaitReconciler } from '../webhook-config/last-sync.ts';
import { LIMITING_KINDS } from '../webhook-config/rules.ts';
import { Batch } from './batch.ts';
import { screen } from './decide.ts';
import { type Review, resourceNameOf } from './review.ts';

/** The API server gives a webhook ten seconds. This leaves some for the requests that wait behind this batch. */
const MAX_CHECK_TIME = 6 * SECOND;
/** Lambda freezes a function once it has answered, so denied requests' reservations are removed before that. */
const RELEASE_TIME = SECOND / 2;

/** Waits for `work`, but no longer than `ms`, and then aborts its signal. Returns its error's message, if it failed. */
async function runFor(
  { clock }: Runtime,
  ms: number,
  work: (signal: AbortSignal) => Promise<unknown>,
): Promise<string | undefined> {
  const ended = new AbortController();
  const failure = await waitAtMost(clock, ms, work(ended.signal)).then(() => undefined, errorMessage);
  ended.abort();
  return failure;
}

/**
 * The quota webhook. Each namespace's requests go through a `Batch`, which reads, decides, reserves and answers.
 * When time runs out, a request gets a 403 if it seemed not to fit, and otherwise a 503 that says why.
 */
export async function admit(runtime: Runtime, event: AdmissionEvent): Promise<AdmissionResult> {
  const { v, cluster: name, requests, timeLeft = Infinity } = event;
  if (v !== ADMISSION_FORMAT)
    throw new InputError(`admission event: this release reads only format ${ADMISSION_FORMAT}`);
  const quotaIsOff = isOffIn(runtime.config, name, 'quota');
  const reviews: Review[] = requests.map((request) => ({ request, response: screen(request, quotaIsOff) }));
  const unanswered = (): Review[] => reviews.filter(({ response }) => !response);

  const answerBy = runtime.clock.now() + Math.min(timeLeft, MAX_CHECK_TIME + RELEASE_TIME);
  const checkTime = Math.min(MAX_CHECK_TIME, Math.max(timeLeft - RELEASE_TIME, timeLeft * 0.8));
  const batches: Batch[] = [];
  const check = async (some: Review[], signal: AbortSignal): Promise<void> => {
    if (some.length === 0) return;
    const cluster = await runtime.cluster(name);
    const byNamespace = Map.groupBy(some, ({ request }) => request.namespace ?? '');
    const added = [...byNamespace].map(([namespace, own]) => new Batch(cluster, namespace, own));
    batches.push(...added);
    await Promise.all(added.map((batch) => batch.run(signal)));
  };
  // A new quota is allowed only while the reconciler works, since nothing would enforce it otherwise.
  const { newLimits = [], others = [] } = Object.groupBy(unanswered(), ({ request }) =>
    LIMITING_KINDS.includes(resourceNameOf(request)) ? 'newLimits' : 'others',
  );
  const checkNewLimits = async (signal: AbortSignal): Promise<void> => {
    if (newLimits.length === 0) return;
    await awaitReconciler(runtime, name, signal, (failure) => {
      for (const review of newLimits) review.failure = failure;
    });
    if (newLimits.every(({ failure }) => failure === undefined)) await check(newLimits, signal);
  };
  const failure = await runFor(runtime, checkTime, (signal) =>
    Promise.all([check(others, signal), checkNewLimits(signal)]),
  );

  const timeout = `no answer from the ledger or the API server within ${(checkTime / SECOND).toFixed(1)} s`;
  for (const review of unanswered()) review.failure ??= failure;
  const unchecked = unanswered().map((review) => review.failure ?? timeout);
  if (unchecked.length > 0)
    runtime.log.warn({ cluster: name, error: unchecked[0], unchecked: unchecked.length }, 'admission fell short');
  const responses = reviews.map(({ request, response, onTimeout, failure: why }) => {
    const decided = response ?? (why === undefined ? onTimeout : undefined);
    return decided ?? unavailable(request.uid, `quota could not be checked: ${why ?? timeout}`);
  });

  const release = (): Promise<unknown> => Promise.all(batches.map((batch) => batch.release()));
  const error = await runFor(runtime, answerBy - runtime.clock.now(), release);
  if (error) runtime.log.warn({ cluster: name, error }, 'refused requests hold their room until their deadline');
  const Admitted = responses.filter(({ allowed }) => allowed).length;
  runtime.metrics({ Admitted, Refused: responses.length - Admitted, Unchecked: unchecked.length });
  return { responses };
}

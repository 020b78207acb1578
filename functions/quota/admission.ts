import {
  ADMISSION_FORMAT,
  type AdmissionEvent,
  type AdmissionRequest,
  type AdmissionResponse,
  type AdmissionResult,
  unavailable,
} from '../../lib/admission.ts';
import { SECOND } from '../../lib/clock.ts';
import { enabledConcerns } from '../../lib/config/schema.ts';
import { errorMessage, InputError } from '../../lib/errors.ts';
import type { Runtime } from '../../lib/runtime.ts';
import { Batch, type Ticket } from './batch.ts';
import { allow, answerUnasked, forbid } from './review.ts';
import { isProbe } from './rules.ts';

/** Leaves the requests that wait behind this batch some of the webhook's ten seconds. */
const MOST_TIME = 6 * SECOND;

function answerAtOnce(request: AdmissionRequest): AdmissionResponse | undefined {
  return isProbe(request) ? forbid(request, 'the quota webhook is in effect') : answerUnasked(request);
}

async function answerAll(runtime: Runtime, name: string, tickets: Ticket[], signal: AbortSignal): Promise<void> {
  if (tickets.length === 0) return;
  const cluster = await runtime.cluster(name);
  if (!enabledConcerns(cluster.settings).includes('quota')) {
    for (const ticket of tickets) ticket.answer = allow(ticket.request);
    return;
  }
  const byNamespace = Map.groupBy(tickets, ({ request }) => request.namespace ?? '');
  await Promise.all([...byNamespace].map(([namespace, own]) => new Batch(cluster, namespace, own).run(signal)));
}

/** Answers a batch of reviews, in time. Whatever it could not check it refuses, and says why. */
export async function admit(runtime: Runtime, event: AdmissionEvent): Promise<AdmissionResult> {
  const { v, cluster, requests, timeLeft = MOST_TIME } = event;
  if (v !== ADMISSION_FORMAT)
    throw new InputError(`admission event: this release reads only format ${ADMISSION_FORMAT}`);
  const tickets: Ticket[] = requests.map((request) => ({ request, answer: answerAtOnce(request) }));
  const asking = tickets.filter(({ answer }) => !answer);

  const time = Math.min(timeLeft, MOST_TIME);
  const ended = new AbortController();
  const late = `no answer from the ledger or the API server within ${(time / SECOND).toFixed(1)} s`;
  const failure = await Promise.race([
    answerAll(runtime, cluster, asking, ended.signal).catch(errorMessage),
    runtime.clock.sleep(time, ended.signal).then(() => late),
  ]);
  ended.abort();

  const unchecked = tickets.filter(({ answer }) => !answer);
  if (failure) runtime.log.warn({ cluster, error: failure, unchecked: unchecked.length }, 'admission fell short');
  const responses = tickets.map(({ request, answer, fallback }) => {
    const decided = answer ?? (failure === late ? fallback : undefined);
    return decided ?? unavailable(request.uid, `quota could not be checked: ${failure}`);
  });
  const Admitted = responses.filter(({ allowed }) => allowed).length;
  runtime.metrics({ Admitted, Refused: responses.length - Admitted, Unchecked: unchecked.length });
  return { responses };
}

import { type Answer, Proof, type Question } from '../../../lib/adoption/proofs.ts';
import { MINUTE } from '../../../lib/clock.ts';
import { errorMessage } from '../../../lib/errors.ts';
import { done, type Result } from '../../../lib/runtime/result.ts';
import type { TaskScope } from '../../../lib/runtime/scope.ts';
import { findVolumes } from './find-volumes.ts';
import { openInspector } from './inspector.ts';
import { runTrial } from './trial.ts';

async function look(scope: TaskScope, question: Question): Promise<Answer> {
  if (question.about !== 'snapshots') return { volumes: await findVolumes(scope) };
  const inspector = await openInspector(scope);
  return { snapshots: await inspector.findSnapshots(question.ids, scope.clock.now() + MINUTE) };
}

/** Answers a question of `stowage adopt`. A trial's ledger entry outlives its question. */
export async function prove(scope: TaskScope): Promise<Result> {
  const proof = new Proof(scope, scope.request.id);
  const [asked, entry] = await Promise.all([proof.read(), scope.readEntry()]);
  const open = asked?.answer ? undefined : asked?.question;
  if (entry || open?.about === 'trial') return runTrial(scope, proof, entry);
  if (!open) return done;
  const answer = await look(scope, open).catch((error: unknown) => ({ problem: errorMessage(error) }));
  await proof.answer(open, answer);
  return done;
}

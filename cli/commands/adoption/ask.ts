import { PROOF_KIND, PROVISION_ENTRIES } from '../../../functions/pv-save/api.ts';
import { type Answer, Proof, type Question } from '../../../lib/adoption/proofs.ts';
import { SECOND } from '../../../lib/clock.ts';
import type { Target } from '../../target/target.ts';

/** Longer than pv-save gives any question. */
const PATIENCE = 90 * SECOND;

/** Has pv-save answer, since the operator's credentials say nothing of its role, its region or its account. */
export async function askPvSave(target: Target, driver: string, question: Question): Promise<Answer> {
  const { clock } = target;
  const id = target.newId();
  const proof = new Proof(target, id);
  await proof.ask(question);
  try {
    await target.enqueue(PROVISION_ENTRIES.name, [{ type: 'task', kind: PROOF_KIND, namespace: '', name: driver, id }]);
    for (const deadline = clock.now() + PATIENCE; clock.now() < deadline; await clock.sleep(SECOND / 4)) {
      const answer = (await proof.read())?.answer;
      if (answer) return answer;
    }
    throw new Error('No answer from pv-save. The stack may be of an older release than this command');
  } finally {
    await proof.remove();
  }
}

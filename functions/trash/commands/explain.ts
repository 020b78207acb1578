import { TRASH_FINALIZER } from '../../../lib/api/trash.ts';
import { type Explainer, explainer } from '../../../lib/commands/hooks.ts';
import { isRetained, TRASH_NAMESPACE } from '../../../lib/hold/names.ts';
import { hasFinalizer } from '../../../lib/kube/finalizers.ts';
import { claims } from '../../../lib/kube/resources.ts';
import { readTerms } from '../cover.ts';
import { nextRepair } from '../decide.ts';
import { describeRefusal, whyMisfit, whyNotEntitled } from '../fit.ts';
import { readPair } from '../held.ts';
import { keepTimeText } from '../keep-time.ts';
import { readOffer } from '../restore.ts';

export const explainers: Explainer[] = [
  explainer(claims, async (scope, claim) => {
    const { kube, clock } = scope;
    const { volumeName } = claim.spec;
    if (claim.metadata.namespace === TRASH_NAMESPACE)
      return [`It is a placeholder that holds a volume for Stowage. See stowage explain pv/${volumeName}`];
    const pair = volumeName ? await readPair(kube, volumeName) : {};
    const repair = nextRepair(pair, clock.now());
    if (repair.do === 'tend') {
      const offer = await readOffer(kube, repair.held, claim);
      const refusal = whyNotEntitled(claim, offer) ?? whyMisfit(claim, offer);
      return refusal ? [describeRefusal(offer, refusal)] : [];
    }
    const pv = pair.pv?.spec.claimRef?.uid === claim.metadata.uid ? pair.pv : undefined;
    const { ms, problems } = await readTerms(scope, claim, pv);
    const isCovered = hasFinalizer(claim, TRASH_FINALIZER) && ms > 0 && !(pv && isRetained(pv));
    return [
      ...(isCovered ? [`Once it has gone, its volume stays in the trash for ${keepTimeText(ms)}`] : []),
      ...problems,
    ];
  }),
];

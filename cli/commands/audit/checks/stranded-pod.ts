import { pods } from '../../../../lib/kube/resources.ts';
import { whyStranded } from '../../stranded.ts';
import { firstLabels, pathOf, pvOf } from '../inventory.ts';
import { about, aboutClaim, defineCheck } from './check.ts';

export const strandedPod = defineCheck(
  'stranded-pod',
  { needs: ['unscheduledPods', 'claims', 'pvs'], uses: ['nodes'] },
  (inventory, { now, stuckAfter, fixes, skip }) =>
    inventory.unscheduledPods.flatMap((pod) => {
      // An autoscaler may be about to add a node.
      if (now - pod.createdAt < stuckAfter) return [];
      const placed = pod.claims.flatMap((claimName) => {
        const bound = inventory.claims.get(pathOf({ namespace: pod.namespace, name: claimName }));
        const reach = bound?.phase === 'Bound' && pvOf(inventory, bound)?.reach;
        return reach ? { claim: claimName, reach, bound } : [];
      });
      if (!placed[0]) return [];
      if (inventory.unread.nodes) skip(`in part: ${inventory.unread.nodes}`);
      const message = whyStranded(pod.needs, placed, inventory.nodes);
      if (!message) return [];
      const { storageClass, labels } = aboutClaim(inventory, placed[0].bound);
      return {
        ...about(pods.kind, pod),
        storageClass,
        labels: firstLabels(pod.labels, labels),
        severity: 'warning',
        message,
        since: pod.createdAt,
        fix: fixes.describe('pod', pod),
      };
    }),
);

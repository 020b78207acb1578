import { systemClock } from '../../lib/clock.ts';
import { isEnabled } from '../../lib/config/schema.ts';
import { errorMessage } from '../../lib/errors.ts';
import { events, validatingWebhooks } from '../../lib/kube/resources.ts';
import type { Webhook } from '../../lib/runtime/webhook.ts';
import { trim } from './admission/trim.ts';
import { COUNTING } from './permissions.ts';
import { enforcedNamespaces } from './quota.ts';
import { confirmWebhook } from './webhook-config/enforce.ts';
import { sendProbe } from './webhook-config/probe.ts';
import { servedPaths } from './webhook-config/relay-secret.ts';
import { MAIN_HOOK } from './webhook-config/rules.ts';

export const webhook: Webhook = {
  name: 'quota',
  resource: validatingWebhooks,
  enabled: (settings) => isEnabled(settings, 'quota'),
  // This hook has no rules. The reconciler adds hooks that do, and applying this one again leaves those in place.
  hooks: (clientConfig, settings) => [
    {
      name: MAIN_HOOK,
      clientConfig,
      admissionReviewVersions: ['v1'],
      sideEffects: 'NoneOnDryRun',
      failurePolicy: 'Fail',
      timeoutSeconds: 10,
      namespaceSelector: { matchExpressions: enforcedNamespaces(settings) },
    },
  ],
  servedPaths,
  complete: (kube, settings) => confirmWebhook({ kube, settings, clock: systemClock }),
  probe: (kube) => sendProbe(kube, 0),
  async diagnose(kube) {
    // The webhook shows that it was reached by refusing the probe.
    const answer = await sendProbe(kube, 0).then(() => 'The API server does not call it', errorMessage);
    return answer.includes('denied the request') ? undefined : answer;
  },
  permissions: {
    rbac: [...COUNTING.rbac, { resource: events, verbs: ['get', 'create', 'patch'] }],
    iam: { ...COUNTING.iam, enqueues: true },
  },
  failsClosed: true,
  trim,
};

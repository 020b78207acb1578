import { Batcher } from '../../../bridge/webhook/batcher.ts';
import { admit } from '../../../functions/quota/admission/admit.ts';
import { ADMITTED_CLASSES } from '../../../functions/quota/admitted-classes.ts';
import { webhook } from '../../../functions/quota/webhook.ts';
import { PROBE_LABEL } from '../../../functions/quota/webhook-config/probe.ts';
import { CONFIGURATION, PROBE_HOOK } from '../../../functions/quota/webhook-config/rules.ts';
import { SECOND } from '../../../lib/clock.ts';
import { KubeError } from '../../../lib/kube/errors.ts';
import { claims, validatingWebhooks } from '../../../lib/kube/resources.ts';
import { ADMISSION_FORMAT } from '../../../lib/runtime/webhook.ts';
import { mergePatch } from './api-rules.ts';
import { parsePath } from './api-server.ts';

export const WEBHOOK_TIMEOUT = 10 * SECOND;

const reviewOf = (uid: string, object, oldObject, dryRun: boolean, subResource?: string) =>
  webhook.trim({
    uid,
    subResource,
    operation: oldObject ? 'UPDATE' : 'CREATE',
    kind: { group: '', version: 'v1', kind: claims.kind },
    resource: { group: '', version: 'v1', resource: claims.plural },
    namespace: object.metadata.namespace,
    object,
    oldObject,
    dryRun,
  });

/** The API server's call to the quota webhook, through one of two bridges. Returns the function that makes it. */
export function quotaWebhook(world) {
  const { api, scheduler, random } = world;
  const webhooks = webhook.hooks({ service: { path: '/quota' } }, world.settings);
  api.create(validatingWebhooks, { metadata: { name: CONFIGURATION }, webhooks });
  api.admission.push((_, { metadata }) => {
    if (metadata.labels?.[PROBE_LABEL]) throw new KubeError(403, { message: `webhook "${PROBE_HOOK}" denied it` });
  });

  const lambda = world.deploy('quota-admission', (runtime) => (event) => admit(runtime, event), WEBHOOK_TIMEOUT);
  async function invoke(batch) {
    const event = { v: ADMISSION_FORMAT, cluster: world.cluster, requests: batch.map(({ request }) => request) };
    const { result, error } = await lambda.invoke(event);
    if (error) throw error;
    return result.responses;
  }
  const bridges = [new Batcher(invoke), new Batcher(invoke)];

  /** Gives nothing if no answer came in time. */
  const ask = (object, oldObject, dryRun: boolean, subResource?: string) => {
    const request = reviewOf(random.uuid(), object, oldObject, dryRun, subResource);
    const answer = random.pick(bridges).ask(request.namespace, { request, bytes: 0, deadline: Infinity });
    return Promise.race([answer.catch(() => undefined), scheduler.sleep(WEBHOOK_TIMEOUT)]);
  };

  /** Of the controllers' own writes, the hooks match only those that admit a class. Gives the refusal, if there is one. */
  world.reviewPatch = async ({ method, path, body }) => {
    if (method !== 'PATCH' || !body.metadata?.annotations?.[ADMITTED_CLASSES]) return undefined;
    const { namespace, name, status } = parsePath(path);
    const old = api.find(claims, { namespace, name });
    if (old?.metadata.resourceVersion !== body.metadata.resourceVersion) return undefined;
    const response = await ask(mergePatch(old, JSON.parse(JSON.stringify(body))), old, false, status && 'status');
    const failure = response?.status ?? { code: 500, message: 'failed calling webhook' };
    return response?.allowed ? undefined : { status: failure.code, body: JSON.stringify(failure) };
  };
  return ask;
}

import { claims } from '../../../lib/kube/resources.ts';
import { quotaWebhook } from '../sim/admission.ts';
import { tolerating } from '../sim/api-server.ts';
import { LATEST_WRITE } from '../sim/process.ts';

/** A write as the API server makes it: admission first, and the write itself at once, late or never. `promise` is told of each stage. */
export function admittedWrites(world, promise = undefined) {
  const { api, scheduler, random } = world;
  const ask = quotaWebhook(world);
  return async (object, { oldObject = undefined, dryRun = false, store }) => {
    const request = { object, oldObject, dryRun, arrivedAt: scheduler.now };
    promise?.asked(request);
    const response = await ask(object, oldObject, dryRun);
    world.note(
      () => `${object.metadata.namespace}/${object.metadata.name} is answered`,
      [response, dryRun, object.spec],
    );
    if (response?.status?.code === 403) promise?.refused(request, response.status.message);
    const rough = world.plan.upsets > 0;
    if (!response?.allowed || dryRun || (rough && random.chance(0.1))) return response;
    const latest = rough && random.chance(0.3) ? request.arrivedAt + LATEST_WRITE - scheduler.now : 50;
    await scheduler.sleep(random.spread(1, latest));
    const current = oldObject && api.find(claims, oldObject.metadata);
    if (current === oldObject && tolerating(store)) promise?.landed(request);
    return response;
  };
}

import type { Controller } from '../../runtime/controller.ts';
import { withRuntime } from './environment.ts';
import { type QueueHandler, queueHandler } from './queue-handler.ts';

/** What a controller's `handler.ts` exports. The reconciler is loaded here, in Lambda's init phase. */
export async function lambdaHandler(controller: Controller): Promise<QueueHandler> {
  const reconcile = await controller.reconcile();
  return withRuntime(controller.name, [controller], (runtime) => queueHandler(controller, reconcile, runtime));
}

import type { Inspector } from '../../../lib/backends/inspector.ts';
import type { TaskScope } from '../../../lib/runtime/scope.ts';

export async function openInspector({ backend, request }: TaskScope): Promise<Inspector> {
  const inspector = await (await backend(request.name)).inspector?.();
  if (!inspector) throw new Error(`${request.name} is not native in the stack's settings`);
  return inspector;
}

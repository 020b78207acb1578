import { secrets } from '../../../lib/kube/resources.ts';
import { toJson } from '../sim/world.ts';

/** None of `texts` reaches a log, the ledger, or anything but a Secret that Stowage writes. */
export function secrecy(world, texts: string[] = []) {
  if (texts.length === 0) return {};
  const inspect = (place: string, value) => {
    const json = toJson(value) ?? '';
    if (texts.some((text) => json.includes(text))) world.violate(`secret: ${place} holds ${json}`);
  };
  world.logWatchers.push((parts) => inspect('a log', parts));
  world.table.watchers.push((item) => inspect('the ledger', item));
  world.api.watchers.push(({ plural, after, actor }) => {
    if (actor !== 'user' && plural !== secrets.plural) inspect(plural, { ...after, spec: undefined });
  });
  return {};
}

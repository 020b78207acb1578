import { pendingSourceOf, type SourceKind } from '../../../functions/pv-save/source.ts';
import type { ProvisionState } from '../../../functions/pv-save/state.ts';
import { type Concern, enabledConcerns } from '../../../lib/config/schema.ts';
import { listNames } from '../../../lib/kube/events.ts';
import { hasFinalizer } from '../../../lib/kube/finalizers.ts';
import type { KubeObject } from '../../../lib/kube/objects.ts';
import { claims } from '../../../lib/kube/resources.ts';
import type { Target } from '../target.ts';

const MOST_NAMES = 20;

export const waitsFor = (holders: string[]): string[] =>
  holders.length > 0 ? [`Deletion waits for ${listNames(holders, MOST_NAMES)}`] : [];

export const switchedOff = ({ settings }: Target, concern: Concern): string[] =>
  enabledConcerns(settings).includes(concern) ? [] : [`The ${concern} concern is switched off in the settings`];

export function conditionLines(
  conditions: { type: string; status: string; reason?: string; message?: string }[] = [],
): string[] {
  return conditions.map(
    ({ type, status, reason, message }) =>
      `${type} is ${status}${reason ? ` (${reason})` : ''}${message ? `: ${message}` : ''}`,
  );
}

export async function heldAsSource({ kube, entries }: Target, kind: SourceKind, source: KubeObject): Promise<string[]> {
  if (!hasFinalizer(source, kind.finalizer)) return [];
  const { namespace, name, uid } = source.metadata;
  const waiting = (await kube.list(claims, { namespace })).filter((claim) => {
    const wanted = pendingSourceOf(claim);
    return wanted?.kind === kind.resource.kind && wanted.name === name;
  });
  const underWay = (await entries.list<ProvisionState>('pv-save')).filter(({ state }) => state?.source?.uid === uid);
  const names = new Set([
    ...waiting.map(({ metadata }) => metadata.name),
    ...underWay.map(({ object }) => object.name),
  ]);
  return names.size > 0 ? [`It cannot go until it has been copied for the claim ${listNames([...names])}`] : [];
}

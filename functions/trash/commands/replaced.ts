import { isOperator, type TenantScope } from '../../../lib/commands/hooks.ts';
import { isRetained } from '../../../lib/hold/names.ts';
import { type HeldVolume, heldVolumeOf, readHoldObjects } from '../hold/observe.ts';
import { expiryText, heldVolumeFrom, trashedVolumes } from '../published/trashed-volume.ts';
import { awaitAnswer } from './with-hold.ts';

/** What has become of the volume of a claim that `--replace` deleted. */
export interface Replaced {
  pv: string;
  inTrash: boolean;
  expiresAt?: string;
  retained: boolean;
}

export async function readReplaced(scope: TenantScope, namespace: string, name: string): Promise<Replaced> {
  const { kube } = scope;
  const summary = (listed: HeldVolume | undefined, pv = listed?.pv): Replaced => ({
    pv: name,
    inTrash: listed !== undefined,
    expiresAt: listed && expiryText(listed.hold),
    retained: pv !== undefined && isRetained(pv),
  });
  if (isOperator(scope)) {
    const { placeholder, pv } = await readHoldObjects(kube, name);
    return summary(placeholder && heldVolumeOf(placeholder, pv), pv);
  }
  const shown = await awaitAnswer(scope, () => kube.get(trashedVolumes, { namespace, name }));
  return summary(shown && heldVolumeFrom(shown));
}

export function describeReplaced({ pv, inTrash, expiresAt, retained }: Replaced): string {
  const volume = `The volume of the claim that it replaced, ${pv},`;
  if (retained) return `${volume} is kept by its reclaim policy Retain.`;
  if (!inTrash) return `${volume} is not shown in the trash: it has expired already, unless its PV says Retain.`;
  return `${volume} is kept in the trash${expiresAt ? ` until ${expiresAt}, and is then deleted` : ''}.`;
}

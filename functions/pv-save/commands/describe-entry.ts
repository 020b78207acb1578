import type { EntryDescription } from '../../../lib/commands/hooks.ts';
import { persistentVolumes } from '../../../lib/kube/resources.ts';
import type { Entry } from '../../../lib/ledger/entry.ts';
import { PROOF_KIND, trialVolumeName } from '../names.ts';
import type { Creating, Discarding, ProvisionState, Saving } from '../provision/state.ts';

/** Returns the Secret's `namespace/name` if `deleteWith` threw the error because that Secret is gone. */
const missingSecretIn = (lastError = ''): string | undefined => /^Bring back the Secret (\S+): /.exec(lastError)?.[1];

function describeUncertainCall({ driver, request, superseded, leftToSidecarUntil }: Creating): EntryDescription {
  const { name } = request;
  if (leftToSidecarUntil && !superseded) {
    const detail = `A sidecar may be asking ${driver} for the volume ${name}. Stowage only remembers the request`;
    return { state: 'left-to-sidecar', detail, passive: true };
  }
  const afterwards = superseded ? '. A correction superseded the request, so that volume will be deleted' : '';
  return {
    state: 'uncertain-create',
    detail: `${driver} was asked for the volume ${name}, and the call is repeated until it succeeds${afterwards}`,
    risk: `${driver} may have a volume named ${name} that has no PV`,
    volume: { driver, name },
  };
}

function describeVolumeWithoutPv(state: Saving | Discarding): EntryDescription {
  const { driver, handle } = state;
  const made = { risk: `${driver} has the volume ${handle}, which may have no PV`, volume: { driver, handle } };
  if (state.kept) {
    const detail = `The volume ${handle} has no PV, and is kept because a user may have removed one to keep the data`;
    return { state: 'kept', detail, ...made };
  }
  if (state.phase === 'saving') {
    const detail = `The volume ${handle} exists, and its PV ${state.pv.metadata.name} is not saved yet`;
    return { state: 'unsaved-pv', detail, ...made };
  }
  const detail = `The volume ${handle} will get no PV and is to be deleted: ${state.why}`;
  return { state: 'discarding', detail, ...made };
}

function describeDeletion({ object, lastError }: Entry<ProvisionState>): EntryDescription {
  const secret = missingSecretIn(lastError);
  if (!secret) return { state: 'deleting', detail: 'Its volume is being deleted' };
  const detail = `The volume of the PV ${object.name} cannot be deleted until the Secret ${secret} is brought back`;
  return { state: 'needs-secret', detail, needsOperator: true };
}

function describeTrial({ object: { name: driver, uid } }: Entry<ProvisionState>): EntryDescription {
  const name = trialVolumeName(uid);
  const risk = `${driver} may have a trial volume named ${name}`;
  return { state: 'trial-volume', detail: `${risk}, which will be deleted`, risk, volume: { driver, name } };
}

export function describeEntry(entry: Entry<ProvisionState>): EntryDescription {
  const { object, state } = entry;
  if (object.kind === persistentVolumes.kind) return describeDeletion(entry);
  if (object.kind === PROOF_KIND) return describeTrial(entry);
  switch (state?.phase) {
    case 'creating':
      return describeUncertainCall(state);
    case 'saving':
    case 'discarding':
      return describeVolumeWithoutPv(state);
    case 'saved':
      return { state: 'retrying', detail: 'Its PV is saved, and an earlier save may still land' };
    default:
      return { state: 'retrying', detail: 'It has no volume yet' };
  }
}

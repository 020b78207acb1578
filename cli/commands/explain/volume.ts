import { loadPvSaveCommands } from '../../../functions/pv-save/api.ts';
import { handleOf } from '../../../lib/backends/migration.ts';
import type { CommandScope, Subject } from '../../../lib/commands/hooks.ts';
import { isHeld } from '../../../lib/hold/names.ts';
import type { PersistentVolume } from '../../../lib/kube/objects.ts';
import { claims, persistentVolumes } from '../../../lib/kube/resources.ts';
import { describeKey } from '../../../lib/runtime/request.ts';
import { driverOf, volumeKey, volumeKeyOf } from '../../../lib/volumes/identity.ts';
import { readableEntries, workOf } from '../../target/ledger.ts';
import { readAttachments } from './pod.ts';
import { type Survey, subjectOf } from './survey.ts';

const EBS_VOLUME = /^(?:aws:\/\/[-\w]*\/)?(vol-[0-9a-f]+)$/;

/** Reads a bare EBS volume id, `aws://ZONE/ID` as an in-tree PV has it, and `volume/HANDLE` for any driver. */
export function parseHandle(words: string[]): string | undefined {
  const text = words.join('/');
  return (EBS_VOLUME.exec(text) ?? /^volume\/(.+)$/i.exec(text))?.[1];
}

/**
 * Whether a PV has this volume. The handle's text is compared too, since some drivers identify a volume by its
 * attributes.
 */
const names = (pv: PersistentVolume, handle: string): boolean =>
  handleOf(pv) === handle || volumeKeyOf(pv) === volumeKey(driverOf(pv), handle);

function subjectsOf(pv: PersistentVolume): Subject[] {
  const { metadata } = pv;
  const claimRef = isHeld(pv) ? undefined : pv.spec.claimRef;
  const claim = claimRef?.name ? [subjectOf(claims, { namespace: claimRef.namespace, name: claimRef.name })] : [];
  return [subjectOf(persistentVolumes, metadata), ...claim];
}

/** Finds what names a volume. The ledger is read first, since an entry lasts until its PV exists. */
export async function surveyVolume(target: CommandScope, handle: string): Promise<Survey> {
  const work = (await readableEntries(target))
    .map((entry) => workOf(entry))
    .filter(
      ({ volume }) => volume?.handle && volumeKey(volume.driver, volume.handle) === volumeKey(volume.driver, handle),
    );
  const pvs = await target.kube.listAs(persistentVolumes, {}, (pv) => (names(pv, handle) ? pv : undefined));
  const pvNames = pvs.map(({ metadata }) => metadata.name);
  const owners = work.map(({ object }) => subjectOf(object.kind === claims.kind ? claims : persistentVolumes, object));
  const vanished = await (await loadPvSaveCommands()).vanishedPvsOf(target, handle);
  const gone = vanished.map((name) => subjectOf(persistentVolumes, { name }));
  const related = new Map(
    [...pvs.flatMap(subjectsOf), ...owners, ...gone].map((subject) => [describeKey(subject), subject]),
  );
  const findings = [
    ...pvNames.map((name) => `The PV ${name} names it`),
    ...vanished.map((name) => `Its PV ${name} has vanished`),
    ...work.map(({ object, detail }) => `The ledger has it for ${describeKey(object)}: ${detail}`),
    ...(await readAttachments(target, pvNames)),
  ];
  const advice = EBS_VOLUME.test(handle) ? '. stowage audit asks EC2 whether it is leaked, or whose it is' : '';
  const unknown = `No PV of this cluster and no ledger entry names it${advice}`;
  return { findings: related.size > 0 ? findings : [unknown], related: [...related.values()] };
}

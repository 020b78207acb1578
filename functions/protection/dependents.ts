import type { Kube } from '../../lib/kube/client.ts';
import type { Claim, KubeObject, PersistentVolume } from '../../lib/kube/objects.ts';
import { pods } from '../../lib/kube/resources.ts';
import type { Index } from '../../lib/runtime/view.ts';
import { CLAIMS_BY_CLASS, claimDependents, claimUserOf, VOLUMES_BY_CLASS, volumeDependents } from './decide.ts';
import { CLAIM, CLASS, type Protected, VOLUME } from './kinds.ts';

type Lister = Pick<Kube, 'listAs'>;

/** A protected kind, with the way to find who uses one of its objects. */
export interface Protector<T extends KubeObject = KubeObject> extends Protected<T> {
  readDependents(reader: Lister, object: T): Promise<string[]>;
}

export const claimProtector: Protector<Claim> = {
  ...CLAIM,
  readDependents: async (reader, claim) =>
    claimDependents(claim, await reader.listAs(pods, { namespace: claim.metadata.namespace }, claimUserOf)),
};

const volumeProtector: Protector<PersistentVolume> = {
  ...VOLUME,
  readDependents: async (_reader, volume) => volumeDependents(volume),
};

const listUsers = <T extends KubeObject>(reader: Lister, index: Index<T>, name: string): Promise<readonly string[]> =>
  reader.listAs(index.resource, {}, (object) =>
    index.keys(object).includes(name) ? index.describe(object) : undefined,
  );

export const classProtector: Protector = {
  ...CLASS,
  // A class passes from a claim to its PV, so the claims are listed first.
  readDependents: async (reader, { metadata }) => [
    ...(await listUsers(reader, CLAIMS_BY_CLASS, metadata.name)),
    ...(await listUsers(reader, VOLUMES_BY_CLASS, metadata.name)),
  ],
};

export const PROTECTORS: Protector[] = [claimProtector, volumeProtector, classProtector];

import { posix } from 'node:path';
import { AUTO_MODE_EBS } from '../backends/ebs/zones.ts';
import { EBS_DRIVER } from '../config/driver.ts';
import type { PersistentVolume } from '../kube/objects.ts';

export const NFS_DRIVER = 'nfs.csi.k8s.io';

type Spec = PersistentVolume['spec'];

export interface Identity {
  /** The same for every way to spell one volume. */
  id: string;
  /** DeleteVolume destroys it. */
  deletable: boolean;
}

/** How a driver's volume handles, and the fields that a node mounts by, identify a volume. */
interface Naming {
  /** Set where several drivers manage the same volumes: the driver under whose name they are all keyed. */
  driver?: string;
  /** The volume that DeleteVolume would act on, given this handle. Undefined if the handle identifies none. */
  byHandle(handle: string): Identity | undefined;
  /** What a node mounts for a PV, and then whatever contains that. Empty if only the handle says. */
  byMount?(spec: Spec): string[];
}

/** A mount option's value. An entry may hold several options, and Mountpoint's may have dashes, and a space for `=`. */
function mountOption({ mountOptions = [] }: Spec, name: string): string | undefined {
  const pattern = new RegExp(`^(?:--)?${name}[= ]+(.*)$`);
  return mountOptions
    .flatMap((entry) => entry.split(','))
    .map((option) => pattern.exec(option.trim())?.[1])
    .find(Boolean);
}

/** The SMB and NFS drivers read keys in any case. */
const attribute = ({ csi }: Spec, key: string): string | undefined =>
  Object.entries(csi?.volumeAttributes ?? {}).find(([name]) => name.toLowerCase() === key)?.[1];

/** The SMB and NFS node plugins fill a `subDir` in from the PV's other attributes. */
const subDirOf = (spec: Spec): string =>
  (attribute(spec, 'subdir') ?? '').replace(
    /\$\{(pvc?)\.metadata\.(name|namespace)\}/g,
    (text, kind, field) => attribute(spec, `csi.storage.k8s.io/${kind}/${field}`) ?? text,
  );

/** A directory on a server, and then each one above it. */
function directoryAndParents(path: string): string[] {
  const [server = '', ...names] = posix.normalize(`/${path}`).split('/').filter(Boolean);
  const parts = [server.toLowerCase(), ...names];
  return parts.map((_, up) => `//${parts.slice(0, parts.length - up).join('/')}`);
}

export const nfsDirectory = (...parts: string[]): string[] => directoryAndParents(parts.join('/'));

/** SMB paths are case-insensitive, and may use either slash. */
const smbDirectory = (...parts: string[]): string[] =>
  directoryAndParents(parts.join('/').replaceAll('\\', '/').toLowerCase());

/** Under `onDelete: retain` the driver removes nothing, so the claims that share a directory have a volume each. */
const removedDirectory = (handle: string, [id = handle]: string[], onDelete = ''): Identity =>
  onDelete.toLowerCase() === 'retain' ? { id: handle, deletable: false } : { id, deletable: true };

/** A PV that was converted from an in-tree one may keep its `aws://zone/vol-…`. */
export const ebsVolumeId = (handle: string): string => handle.replace(/^aws:\/\/[^/]*\//, '');

const ebs: Naming = { driver: EBS_DRIVER, byHandle: (handle) => ({ id: ebsVolumeId(handle), deletable: true }) };

/**
 * A handle is `[efs:|s3files:]FILE-SYSTEM[:PATH[:ACCESS-POINT]]`. DeleteVolume deletes the access point, whatever the path,
 * and does nothing without one.
 */
const efs: Naming = {
  byHandle(handle) {
    const [fileSystem, path = '', accessPoint] = handle.replace(/^(efs|s3files):/, '').split(':');
    if (accessPoint) return { id: accessPoint, deletable: true };
    return { id: `${fileSystem}:${posix.resolve('/', path)}`, deletable: false };
  },
  byMount: (spec) => [mountOption(spec, 'accesspoint') ?? []].flat(),
};

/** A handle is any text, and there is no DeleteVolume. */
const s3: Naming = {
  byHandle: () => undefined,
  byMount(spec) {
    const bucket = spec.csi?.volumeAttributes?.bucketName;
    return bucket ? [`s3://${bucket}/${mountOption(spec, 'prefix') ?? ''}`] : [];
  },
};

/** DeleteVolume removes the directory in `SOURCE#SUBDIR[#PV[#ON-DELETE]]`. A node goes by the attributes alone. */
const smb: Naming = {
  byHandle(handle) {
    const [source = '', subDir, , onDelete] = handle.split('#');
    return subDir === undefined ? undefined : removedDirectory(handle, smbDirectory(source, subDir), onDelete);
  },
  byMount(spec) {
    const source = attribute(spec, 'source');
    return source ? smbDirectory(source, subDirOf(spec)) : [];
  },
};

/** Like SMB, with `SERVER#SHARE#SUBDIR[#PV[#ON-DELETE]]`, or an older release's `SERVER/SHARE/SUBDIR`. */
const nfs: Naming = {
  byHandle(handle) {
    const fields = handle.split('#');
    if (fields.length >= 3) return removedDirectory(handle, nfsDirectory(...fields.slice(0, 3)), fields[4]);
    return /^[^/]+\/.*\/[^/]+$/.test(handle) ? removedDirectory(handle, nfsDirectory(handle)) : undefined;
  },
  byMount(spec) {
    const server = attribute(spec, 'server');
    return server ? nfsDirectory(server, attribute(spec, 'share') ?? '', subDirOf(spec)) : [];
  },
};

const NAMINGS = new Map([
  [EBS_DRIVER, ebs],
  [AUTO_MODE_EBS, ebs],
  ['efs.csi.aws.com', efs],
  ['s3.csi.aws.com', s3],
  ['smb.csi.k8s.io', smb],
  [NFS_DRIVER, nfs],
]);

const OPAQUE: Naming = { byHandle: (id) => ({ id, deletable: true }) };

export const namingOf = (driver: string): Naming => NAMINGS.get(driver) ?? OPAQUE;

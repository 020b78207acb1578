import * as z from 'zod';
import { duration } from '../../lib/config/duration.ts';
import { settingsSection } from '../../lib/config/schema.ts';

export const STANDARD_KINDS = [
  'Secret',
  'StorageClass',
  'VolumeAttributesClass',
  'VolumeSnapshotClass',
  'VolumeGroupSnapshotClass',
] as const;

const extraKind = z.strictObject({
  apiVersion: z
    .string()
    .regex(/^([a-z0-9][-.a-z0-9]*\/)?v[a-z0-9]+$/, 'expected a version such as v1 or csi.ceph.io/v1')
    .refine((text) => !text.startsWith('rbac.authorization.k8s.io/'), 'a provider can never be allowed to create RBAC'),
  kind: z
    .string()
    .regex(/^[A-Z][a-zA-Z0-9]*$/, 'expected a kind such as ConfigMap')
    .refine((kind) => !STANDARD_KINDS.some((standard) => standard === kind), 'belongs in allowedKinds'),
  plural: z.string().regex(/^[a-z][-a-z0-9]*$/, 'expected a plural such as configmaps'),
  namespaced: z.boolean(),
});

const schema = z.strictObject({
  allowedKinds: z.array(z.enum(STANDARD_KINDS)).default([...STANDARD_KINDS]),
  extraKinds: z
    .array(extraKind)
    .refine((kinds) => new Set(kinds.map(({ kind }) => kind)).size === kinds.length, 'names a kind twice')
    .default([]),
  // A call must end before its lease, which lasts at most 60 s.
  timeout: duration('10s', '30s'),
});

export const storageClientSettings = settingsSection('storageClient', schema.prefault({}));

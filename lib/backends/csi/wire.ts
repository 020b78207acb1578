import { fileURLToPath } from 'node:url';
import { loadSync, type ServiceDefinition } from '@grpc/proto-loader';
import type { AccessMode, ContentSource, Parameters, VolumeCapability } from '../backend.ts';

const definitions = loadSync(fileURLToPath(new URL('./csi.proto', import.meta.url)), {
  longs: String,
  defaults: true,
});

export const identityService = definitions['csi.v1.Identity'] as ServiceDefinition;
export const controllerService = definitions['csi.v1.Controller'] as ServiceDefinition;
export const nodeService = definitions['csi.v1.Node'] as ServiceDefinition;

export const SERVICE = { CONTROLLER: 1, ACCESSIBILITY_CONSTRAINTS: 2 };
export const EXPANSION = { ONLINE: 1, OFFLINE: 2 };
export const RPC = {
  CREATE_DELETE_VOLUME: 1,
  PUBLISH_UNPUBLISH_VOLUME: 2,
  CREATE_DELETE_SNAPSHOT: 5,
  CLONE_VOLUME: 7,
  EXPAND_VOLUME: 9,
  SINGLE_NODE_MULTI_WRITER: 13,
  MODIFY_VOLUME: 14,
};
export const NODE_RPC = { EXPAND_VOLUME: 3 };

const ACCESS_MODES: Record<AccessMode, number> = {
  SINGLE_NODE_WRITER: 1,
  MULTI_NODE_READER_ONLY: 3,
  MULTI_NODE_MULTI_WRITER: 5,
  SINGLE_NODE_SINGLE_WRITER: 6,
  SINGLE_NODE_MULTI_WRITER: 7,
};

type Typed = { type: number } | null;

export interface WireCapabilities {
  capabilities: { service?: Typed; volumeExpansion?: Typed; rpc?: Typed }[];
}

export interface WireSource {
  snapshot?: { snapshotId: string } | null;
  volume?: { volumeId: string } | null;
}

export interface WireVolume {
  volumeId: string;
  capacityBytes: string;
  volumeContext: Parameters;
  contentSource: WireSource | null;
  accessibleTopology: { segments: Parameters }[];
}

export type WireExpansion = { capacityBytes: string; nodeExpansionRequired: boolean };

export function encodeCapability({ accessMode, mount }: VolumeCapability): object {
  return { accessMode: { mode: ACCESS_MODES[accessMode] }, ...(mount ? { mount } : { block: {} }) };
}

export function encodeSource(source: ContentSource): WireSource {
  return 'snapshot' in source ? { snapshot: { snapshotId: source.snapshot } } : { volume: { volumeId: source.volume } };
}

export function decodeSource(source: WireSource | null): ContentSource | undefined {
  if (source?.snapshot) return { snapshot: source.snapshot.snapshotId };
  return source?.volume ? { volume: source.volume.volumeId } : undefined;
}

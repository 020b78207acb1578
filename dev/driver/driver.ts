import { BackendError, type Parameters } from '../../lib/backends/backend.ts';
import * as wire from '../../lib/backends/csi/wire.ts';
import { type GrpcServer, type Methods, serveGrpc } from '../grpc.ts';
import type { DirectoryVolumes } from './volumes.ts';

interface CapacityRange {
  capacityRange: { requiredBytes: string } | null;
}

interface CreateRequest extends CapacityRange {
  name: string;
  mutableParameters: Parameters;
  volumeContentSource: wire.WireSource | null;
}

const { CREATE_DELETE_VOLUME, CLONE_VOLUME, EXPAND_VOLUME, MODIFY_VOLUME } = wire.RPC;

const requiredBytes = ({ capacityRange }: CapacityRange): string => capacityRange?.requiredBytes ?? '0';

/** The controller side of a CSI driver whose volumes are folders. Nothing mounts them. */
export function directoryDriver(name: string, volumes: DirectoryVolumes): Methods {
  return {
    GetPluginInfo: () => ({ name, vendorVersion: '1' }),
    Probe: () => ({}),
    GetPluginCapabilities: () => ({
      capabilities: [
        { service: { type: wire.SERVICE.CONTROLLER } },
        { volumeExpansion: { type: wire.EXPANSION.ONLINE } },
      ],
    }),
    ControllerGetCapabilities: () => ({
      capabilities: [CREATE_DELETE_VOLUME, CLONE_VOLUME, EXPAND_VOLUME, MODIFY_VOLUME].map((type) => ({
        rpc: { type },
      })),
    }),

    CreateVolume(request: CreateRequest) {
      const { mutableParameters: attributes, volumeContentSource: contentSource } = request;
      const bytes = requiredBytes(request);
      const volume =
        volumes.named(request.name) ??
        volumes.create({ name: request.name, bytes, attributes }, contentSource?.volume?.volumeId);
      if (BigInt(volume.bytes) < BigInt(bytes))
        throw new BackendError('AlreadyExists', 'it exists with a smaller size');
      return { volume: { volumeId: volume.id, capacityBytes: volume.bytes, contentSource } };
    },

    DeleteVolume({ volumeId }: { volumeId: string }) {
      volumes.delete(volumeId);
      return {};
    },

    ValidateVolumeCapabilities({ volumeId }: { volumeId: string }) {
      volumes.get(volumeId);
      return {};
    },

    ControllerModifyVolume({ volumeId, mutableParameters }: { volumeId: string; mutableParameters: Parameters }) {
      const volume = volumes.get(volumeId);
      volumes.save({ ...volume, attributes: { ...volume.attributes, ...mutableParameters } });
      return {};
    },

    ControllerExpandVolume(request: CapacityRange & { volumeId: string }) {
      const volume = volumes.get(request.volumeId);
      const bytes = BigInt(requiredBytes(request)) > BigInt(volume.bytes) ? requiredBytes(request) : volume.bytes;
      return { capacityBytes: volumes.save({ ...volume, bytes }).bytes, nodeExpansionRequired: false };
    },
  };
}

export function serveCsi(methods: Methods, address?: string): Promise<GrpcServer> {
  return serveGrpc({ ...wire.identityService, ...wire.controllerService, ...wire.nodeService }, methods, address);
}

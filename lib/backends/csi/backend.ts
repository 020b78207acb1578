import {
  type ChannelCredentials,
  type ChannelOptions,
  Client,
  connectivityState,
  type ServiceError,
} from '@grpc/grpc-js';
import { MINUTE, SECOND } from '../../clock.ts';
import { ignoring } from '../../errors.ts';
import { MAX_INT64 } from '../../kube/quantity.ts';
import { redact } from '../../redact.ts';
import { MAX_IDLE } from '../../timeouts.ts';
import {
  BackendError,
  type Call,
  type Capabilities,
  CODES,
  type Code,
  type CreateCall,
  type CreateRequest,
  deniesCaller,
  type Expansion,
  hasCode,
  type Parameters,
  type Topology,
  type Volume,
  type VolumeBackend,
  type VolumeCapability,
} from '../backend.ts';
import * as wire from './wire.ts';

const METHODS = { ...wire.identityService, ...wire.controllerService, ...wire.nodeService };
const CAPABILITIES_LIFETIME = MINUTE;

/**
 * grpc-js reports a broken stream, a proxy's page or an unreadable reply under final codes that the driver never gave.
 * Each is known by its code and its exact words, since a driver's own errors may begin alike.
 */
const NO_ANSWER: Partial<Record<Code, RegExp>> = {
  Internal:
    /^(Received RST_STREAM with code \d|Write error: write after end$|Response message parsing error: |Failed to decompress \w+-encoded message$)/,
  ResourceExhausted:
    /^(Bandwidth exhausted or memory limit exceeded$|Received message (larger than max \(|that decompresses to ))/,
  PermissionDenied: /^Protocol not secure enough$/,
  Unimplemented: /^(No message|Too many responses) received$/,
  Unknown: /^No status information received$/,
};
const PROXY_PAGE = /^Received HTTP status code \d+$/;

function codeOf({ code, details }: ServiceError): Code {
  const given = CODES[code] ?? 'Unknown';
  return PROXY_PAGE.test(details) || NO_ANSWER[given]?.test(details) ? 'Unavailable' : given;
}

/**
 * Returns `BackendError.denial`. A driver that refuses a call with a Secret may be refusing a tenant's Secret, so that
 * is no denial. A proxy's refusal always is.
 */
function denialOf(code: Code, { details }: ServiceError, hasSecret = false): string | undefined {
  if (/^Received HTTP status code 40[13]$/.test(details)) return details;
  return deniesCaller(code) && !hasSecret ? code : undefined;
}

/** The encoder would wrap a size that does not fit in CSI's int64. */
function capacityRange(bytes: bigint): { requiredBytes: string } {
  if (bytes >= 0n && bytes <= MAX_INT64) return { requiredBytes: String(bytes) };
  throw new BackendError('InvalidArgument', `a volume's size must be between 0 and ${MAX_INT64} bytes`);
}

/** A CSI driver's controller plugin, over one kept-alive channel. */
export class CsiBackend implements VolumeBackend {
  readonly #driver: string;
  readonly #endpoint: string;
  readonly #open: () => Client;
  #client: Client;
  #usedAt = Date.now();
  #known: { capabilities: Capabilities; until: number } | undefined;
  #asking: Promise<Capabilities> | undefined;

  constructor(driver: string, endpoint: string, credentials: ChannelCredentials, options: ChannelOptions = {}) {
    this.#driver = driver;
    this.#endpoint = endpoint;
    this.#open = (): Client =>
      new Client(endpoint.replace(/^unix:\/\//, 'unix:'), credentials, {
        'grpc.initial_reconnect_backoff_ms': SECOND / 4,
        'grpc.max_reconnect_backoff_ms': SECOND,
        // A repeat that the ledger does not know of could turn an uncertain call into a final error.
        'grpc.enable_retries': 0,
        // A proxy that the environment names leads to the internet, not to a driver.
        'grpc.enable_http_proxy': 0,
        // From the shared pool, a new channel would get the old one's connection.
        'grpc.use_local_subchannel_pool': 1,
        ...options,
      });
    this.#client = this.#open();
  }

  /**
   * Replaces an idle connection, which a NAT may have dropped: a call on it would have an unknown outcome. Calls under
   * way on the old one still finish.
   */
  #freshClient(): Client {
    if (Date.now() - this.#usedAt >= MAX_IDLE) {
      this.#client.close();
      this.#client = this.#open();
    }
    this.#usedAt = Date.now();
    return this.#client;
  }

  async capabilities(deadline: number): Promise<Capabilities> {
    const connected = this.#freshClient().getChannel().getConnectivityState(true) === connectivityState.READY;
    if (connected && this.#known && Date.now() < this.#known.until) return this.#known.capabilities;
    this.#asking ??= this.#discover(deadline).finally(() => {
      this.#asking = undefined;
    });
    return this.#asking;
  }

  async probe(_calls: unknown, deadline: number): Promise<void> {
    await this.#discover(deadline);
  }

  async create(request: CreateRequest, call: CreateCall): Promise<Volume> {
    const places = (list: Topology[]): object[] => list.map((segments) => ({ segments }));
    const { volume } = await this.#call<{ volume: wire.WireVolume | null }>('CreateVolume', call, {
      name: request.name,
      capacityRange: capacityRange(BigInt(request.bytes)),
      volumeCapabilities: request.usages.map(wire.encodeCapability),
      parameters: request.parameters,
      mutableParameters: request.mutableParameters,
      volumeContentSource: request.source && wire.encodeSource(request.source),
      accessibilityRequirements: request.topology && {
        requisite: places(request.topology.requisite),
        preferred: places(request.topology.preferred),
      },
    });
    if (!volume?.volumeId) throw new BackendError('Aborted', 'the driver answered OK without a volume id');
    return {
      handle: volume.volumeId,
      bytes: BigInt(volume.capacityBytes),
      context: volume.volumeContext,
      source: wire.decodeSource(volume.contentSource),
      topology: volume.accessibleTopology.map(({ segments }) => segments),
    };
  }

  async delete(volumeId: string, call: Call): Promise<void> {
    await this.#call('DeleteVolume', call, { volumeId });
  }

  /** Asks ValidateVolumeCapabilities, which every driver must offer, and must answer with NotFound for a missing volume. */
  async isMissing(volumeId: string, call: Call): Promise<boolean> {
    const capability: VolumeCapability = { accessMode: 'SINGLE_NODE_WRITER', mount: { fsType: '', mountFlags: [] } };
    const request = { volumeId, volumeCapabilities: [wire.encodeCapability(capability)] };
    return !(await this.#call('ValidateVolumeCapabilities', call, request).catch(ignoring(hasCode('NotFound'))));
  }

  async modify(volumeId: string, mutableParameters: Parameters, call: Call): Promise<void> {
    await this.#call('ControllerModifyVolume', call, { volumeId, mutableParameters });
  }

  async expand(volumeId: string, bytes: bigint, capability: VolumeCapability, call: Call): Promise<Expansion> {
    const volumeCapability = wire.encodeCapability(capability);
    const request = { volumeId, capacityRange: capacityRange(bytes), volumeCapability };
    const reply = await this.#call<wire.WireExpansion>('ControllerExpandVolume', call, request);
    return { bytes: BigInt(reply.capacityBytes), nodeExpansionRequired: reply.nodeExpansionRequired };
  }

  /** This is separate from `capabilities`, so that provisioning never depends on the Node service. */
  async expandsOnNode(deadline: number): Promise<boolean> {
    const asking = this.#call<wire.WireCapabilities>('NodeGetCapabilities', { deadline, secrets: {} });
    const node = await asking.catch(ignoring(hasCode('Unimplemented')));
    return node?.capabilities.some(({ rpc }) => rpc?.type === wire.NODE_RPC.EXPAND_VOLUME) ?? false;
  }

  async #discover(deadline: number): Promise<Capabilities> {
    const call = { deadline, secrets: {} };
    const [info, probe, plugin, controller] = await Promise.all([
      this.#call<{ name: string }>('GetPluginInfo', call),
      this.#call<{ ready: { value: boolean } | null }>('Probe', call),
      this.#call<wire.WireCapabilities>('GetPluginCapabilities', call),
      this.#call<wire.WireCapabilities>('ControllerGetCapabilities', call),
    ]);
    // Another driver would report success for deleting a volume that it never had.
    if (info.name !== this.#driver) {
      throw new BackendError('Unavailable', `${this.#endpoint} serves ${info.name}, not ${this.#driver}`);
    }
    if (probe.ready?.value === false) throw new BackendError('Unavailable', `${this.#driver} is not ready`);

    const offers = (type: number): boolean => controller.capabilities.some(({ rpc }) => rpc?.type === type);
    const expansions = plugin.capabilities.flatMap(({ volumeExpansion }) => volumeExpansion?.type || []);
    const expansion = expansions.includes(wire.EXPANSION.ONLINE) ? 'online' : 'offline';
    const capabilities: Capabilities = {
      create: offers(wire.RPC.CREATE_DELETE_VOLUME),
      attach: offers(wire.RPC.PUBLISH_UNPUBLISH_VOLUME),
      clone: offers(wire.RPC.CLONE_VOLUME),
      restore: offers(wire.RPC.CREATE_DELETE_SNAPSHOT),
      modify: offers(wire.RPC.MODIFY_VOLUME),
      expand: offers(wire.RPC.EXPAND_VOLUME),
      expansion: expansions.length > 0 ? expansion : undefined,
      topology: plugin.capabilities.some(({ service }) => service?.type === wire.SERVICE.ACCESSIBILITY_CONSTRAINTS),
      singleNodeMultiWriter: offers(wire.RPC.SINGLE_NODE_MULTI_WRITER),
    };
    this.#known = { capabilities, until: Date.now() + CAPABILITIES_LIFETIME };
    return capabilities;
  }

  #call<Reply>(name: string, { deadline, secrets, hasSecret }: CreateCall, request: object = {}): Promise<Reply> {
    const method = METHODS[name];
    if (!method) throw new Error(`csi.proto has no method ${name}`);
    const { path, requestSerialize, responseDeserialize } = method;
    return new Promise((resolve, reject) => {
      if (deadline <= Date.now()) throw new BackendError('DeadlineExceeded', 'the deadline passed before the call');
      const message = { ...request, secrets };
      const client = this.#freshClient();
      client.makeUnaryRequest(path, requestSerialize, responseDeserialize, message, { deadline }, (error, reply) => {
        if (!error) return resolve(reply as Reply);
        const code = codeOf(error);
        const denial = denialOf(code, error, hasSecret);
        reject(new BackendError(code, redact(error.details, Object.values(secrets)), { denial }));
      });
    });
  }
}

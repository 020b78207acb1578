import type { Inspector, LocationHints } from './inspector.ts';

export type Parameters = Record<string, string>;
/** A CSI topology: the segments of one location, such as a zone. */
export type Topology = Record<string, string>;

export type AccessMode =
  | 'SINGLE_NODE_WRITER'
  | 'MULTI_NODE_READER_ONLY'
  | 'MULTI_NODE_MULTI_WRITER'
  | 'SINGLE_NODE_SINGLE_WRITER'
  | 'SINGLE_NODE_MULTI_WRITER';

/** One way in which a volume will be used. Without `mount` it is a block device. */
export interface VolumeCapability {
  accessMode: AccessMode;
  mount?: { fsType: string; mountFlags: string[] };
}

export type ContentSource = { snapshot: string } | { volume: string };

/** Plain JSON, with sizes as decimal strings: the ledger stores it whole, and a replay sends it unchanged. */
export interface CreateRequest {
  name: string;
  bytes: string;
  /** CSI's `volume_capabilities`, under the name that the ledger stores. */
  usages: VolumeCapability[];
  parameters: Parameters;
  mutableParameters: Parameters;
  source?: ContentSource;
  topology?: { requisite: Topology[]; preferred: Topology[] };
  /** Counts the earlier tries that made no volume and used up their client token. See `BackendError.needsNewToken`. */
  generation?: number;
  /**
   * For native EBS. The request is never sent again, and its volume is only searched for. From this time on, a search
   * that finds none proves that there is none.
   */
  findOnlyFrom?: number;
}

export interface Volume {
  handle: string;
  /** Zero when the backend does not know. */
  bytes: bigint;
  context: Parameters;
  source?: ContentSource;
  topology: Topology[];
  /** A warning for the user about a volume that is usable all the same. */
  warning?: string;
  /** How the volume differs from the request. It must not be given to the claim. */
  defect?: string;
}

export interface Capabilities {
  create: boolean;
  attach: boolean;
  clone: boolean;
  restore: boolean;
  modify: boolean;
  expand: boolean;
  /** The plugin can grow a volume, though perhaps only on the node. */
  expansion?: 'online' | 'offline';
  topology: boolean;
  singleNodeMultiWriter: boolean;
}

export interface Call {
  /** Epoch milliseconds. Past it the call is not made, or is given up. */
  deadline: number;
  secrets: Parameters;
  /** For a backend that would also miss the volume if it looked in the wrong place. It is read only after such a miss. */
  locationHints?(): Promise<LocationHints>;
}

export interface CreateCall extends Call {
  /** For a backend that can mark a volume as one cluster's. */
  clusterUid?: string;
  /** The class names a Secret, even if that is empty. */
  hasSecret?: boolean;
}

export interface Expansion {
  bytes: bigint;
  nodeExpansionRequired: boolean;
}

/** A CSI driver, or EC2. Every call is idempotent, and a failed one throws a `BackendError`. */
export interface VolumeBackend {
  /**
   * Fails while the backend cannot be reached. Calling it first makes it unlikely that the next call's outcome stays
   * unknown.
   */
  capabilities(deadline: number): Promise<Capabilities>;
  /**
   * Throws unless the backend could serve such calls now. Unlike `capabilities`, it always asks.
   * It changes no volume.
   */
  probe(calls: 'provision' | 'modify', deadline: number): Promise<void>;
  /**
   * For a backend that reads a class's parameters itself. Throws what it would refuse or misread in a StorageClass's
   * parameters, or in a VolumeAttributesClass's. It makes no request.
   */
  checkParameters?(parameters: Parameters, kind: 'StorageClass' | 'VolumeAttributesClass'): void;
  inspector?(): Promise<Inspector>;
  create(request: CreateRequest, call: CreateCall): Promise<Volume>;
  delete(handle: string, call: Call): Promise<void>;
  /** True only if the backend says that it has no such volume. Many cannot tell. It changes no volume. */
  isMissing?(handle: string, call: Call): Promise<boolean>;
  modify(handle: string, parameters: Parameters, call: Call): Promise<void>;
  expand(handle: string, bytes: bigint, capability: VolumeCapability, call: Call): Promise<Expansion>;
  /** Whether the node plugin grows volumes. It matters only where `Capabilities.expand` is false. */
  expandsOnNode?(deadline: number): Promise<boolean>;
  /**
   * Modifies and expands in one step, for a backend that limits the number of changes. After InvalidArgument, neither
   * change has been made.
   */
  modifyAndExpand?(
    handle: string,
    parameters: Parameters,
    bytes: bigint,
    capability: VolumeCapability,
    call: Call,
  ): Promise<Expansion>;
}

/** gRPC's status codes, in order of their numbers. */
export const CODES = [
  'OK',
  'Canceled',
  'Unknown',
  'InvalidArgument',
  'DeadlineExceeded',
  'NotFound',
  'AlreadyExists',
  'PermissionDenied',
  'ResourceExhausted',
  'FailedPrecondition',
  'Aborted',
  'OutOfRange',
  'Unimplemented',
  'Internal',
  'Unavailable',
  'DataLoss',
  'Unauthenticated',
] as const;

export type Code = (typeof CODES)[number];

/** What a backend knows of a failure, beyond its code. */
type ErrorDetails = Partial<Pick<BackendError, 'needsNewToken' | 'retryAfter' | 'silentFor' | 'denial'>>;

export class BackendError extends Error {
  override name = 'BackendError';
  readonly code: Code;
  /** The backend's own words. */
  readonly details: string;
  /** The backend knows that this create made no volume and never will: only the next `generation` can succeed. */
  readonly needsNewToken: boolean;
  /** The backend held the call back to stay within a request limit, and has room for it after this many milliseconds. */
  readonly retryAfter: number | undefined;
  /** Where a call is several requests: how many milliseconds the last one went unanswered, whatever the code. */
  readonly silentFor: number | undefined;
  /** Set if Stowage's own permissions may be the cause, and not the request. It names the error, and no object. */
  readonly denial: string | undefined;

  constructor(code: Code, details: string, { needsNewToken, retryAfter, silentFor, denial }: ErrorDetails = {}) {
    super(`rpc error: code = ${code} desc = ${details}`);
    this.code = code;
    this.details = details;
    this.needsNewToken = needsNewToken ?? false;
    this.retryAfter = retryAfter;
    this.silentFor = silentFor;
    this.denial = denial;
  }
}

/** Whether a status code refuses the caller itself, whatever the request. */
export const deniesCaller = (code: Code | undefined): boolean =>
  code === 'PermissionDenied' || code === 'Unauthenticated';

/** Whether a call was put off to stay within a request limit. That is not reported as a failure. */
export const isDeferred = (error: unknown): error is BackendError & { retryAfter: number } =>
  error instanceof BackendError && error.retryAfter !== undefined;

export const hasCode =
  (code: Code) =>
  (error: unknown): boolean =>
    error instanceof BackendError && error.code === code;

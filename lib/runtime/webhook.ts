import type { ClusterSettings } from '../config/schema.ts';
import type { Kube } from '../kube/client.ts';
import type { KubeObject } from '../kube/objects.ts';
import type { Resource } from '../kube/resources.ts';
import type { Permissions } from './permissions.ts';
import type { Runtime } from './ports.ts';

export interface AdmissionRequest {
  uid: string;
  operation: string;
  kind: { group: string; version: string; kind: string };
  resource: { group: string; version: string; resource: string };
  subResource?: string;
  namespace?: string;
  name?: string;
  dryRun?: boolean;
  object?: KubeObject;
  oldObject?: KubeObject | null;
}

export interface AdmissionResponse {
  uid: string;
  allowed: boolean;
  status?: { code: number; reason?: string; message: string };
  /** kubectl prints them. */
  warnings?: string[];
  patchType?: 'JSONPatch';
  patch?: string;
}

/** The 503 for a request that could not be checked. */
export function unavailable(uid: string, message: string): AdmissionResponse {
  return { uid, allowed: false, status: { code: 503, reason: 'ServiceUnavailable', message } };
}

export const ADMISSION_FORMAT = 1;

/** A batch of reviews, as the bridge sends it to an admission function. */
export interface AdmissionEvent {
  v: typeof ADMISSION_FORMAT;
  cluster: string;
  requests: AdmissionRequest[];
  /** Milliseconds within which the function must answer for the answer to be of use. */
  timeLeft?: number;
}

export interface AdmissionResult {
  responses: AdmissionResponse[];
}

/** Answers a batch of reviews within `timeLeft`, in their order. */
export type Admitter = (runtime: Runtime, event: AdmissionEvent) => Promise<AdmissionResult>;

/** A webhook that the bridge relays to a function. */
export interface Webhook {
  /** Gives its configuration `stowage-<name>`, its path prefix `/<name>`, and its function `<name>-admission`. */
  name: string;
  resource: Resource;
  enabled(settings: ClusterSettings): boolean;
  /** The configuration's `webhooks`. */
  hooks(clientConfig: object, settings: ClusterSettings): object[];
  /** For a webhook whose path holds a secret: the paths that the relay serves, given the live configuration. */
  servedPaths?(configuration: KubeObject, now: number): string[];
  /** Makes a dry-run request that the webhook must see, which shows whether it is in effect. */
  probe(kube: Kube): Promise<unknown>;
  /** For `stowage doctor`. Returns why the webhook does not work, or undefined if it does. */
  diagnose(kube: Kube): Promise<string | undefined>;
  /** The admission function's permissions. A webhook has either these or `answer`. */
  permissions?: Permissions;
  /** For a webhook that needs no state. The bridge answers with this, and there is no function. */
  answer?(request: AdmissionRequest): AdmissionResponse;
  /** Fills in the parts of the configuration that depend on what the cluster holds, and waits until they apply. */
  complete?(kube: Kube, settings: ClusterSettings): Promise<void>;
  /** When the function fails, the relay refuses the request and says why. */
  failsClosed?: boolean;
  /** Leaves out what the function does not need. */
  trim?(request: AdmissionRequest): AdmissionRequest;
}

export const admissionFunction = ({ name }: Webhook): string => `${name}-admission`;

export const configurationName = ({ name }: Webhook): string => `stowage-${name}`;

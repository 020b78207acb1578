import type { Resource } from '../kube/resources.ts';

export type Verb = 'get' | 'list' | 'watch' | 'create' | 'update' | 'patch' | 'delete';

export type RbacRule = ResourceRule | SecretsRule;

/** Secrets are granted only in the namespaces that the chart's values name. */
interface SecretsRule {
  /** A key under the chart's value `rbac.secretNamespaces`. */
  secretsIn: string;
  verbs: readonly Verb[];
}

export interface ResourceRule {
  resource: Pick<Resource, 'apiVersion' | 'plural'>;
  subresource?: 'status' | 'finalizers';
  verbs: readonly Verb[];
  /** Without it, the rule holds in the whole cluster. */
  namespace?: string;
}

/** What a function may do in AWS, beyond reading its queue, writing its log and reaching the clusters. */
export interface IamNeeds {
  /** Every function that reaches a cluster may get and put ledger items. A lease needs `DeleteItem` too. */
  ledger?: ('DeleteItem' | 'Query' | 'UpdateItem')[];
  /** It sends to its controller's queue. */
  enqueues?: boolean;
  /** It calls drivers. Where native EBS is configured, this says which EC2 actions it is granted. */
  ebs?: 'provision' | 'modify';
}

/** The chart's ClusterRole for a function, and the stack's IAM role for it, are generated from this. */
export interface Permissions {
  /** A controller's function may record Events without a rule for that. */
  rbac: RbacRule[];
  iam: IamNeeds;
}

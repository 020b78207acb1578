import { CONTROLLER_NAMES, CONTROLLERS, WEBHOOKS } from '../../functions/index.ts';
import type { IamNeeds } from '../../lib/runtime/permissions.ts';
import { admissionFunction } from '../../lib/runtime/webhook.ts';

/** One Lambda function of the stack, with what it does beyond writing its log. */
export interface StackFunction {
  name: string;
  /** The controller whose queue feeds it. */
  consumes?: string;
  /** The controllers to whose queues it sends. */
  sendsTo: readonly string[];
  /** Without it, the function reaches neither a cluster nor the ledger. */
  iam?: IamNeeds;
}

export const STACK_FUNCTIONS: readonly StackFunction[] = [
  ...CONTROLLERS.map(({ name, iam }) => ({ name, consumes: name, sendsTo: iam.enqueues ? [name] : [], iam })),
  ...WEBHOOKS.map((webhook) => {
    const iam = webhook.permissions?.iam;
    return { name: admissionFunction(webhook), sendsTo: iam?.enqueues ? [webhook.name] : [], iam };
  }),
  { name: 'sweep', sendsTo: CONTROLLER_NAMES, iam: { ledger: ['Query'] } },
];

export const FUNCTIONS: readonly string[] = STACK_FUNCTIONS.map(({ name }) => name);
export const CLUSTER_CLIENTS: readonly string[] = STACK_FUNCTIONS.filter(({ iam }) => iam).map(({ name }) => name);

/** The one admission function that a bridge invokes. */
export const QUOTA_ADMISSION = 'quota-admission';

import {
  CloudFormationClient,
  DeleteStackCommand,
  DescribeStacksCommand,
  paginateListStackResources,
  type Stack,
  waitUntilStackDeleteComplete,
} from '@aws-sdk/client-cloudformation';
import { GetCallerIdentityCommand, STSClient } from '@aws-sdk/client-sts';
import { awsClientOptions } from '../../../lib/aws/clients.ts';
import { errorMessage } from '../../../lib/errors.ts';
import type { StackAddress } from './plan.ts';

const DELETE_WAIT_SECONDS = { minDelay: 2, maxDelay: 10, maxWaitTime: 600 };

export const clientOptions = (region: string): ReturnType<typeof awsClientOptions> & { region: string } => ({
  ...awsClientOptions('cli'),
  region,
});

export async function readAccount({ region }: StackAddress): Promise<string> {
  try {
    const { Account = '' } = await new STSClient(clientOptions(region)).send(new GetCallerIdentityCommand());
    return Account;
  } catch (cause) {
    throw new Error(`AWS does not say who you are: ${errorMessage(cause)}. Log in, or set AWS_PROFILE`, { cause });
  }
}

export interface FoundStack extends Stack {
  /** The logical ids of the resources that exist. */
  resourceIds: string[];
  /** False after a failed first deploy, which rolls back to a stack that holds only Serverless' bucket. */
  holdsLedger: boolean;
}

async function listResourceIds(client: CloudFormationClient, StackName: string): Promise<string[]> {
  const pages = await Array.fromAsync(paginateListStackResources({ client }, { StackName }));
  return pages
    .flatMap(({ StackResourceSummaries = [] }) => StackResourceSummaries)
    .filter(({ ResourceStatus = '' }) => !/^(DELETE_|CREATE_FAILED)/.test(ResourceStatus))
    .map(({ LogicalResourceId = '' }) => LogicalResourceId);
}

export async function readStack({ region, stackName }: StackAddress): Promise<FoundStack | undefined> {
  try {
    const client = new CloudFormationClient(clientOptions(region));
    const stack = (await client.send(new DescribeStacksCommand({ StackName: stackName }))).Stacks?.[0];
    if (!stack) return undefined;
    const resourceIds = await listResourceIds(client, stackName);
    return { ...stack, resourceIds, holdsLedger: resourceIds.includes('Ledger') };
  } catch (cause) {
    if (errorMessage(cause).includes('does not exist')) return undefined;
    throw new Error(`could not read the stack ${stackName}: ${errorMessage(cause)}`, { cause });
  }
}

/** Deletes by id, and so never a newer stack of the same name. */
export async function deleteStack({ region }: StackAddress, { StackId }: Stack): Promise<void> {
  const client = new CloudFormationClient(clientOptions(region));
  await client.send(new DeleteStackCommand({ StackName: StackId }));
  await waitUntilStackDeleteComplete({ client, ...DELETE_WAIT_SECONDS }, { StackName: StackId });
}

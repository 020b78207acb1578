import { DescribeTableCommand, DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { EC2Client, GetEbsDefaultKmsKeyIdCommand } from '@aws-sdk/client-ec2';
import { GetAccountSettingsCommand, GetFunctionConcurrencyCommand, LambdaClient } from '@aws-sdk/client-lambda';
import { QUOTA_ADMISSION } from '../../../../deploy/stack/functions.ts';
import { functionsFor } from '../../../../deploy/stack/service.ts';
import type { CheckResult } from '../../../../lib/health/check.ts';
import { EksError, readEks } from '../../../../lib/kube/eks.ts';
import { clientOptions, type FoundStack } from '../aws-stack.ts';
import type { Plan } from '../plan.ts';
import { judgeArns, judgeConcurrency, judgeDefaultEbsKey, judgeStack, leftoverLedger } from './account.ts';
import { type EksCluster, judgeAddOns, judgeCluster, labelOf, needsAgent, type PlannedCluster } from './cluster.ts';
import { orWarn } from './result.ts';
import { checkReach, judgeClusterIds, mayServeAtOnce, nativeClusters } from './volume-tags.ts';

function unlessNotFound(error: Error): undefined {
  if (error.name === 'ResourceNotFoundException' || (error instanceof EksError && error.status === 404))
    return undefined;
  throw error;
}

async function checkCluster(planned: PlannedCluster): Promise<CheckResult[]> {
  const described = await readEks<{ cluster?: EksCluster }>(planned.eks, 'cli').catch(unlessNotFound);
  const cluster = described?.cluster;
  const results = judgeCluster(planned, cluster);
  if (!cluster || !needsAgent(planned, cluster)) return results;
  const addOns = await orWarn(`the add-ons of ${labelOf(planned)}`, async () => {
    const { addons = [] } = await readEks<{ addons?: string[] }>(planned.eks, 'cli', '/addons');
    return judgeAddOns(planned, addons);
  });
  return [...results, ...addOns];
}

async function checkConcurrency(plan: Plan, stack: FoundStack | undefined): Promise<CheckResult[]> {
  const lambda = new LambdaClient(clientOptions(plan.region));
  const FunctionName = `${plan.stackName}-${QUOTA_ADMISSION}`;
  const [{ AccountLimit }, own] = await Promise.all([
    lambda.send(new GetAccountSettingsCommand()),
    lambda.send(new GetFunctionConcurrencyCommand({ FunctionName })).catch(unlessNotFound),
  ]);
  const unreserved = AccountLimit?.UnreservedConcurrentExecutions;
  if (unreserved === undefined) throw new Error('Lambda named no limit');
  const available = unreserved + (own?.ReservedConcurrentExecutions ?? 0);
  return judgeConcurrency(plan, functionsFor(plan.config), available, stack);
}

async function checkLedger(plan: Plan, stack: FoundStack | undefined): Promise<CheckResult[]> {
  if (stack?.holdsLedger || stack?.StackStatus?.endsWith('_IN_PROGRESS')) return [];
  const describe = new DescribeTableCommand({ TableName: `${plan.stackName}-ledger` });
  const found = await new DynamoDBClient(clientOptions(plan.region)).send(describe).catch(unlessNotFound);
  return found ? [leftoverLedger(plan)] : [];
}

async function checkDefaultEbsKey(plan: Plan, region: string): Promise<CheckResult[]> {
  const { KmsKeyId } = await new EC2Client(clientOptions(region)).send(new GetEbsDefaultKmsKeyIdCommand());
  return judgeDefaultEbsKey(plan, region, KmsKeyId);
}

/** Where the functions make EBS volumes in the stack's own account. */
function ebsRegions(plan: Plan): string[] {
  const inOwnAccount = nativeClusters(plan).filter(({ settings }) => !settings.eks?.roleArn);
  return [...new Set(inOwnAccount.map(({ region }) => region))];
}

/** Only reads. */
export async function runChecks(plan: Plan, account: string, stack: FoundStack | undefined): Promise<CheckResult[]> {
  const clusters = [...plan.config.clusters].flatMap(([name, { eks }]): PlannedCluster[] =>
    eks ? [{ plan, name, eks: { ...eks, region: eks.region ?? plan.region } }] : [],
  );
  const results = await Promise.all([
    ...clusters.map((planned) => orWarn(labelOf(planned), () => checkCluster(planned))),
    orWarn("the account's concurrency", () => checkConcurrency(plan, stack)),
    orWarn('a leftover ledger', () => checkLedger(plan, stack)),
    ...ebsRegions(plan).map((region) =>
      orWarn(`EBS's default key in ${region}`, () => checkDefaultEbsKey(plan, region)),
    ),
    ...nativeClusters(plan)
      .filter((cluster) => mayServeAtOnce(cluster, stack))
      .map((cluster) => orWarn(`the tags of the volumes of "${cluster.name}"`, () => checkReach(plan, cluster, stack))),
  ]);
  return [...judgeStack(plan, stack), ...judgeArns(plan, account), ...judgeClusterIds(plan), ...results.flat()];
}

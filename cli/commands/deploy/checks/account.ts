import type { Stack } from '@aws-sdk/client-cloudformation';
import { QUOTA_ADMISSION } from '../../../../deploy/stack/functions.ts';
import type { FunctionDefinition } from '../../../../deploy/stack/service.ts';
import { BUCKET_PARAMETER } from '../../../../deploy/stack/standalone.ts';
import { accountOf } from '../../../../lib/aws/credentials.ts';
import { type CheckResult, fault, warning } from '../../../../lib/health/check.ts';
import type { FoundStack } from '../aws-stack.ts';
import type { Plan } from '../plan.ts';

/** Lambda lets no reservation leave an account less than this. */
const LAMBDA_KEEPS_UNRESERVED = 100;
const ROOM_FOR_ADMISSION = 10;
const SWEEPS_AT_ONCE = 2;
const RAISE_QUOTA = `Raise Lambda's quota "Concurrent executions" in Service Quotas`;

const outputOf = (stack: Stack | undefined, name: string): string | undefined =>
  stack?.Outputs?.find(({ OutputKey }) => OutputKey === name)?.OutputValue;

export const isStandalone = ({ Parameters = [] }: Stack): boolean =>
  Parameters.some(({ ParameterKey }) => ParameterKey === BUCKET_PARAMETER);

/**
 * `available` is the account's unreserved concurrency, and what this stack has reserved already. A stack that runs
 * with too little is only warned, since refusing its upgrade would fix nothing.
 */
export function judgeConcurrency(
  { options, region }: Plan,
  functions: Record<string, FunctionDefinition>,
  available: number,
  stack: FoundStack | undefined,
): CheckResult[] {
  const admits = QUOTA_ADMISSION in functions;
  const reserved = admits ? (options.reservedAdmissionConcurrency ?? 0) : 0;
  const has = `the account has ${available} concurrent executions to spare in ${region}`;
  if (reserved > 0 && available - reserved < LAMBDA_KEEPS_UNRESERVED) {
    const detail = `${has}, and reserving ${reserved} would leave less than the ${LAMBDA_KEEPS_UNRESERVED} that Lambda demands`;
    return [fault(detail, `${RAISE_QUOTA}, or lower reservedAdmissionConcurrency`)];
  }
  const asked: Record<string, number | undefined> = options.concurrency;
  const reconcilers = Object.entries(functions)
    .map(([name, { events }]) => asked[name] ?? events?.find(({ sqs }) => sqs)?.sqs?.maximumConcurrency ?? 0)
    .reduce((sum, each) => sum + each, 0);
  const needed = reconcilers + SWEEPS_AT_ONCE + (admits ? reserved || ROOM_FOR_ADMISSION : 0);
  if (needed <= available) return [];
  const detail = `${has}, and the functions may use ${needed}, so a burst of work would throttle ${admits ? 'quota admission' : 'the sweep'}`;
  return [
    (stack?.holdsLedger ? warning : fault)(detail, `${RAISE_QUOTA}, or lower concurrency in the stack's options`),
  ];
}

export function judgeStack({ stackName, stage, region, options }: Plan, stack: Stack | undefined): CheckResult[] {
  if (!stack) return [];
  const status = stack.StackStatus ?? '';
  const detail = `the stack ${stackName} is in the state ${status}`;
  if (isStandalone(stack)) {
    return [fault(`the stack ${stackName} was deployed by Terraform or the like`, 'Update it with the same tool')];
  }
  if (status === 'UPDATE_ROLLBACK_FAILED') {
    return [
      fault(detail, `Run aws cloudformation continue-update-rollback --region ${region} --stack-name ${stackName}`),
    ];
  }
  if (['REVIEW_IN_PROGRESS', 'CREATE_FAILED', 'ROLLBACK_FAILED', 'DELETE_FAILED'].includes(status)) {
    return [fault(detail, `Unless someone is at work on it, run stowage remove --stage ${stage} --region ${region}`)];
  }
  if (status.endsWith('_IN_PROGRESS')) return [fault(detail, 'Wait until that has ended')];
  const path = /:role(.*\/)/.exec(outputOf(stack, 'BridgeRole') ?? '')?.[1];
  if (!path || path === options.rolePath) return [];
  const moved = `the stack's roles have the path ${path}, and CloudFormation cannot move the bridge's to ${options.rolePath}`;
  return [fault(moved, `Set rolePath: ${path}, or deploy under another --stage`)];
}

/** For a ledger that exists while no stack holds it. */
export function leftoverLedger({ stackName, region }: Plan): CheckResult {
  const table = `${stackName}-ledger`;
  return fault(
    `the table ${table} is left from an earlier stack, and may be the only record of a volume`,
    `Deploy under another --stage, or back it up and run aws dynamodb delete-table --region ${region} --table-name ${table}`,
  );
}

/** What the options name must be in the stack's account. */
export function judgeArns({ options }: Plan, account: string): CheckResult[] {
  const { permissionsBoundary, oidcProviders } = options;
  return [...(permissionsBoundary ? [permissionsBoundary] : []), ...oidcProviders]
    .filter((arn) => ![account, 'aws'].includes(accountOf(arn)))
    .map((arn) =>
      fault(`${arn} is not in the account ${account}`, "Name one of the stack's account, or change credentials"),
    );
}

/** It only warns: EC2 may name AWS's own key by its ARN, which looks like that of any other key. */
export function judgeDefaultEbsKey({ options }: Plan, region: string, key: string | undefined): CheckResult[] {
  if (!key || key.endsWith('alias/aws/ebs') || options.kmsKeys.includes(key)) return [];
  return [
    warning(
      `EBS in ${region} encrypts with ${key} where a class names no key, and kmsKeys lacks it`,
      "Unless it is the key aws/ebs, add it to kmsKeys, and let the EBS driver's role use it too",
    ),
  ];
}

import { InputError } from '../../lib/errors.ts';
import { DEPLOYMENT, type Resources } from './names.ts';

/** In characters without white space: for all of a role's inline policies, and for a managed policy. */
const ROLE_LIMIT = 10_240;
const MANAGED_LIMIT = 6144;

interface StackAddress {
  stackName: string;
  region: string;
}

interface RoleOrPolicy {
  Properties: { PolicyDocument?: object; Policies?: { PolicyDocument: object }[] };
}

/** A document's size once CloudFormation has filled it in, or a little more. */
function sizeOf(document: object, { stackName, region }: StackAddress): number {
  const filledIn = (text: string): string =>
    text
      .replaceAll(DEPLOYMENT, stackName)
      .replaceAll('${AWS::Partition}', 'aws-us-gov')
      .replaceAll('${AWS::Region}', region)
      .replaceAll('${AWS::AccountId}', '123456789012');
  return JSON.stringify(document, (_, value) => {
    // A queue's name, or the table's, is no longer than its logical id.
    const [id] = value?.['Fn::GetAtt'] ?? [];
    if (id) return `arn:aws-us-gov:dynamodb:${region}:123456789012:table/${stackName}-${id}`;
    return value?.['Fn::Sub'] ? filledIn(value['Fn::Sub']) : value;
  }).length;
}

/** Refuses settings whose policies IAM would refuse halfway through a deploy. */
export function checkPolicySizes(resources: Resources, address: StackAddress): void {
  for (const [id, resource] of Object.entries(resources)) {
    const { PolicyDocument, Policies = [] } = (resource as RoleOrPolicy).Properties;
    const documents = PolicyDocument ? [PolicyDocument] : Policies.map((each) => each.PolicyDocument);
    const size = documents.reduce((sum, each) => sum + sizeOf(each, address), 0);
    const limit = PolicyDocument ? MANAGED_LIMIT : ROLE_LIMIT;
    if (size <= limit) continue;
    throw new InputError(
      `${id} would have a policy of about ${size} characters, and IAM allows ${limit}. It grows with each region, ` +
        'cluster, secret and key: move some clusters to a deployment with another --stage',
    );
  }
}

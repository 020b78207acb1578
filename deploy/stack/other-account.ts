import { describeIn, ebsPermissions } from '../../lib/aws/ebs-permissions.ts';
import { allow, arn } from '../../lib/aws/iam.ts';
import { volumeLocations } from '../../lib/backends/ebs/location.ts';
import type { ClusterSettings } from '../../lib/config/schema.ts';
import { clusterClients } from './functions.ts';
import { arnOf } from './names.ts';
import type { StackOptions } from './options.ts';
import { policy } from './roles.ts';

/** CloudFormation starts a role's name with its stack's, of which it keeps at least this much. */
const KEPT_OF_STACK_NAME = 24;

const PARAMETERS = {
  StowageAccount: { Type: 'String', AllowedPattern: '\\d{12}', Description: "The account of Stowage's stack" },
  OperatorArn: {
    Type: 'String',
    Default: 'none',
    Description: 'A role of that account, or a pattern of roles, that runs the stowage commands',
  },
  PermissionsBoundary: {
    Type: 'String',
    Default: '',
    Description: "A managed policy of this account's, if it demands one",
  },
};

/**
 * The template that a cluster's own account deploys, in the cluster's region: the role of `eks.roleArn`, and its access
 * entry. Returns undefined for a cluster without such a role.
 */
export function otherAccountTemplate(
  settings: ClusterSettings,
  options: StackOptions,
  stackName: string,
): object | undefined {
  const { eks } = settings;
  if (!eks?.roleArn) return undefined;
  const [, Path, RoleName] = /:role(.*\/)([^/]+)$/.exec(eks.roleArn) ?? [];
  const inStackAccount = (resource: string): object => ({
    'Fn::Sub': `arn:\${AWS::Partition}:iam::\${StowageAccount}:${resource}`,
  });
  const functionRoles = inStackAccount(`role${options.rolePath}${`${stackName}-`.slice(0, KEPT_OF_STACK_NAME)}*`);
  const trust = {
    Effect: 'Allow',
    Principal: { AWS: inStackAccount('root') },
    Action: 'sts:AssumeRole',
    Condition: {
      StringLike: { 'aws:PrincipalArn': [functionRoles, { Ref: 'OperatorArn' }] },
      ...(eks.externalId && { StringEquals: { 'sts:ExternalId': eks.externalId } }),
    },
  };
  const locations = volumeLocations(settings);
  const permissions = [
    ...allow(['eks:DescribeCluster'], [arn('eks', `cluster/${eks.name}`)]),
    ...describeIn([{ region: eks.region }, ...locations], ['ec2:DescribeVolumes']),
    ...clusterClients(settings).flatMap(({ iam }) => ebsPermissions(iam.ebs, { locations, kmsKeys: options.kmsKeys })),
  ];
  return {
    AWSTemplateFormatVersion: '2010-09-09',
    Description: `Lets ${stackName}, in another account, serve the EKS cluster ${eks.name}`,
    Parameters: PARAMETERS,
    Conditions: { IsUnbounded: { 'Fn::Equals': [{ Ref: 'PermissionsBoundary' }, ''] } },
    Resources: {
      Role: {
        Type: 'AWS::IAM::Role',
        Properties: {
          RoleName,
          Path,
          PermissionsBoundary: { 'Fn::If': ['IsUnbounded', { Ref: 'AWS::NoValue' }, { Ref: 'PermissionsBoundary' }] },
          AssumeRolePolicyDocument: policy([trust]),
          Policies: [{ PolicyName: 'stowage', PolicyDocument: policy(permissions) }],
        },
      },
      Access: {
        Type: 'AWS::EKS::AccessEntry',
        Properties: {
          ClusterName: eks.name,
          PrincipalArn: arnOf('Role'),
          KubernetesGroups: clusterClients(settings).map(({ name }) => `stowage:${name}`),
        },
      },
    },
  };
}

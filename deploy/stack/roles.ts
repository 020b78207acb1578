import type { Statement } from '../../lib/aws/iam.ts';
import { type Config, SYSTEM_NAMESPACE } from '../../lib/config/schema.ts';
import { clusterClients, namesOf, servedBy, stackFunctions } from './functions.ts';
import { arnOf, BRIDGE_ACCOUNT, clusterId, DEPLOYMENT, logicalId, type Resources } from './names.ts';
import type { StackOptions } from './options.ts';
import { bridgePermissions, functionPermissions, operatorPermissions } from './permissions.ts';

export const policy = (Statement: object[]): object => ({ Version: '2012-10-17', Statement });

/** A change of `Path` replaces a role, and the roles of existing stacks have none. So the default is left out. */
const pathOf = ({ rolePath }: StackOptions): string | undefined => (rolePath === '/' ? undefined : rolePath);

function role(options: StackOptions, trust: object[], permissions: Statement[], RoleName?: object): object {
  const Policies = [{ PolicyName: 'stowage', PolicyDocument: policy(permissions) }];
  return {
    Type: 'AWS::IAM::Role',
    Properties: {
      RoleName,
      Path: pathOf(options),
      PermissionsBoundary: options.permissionsBoundary,
      AssumeRolePolicyDocument: policy(trust),
      Policies,
    },
  };
}

const LAMBDA_TRUST = { Effect: 'Allow', Principal: { Service: 'lambda.amazonaws.com' }, Action: 'sts:AssumeRole' };

const POD_IDENTITY_TRUST = {
  Effect: 'Allow',
  Principal: { Service: 'pods.eks.amazonaws.com' },
  Action: ['sts:AssumeRole', 'sts:TagSession'],
  Condition: {
    StringEquals: {
      'aws:RequestTag/kubernetes-namespace': SYSTEM_NAMESPACE,
      'aws:RequestTag/kubernetes-service-account': BRIDGE_ACCOUNT,
    },
  },
};

function irsaTrust(provider: string): object {
  const issuer = provider.replace(/^.*?:oidc-provider\//, '');
  const subject = `system:serviceaccount:${SYSTEM_NAMESPACE}:${BRIDGE_ACCOUNT}`;
  return {
    Effect: 'Allow',
    Principal: { Federated: provider },
    Action: 'sts:AssumeRoleWithWebIdentity',
    Condition: { StringEquals: { [`${issuer}:sub`]: subject, [`${issuer}:aud`]: 'sts.amazonaws.com' } },
  };
}

export function roles(config: Config, options: StackOptions): Resources {
  const functions = stackFunctions(config);
  const functionRoles = functions.map((each) => [
    `${logicalId(each.name)}Role`,
    role(options, [LAMBDA_TRUST], functionPermissions(each, servedBy(each, config), options)),
  ]);
  // The role has a fixed name, so that the chart can derive its ARN from its values.
  const bridgeName = { 'Fn::Sub': `${DEPLOYMENT}-\${AWS::Region}-bridge` };
  return {
    ...Object.fromEntries(functionRoles),
    BridgeRole: role(
      options,
      [POD_IDENTITY_TRUST, ...options.oidcProviders.map(irsaTrust)],
      bridgePermissions(functions, options),
      bridgeName,
    ),
    OperatorPolicy: {
      Type: 'AWS::IAM::ManagedPolicy',
      Properties: { Path: pathOf(options), PolicyDocument: policy(operatorPermissions(config, options)) },
    },
  };
}

/**
 * Puts each function's role in the group that the chart binds, and gives the bridge its role.
 * CloudFormation reaches only the clusters of the stack's own account and region.
 */
export function eksAccess({ clusters }: Config, options: StackOptions): { resources: Resources; conditions: object } {
  const resources: Resources = {};
  const conditions: Record<string, object> = {};
  for (const [cluster, settings] of clusters) {
    const { eks } = settings;
    if (!eks || eks.roleArn) continue;
    const Condition = eks.region && `${clusterId(cluster)}IsInRegion`;
    const add = (id: string, Type: string, properties: object): void => {
      if (Condition) conditions[Condition] = { 'Fn::Equals': [{ Ref: 'AWS::Region' }, eks.region] };
      resources[`${clusterId(cluster)}${id}`] = {
        Type,
        Condition,
        Properties: { ClusterName: eks.name, ...properties },
      };
    };
    for (const name of options.eksAccessEntries ? namesOf(clusterClients(settings)) : []) {
      add(`${logicalId(name)}Access`, 'AWS::EKS::AccessEntry', {
        PrincipalArn: arnOf(`${logicalId(name)}Role`),
        KubernetesGroups: [`stowage:${name}`],
      });
    }
    if (options.podIdentity) {
      add('BridgeIdentity', 'AWS::EKS::PodIdentityAssociation', {
        Namespace: SYSTEM_NAMESPACE,
        ServiceAccount: BRIDGE_ACCOUNT,
        RoleArn: arnOf('BridgeRole'),
      });
    }
  }
  return { resources, conditions };
}

import type { EksSettings } from '../../../../lib/config/schema.ts';
import { type CheckResult, fault, warning } from '../../../../lib/health/check.ts';
import { OLDEST_MINOR } from '../../../../lib/kube/discovery.ts';
import { bridgeIdentity } from '../chart-values.ts';
import type { Plan } from '../plan.ts';

/** What DescribeCluster says, as far as it matters here. */
export interface EksCluster {
  status?: string;
  version?: string;
  accessConfig?: { authenticationMode?: string };
  resourcesVpcConfig?: { endpointPublicAccess?: boolean; publicAccessCidrs?: string[] };
  identity?: { oidc?: { issuer?: string } };
  computeConfig?: { enabled?: boolean };
  storageConfig?: { blockStorage?: { enabled?: boolean } };
}

/** An EKS cluster that the settings name. */
export interface PlannedCluster {
  plan: Plan;
  name: string;
  eks: EksSettings & { region: string };
}

export const labelOf = ({ eks }: PlannedCluster): string => `the EKS cluster ${eks.name} in ${eks.region}`;

const isInStacksAccountAndRegion = ({ plan, eks }: PlannedCluster): boolean =>
  !eks.roleArn && eks.region === plan.region;

function judgeState(planned: PlannedCluster, { status, version = '' }: EksCluster): CheckResult[] {
  const results: CheckResult[] = [];
  if (status !== 'ACTIVE' && status !== 'UPDATING') {
    results.push(fault(`${labelOf(planned)} is ${status}`, 'Deploy once it is ACTIVE'));
  }
  if (Number(version.split('.')[1]) < OLDEST_MINOR) {
    results.push(fault(`${labelOf(planned)} runs Kubernetes ${version}`, `Upgrade it to 1.${OLDEST_MINOR} or later`));
  }
  return results;
}

function judgeLogin(planned: PlannedCluster, { accessConfig }: EksCluster): CheckResult[] {
  const { plan, eks } = planned;
  if (accessConfig?.authenticationMode === 'CONFIG_MAP') {
    const detail = `${labelOf(planned)} has the authentication mode CONFIG_MAP, and so no access entries`;
    const update = `aws eks update-cluster-config --region ${eks.region} --name ${eks.name}`;
    return plan.options.eksAccessEntries
      ? [fault(detail, `Run ${update} --access-config authenticationMode=API_AND_CONFIG_MAP`)]
      : [warning(detail, "Map each function's role to its group in aws-auth")];
  }
  if (eks.roleArn || isInStacksAccountAndRegion(planned)) return [];
  const detail = `the stack cannot make access entries or a Pod Identity association for ${labelOf(planned)}`;
  return [warning(detail, 'Make them as docs/reference/permissions.md shows')];
}

function judgeEndpoint(planned: PlannedCluster, { resourcesVpcConfig = {} }: EksCluster): CheckResult[] {
  const { endpointPublicAccess = true, publicAccessCidrs: cidrs = [] } = resourcesVpcConfig;
  const isOpen = endpointPublicAccess && (cidrs.length === 0 || cidrs.includes('0.0.0.0/0'));
  if (isOpen || planned.plan.options.vpc) return [];
  const limit = endpointPublicAccess ? `admits only ${cidrs.join(', ')}` : 'has no public endpoint';
  const detail = `${labelOf(planned)} ${limit}, and functions outside a VPC have no fixed address`;
  return [fault(detail, "Set vpc in the stack's options, to subnets that reach the API server")];
}

function judgeIrsa(planned: PlannedCluster, { identity }: EksCluster): CheckResult[] {
  const { plan, name } = planned;
  const issuer = identity?.oidc?.issuer?.replace('https://', '');
  if (!issuer) return [];
  const isTrusted = plan.options.oidcProviders.some((provider) => provider.endsWith(`:oidc-provider/${issuer}`));
  if (bridgeIdentity(plan, name) === 'pod-identity') {
    const detail = `oidcProviders names ${labelOf(planned)}, but its bridge is given Pod Identity`;
    return isTrusted ? [warning(detail, "For IRSA, set podIdentity: false in the stack's options")] : [];
  }
  if (isTrusted) return [];
  const fix = `Make an IAM OIDC provider for https://${issuer} in the stack's account, and add it to oidcProviders`;
  return [warning(`the bridge in ${labelOf(planned)} has no way to its role`, fix)];
}

function judgeAutoMode(planned: PlannedCluster, { storageConfig }: EksCluster): CheckResult[] {
  if (!storageConfig?.blockStorage?.enabled) return [];
  const detail = `${labelOf(planned)} has Auto Mode's driver ebs.csi.eks.amazonaws.com, which Stowage cannot adopt`;
  return [warning(detail, 'Quotas apply to its claims, but Stowage provisions only for drivers that you run')];
}

export function judgeCluster(planned: PlannedCluster, cluster: EksCluster | undefined): CheckResult[] {
  if (!cluster) {
    const fix = `Correct clusters.${planned.name}.eks: its name, its region, or roleArn if it is in another account`;
    return [fault(`${labelOf(planned)} does not exist`, fix)];
  }
  return [judgeState, judgeLogin, judgeEndpoint, judgeIrsa, judgeAutoMode].flatMap((judge) => judge(planned, cluster));
}

/** Auto Mode has the agent built in. */
export const needsAgent = ({ plan, name }: PlannedCluster, cluster: EksCluster): boolean =>
  bridgeIdentity(plan, name) === 'pod-identity' && !cluster.computeConfig?.enabled;

/** Only a warning, since the agent may have been installed by other means. */
export function judgeAddOns(planned: PlannedCluster, addOns: string[]): CheckResult[] {
  const agent = 'eks-pod-identity-agent';
  if (addOns.includes(agent)) return [];
  const { name, region } = planned.eks;
  const fix = `The bridge needs it: aws eks create-addon --region ${region} --cluster-name ${name} --addon-name ${agent}`;
  return [warning(`${labelOf(planned)} lacks the add-on ${agent}`, fix)];
}

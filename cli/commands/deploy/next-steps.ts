import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { clusterId } from '../../../deploy/stack/names.ts';
import { accountOf } from '../../../lib/aws/credentials.ts';
import { SYSTEM_NAMESPACE } from '../../../lib/config/schema.ts';
import { packageFile } from '../../../lib/package-file.ts';
import { shell } from '../../shell.ts';
import { otherAccountPath } from './build.ts';
import { valuesPath, valuesText } from './chart-values.ts';
import type { Plan } from './plan.ts';

/** The image's last stage runs no command, so neither platform needs emulation. */
const PLATFORMS = 'linux/amd64,linux/arm64';

function imageBuild(): string {
  const dockerfile = packageFile('deploy/Dockerfile');
  if (!existsSync(dockerfile)) return shell(packageFile('dist/image-context'));
  return `--file ${shell(dockerfile)} ${shell(packageFile())}`;
}

function otherAccountStep(plan: Plan, cluster: string, accountId: string): string[] {
  const eks = plan.config.clusters.get(cluster)?.eks;
  if (!eks?.roleArn) return [];
  return [
    `With credentials for the account ${accountOf(eks.roleArn)}, make the role that the functions assume:`,
    `  aws cloudformation deploy --region ${eks.region ?? plan.region} --stack-name ${plan.stackName}-${clusterId(cluster)} \\`,
    `    --template-file ${shell(join(plan.directory, otherAccountPath(cluster)))} \\`,
    `    --capabilities CAPABILITY_NAMED_IAM --parameter-overrides StowageAccount=${accountId}`,
    '',
  ];
}

export interface Outcome {
  accountId: string;
  version: string;
  isUpgrade: boolean;
}

/** What to do once the stack is deployed. */
export function nextSteps(plan: Plan, { accountId, version, isUpgrade }: Outcome): string[] {
  // Helm installs a chart's CRDs, but never upgrades them.
  const upgradeCrds = `  kubectl apply --server-side --force-conflicts -f ${shell(packageFile('deploy/chart/crds'))}`;
  const install = (cluster: string): string[] => [
    '',
    `The chart's values for "${cluster}":`,
    ...valuesText(plan, cluster, accountId)
      .trimEnd()
      .split('\n')
      .map((line) => `  ${line}`),
    '',
    ...otherAccountStep(plan, cluster, accountId),
    'With kubectl pointing at that cluster:',
    `  helm upgrade --install stowage ${shell(packageFile('deploy/chart'))} \\`,
    `    --namespace ${SYSTEM_NAMESPACE} --create-namespace --reset-then-reuse-values --wait \\`,
    `    --values ${shell(join(plan.directory, valuesPath(cluster)))} \\`,
    `    --set-file ${shell(`settings=${plan.settingsFile}`)} \\`,
    // Helm would otherwise reuse the last release's tag or digest, and so keep its bridge.
    '    --set image.repository="$IMAGE",image.tag=,image.digest="$DIGEST"',
    ...(isUpgrade ? [upgradeCrds] : []),
    '  stowage doctor',
  ];
  return [
    `${plan.stackName} is deployed in ${plan.region}, account ${accountId}.`,
    '',
    'Set IMAGE to a repository that your nodes can pull from, and DIGEST only to pin the image.',
    'If the repository lacks this version:',
    `  docker buildx build --platform ${PLATFORMS} --push --tag "$IMAGE:${version}" ${imageBuild()}`,
    'If Docker cannot build for two platforms, first run docker buildx create --use.',
    ...[...plan.config.clusters.keys()].flatMap(install),
  ];
}

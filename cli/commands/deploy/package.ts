import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { namesOf, stackFunctions } from '../../../deploy/stack/functions.ts';
import { standaloneTemplate } from '../../../deploy/stack/standalone.ts';
import { packageFile } from '../../../lib/package-file.ts';
import { build, otherAccountPath, writeJson, zipPath } from './build.ts';
import { chartValues } from './chart-values.ts';
import { describeResult } from './checks/result.ts';
import { judgeClusterIds } from './checks/volume-tags.ts';
import type { PackageFlags } from './commands.ts';
import { runOsls } from './osls.ts';
import { describeSources, type Plan, readPlan } from './plan.ts';

const SERVERLESS_TEMPLATE = '.serverless/cloudformation-template-update-stack.json';

/** Writes the template for tools other than Serverless, and a manifest of what they must upload. */
async function writeStandalone(plan: Plan): Promise<void> {
  const { directory, stackName, stage, region, config, options } = plan;
  const functions = namesOf(stackFunctions(config));
  const keyOf = (name: string): string =>
    `${stackName}/${name}-${hash('sha256', readFileSync(join(directory, zipPath(name)))).slice(0, 32)}.zip`;
  const keys = Object.fromEntries(functions.map((name) => [name, keyOf(name)]));
  const template = JSON.parse(readFileSync(join(directory, SERVERLESS_TEMPLATE), 'utf8'));
  await writeJson(directory, 'dist/template.json', standaloneTemplate(template, keys));
  await writeJson(directory, 'dist/manifest.json', {
    stackName,
    region,
    tags: { STAGE: stage, ...options.tags },
    artifacts: Object.fromEntries(functions.map((name) => [name, { file: zipPath(name), key: keys[name] }])),
    chartValues: Object.fromEntries([...config.clusters.keys()].map((name) => [name, chartValues(plan, name)])),
  });
}

export async function packageStack(flags: PackageFlags): Promise<void> {
  const plan = readPlan(flags);
  console.error(describeSources(plan));
  for (const finding of judgeClusterIds(plan)) console.error(describeResult(finding));
  await build(plan);
  await runOsls(['package'], plan, plan.directory);
  await writeStandalone(plan);
  const lines = [
    `Packaged ${plan.stackName} for ${plan.region} in ${plan.directory}`,
    `Run stowage deploy with the same flags, or use the Terraform module in ${packageFile('deploy/terraform')}`,
    ...[...plan.config.clusters].flatMap(([cluster, { eks }]) =>
      eks?.roleArn ? `The account of "${cluster}" deploys ${join(plan.directory, otherAccountPath(cluster))}` : [],
    ),
  ];
  console.log(lines.join('\n'));
}

import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { stringify } from 'yaml';
import { CONTROLLERS, CUSTOM_RESOURCES } from '../../functions/index.ts';
import { GUARD_BINDING, GUARD_POLICY } from '../../functions/trash/api.ts';
import { customResourceDefinition } from './crds.ts';
import { GRAFANA_DASHBOARD } from './grafana.ts';
import { controllerRbac } from './rbac.ts';

const header = (source: string): string => `# Generated from ${source} by \`npm run generate\`. Do not edit.\n`;

/** Helm and kubectl read YAML 1.1, in which more words than `true` and `false` need quotes. */
const yamlFile = (content: object, source = "the controllers' declarations"): string =>
  header(source) + stringify(content, { version: '1.1', aliasDuplicateObjects: false, lineWidth: 120 });

interface SdkPartition {
  id: string;
  regionRegex: string;
  outputs: { dnsSuffix: string };
}

/** The SDK exports only a look-up by region, which Helm cannot call. This is the table behind it. */
const SDK_TABLE = 'dist-es/submodules/client/util-endpoints/lib/aws/partitions.js';

/** AWS's partitions by name, for the chart: the pattern of each one's regions, and what its hosts end in. */
async function partitionTable(): Promise<object> {
  const sdk = dirname(createRequire(import.meta.url).resolve('@aws-sdk/core/package.json'));
  const { partitionsInfo } = await import(pathToFileURL(join(sdk, SDK_TABLE)).href);
  const partitions: SdkPartition[] = partitionsInfo.partitions;
  return Object.fromEntries(
    partitions.map(({ id, regionRegex, outputs }) => [id, { regionRegex, dnsSuffix: outputs.dnsSuffix }]),
  );
}

/** Returns the content of each generated file, by its path in the repository. */
export async function generatedFiles(): Promise<Map<string, string>> {
  const rbac = Object.fromEntries(CONTROLLERS.map((controller) => [controller.name, controllerRbac(controller)]));
  const files = new Map([
    ['deploy/chart/rbac.yaml', yamlFile(rbac)],
    ['deploy/chart/hold-guard.yaml', yamlFile({ policy: GUARD_POLICY, binding: GUARD_BINDING })],
    ['deploy/chart/partitions.yaml', yamlFile(await partitionTable(), "the AWS SDK's table")],
    ['deploy/chart/monitoring/dashboard.json', `${JSON.stringify(GRAFANA_DASHBOARD, null, 2)}\n`],
  ]);
  for (const each of CUSTOM_RESOURCES) {
    files.set(`deploy/chart/crds/${each.resource.plural}.yaml`, yamlFile(await customResourceDefinition(each)));
  }
  return files;
}

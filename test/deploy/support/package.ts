import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { writeService } from '../../../cli/commands/deploy/build.ts';
import { installOsls } from '../../../cli/commands/deploy/osls.ts';
import { readInputs } from '../../../cli/commands/deploy/plan.ts';
import { ACCOUNT, REGION } from './helm.ts';

export const DUMMY_AWS = {
  AWS_REGION: REGION,
  AWS_ACCESS_KEY_ID: 'local',
  AWS_SECRET_ACCESS_KEY: 'local',
  AWS_EC2_METADATA_DISABLED: 'true',
};

const PSEUDO = { Partition: 'aws', Region: REGION, AccountId: ACCOUNT, URLSuffix: 'amazonaws.com' };

/** The template's resources as CloudFormation would see them. A role's ARN is its logical id. */
function resolveResources({ Resources }) {
  const arnOf = (id) => {
    const { QueueName, TableName } = Resources[id].Properties ?? {};
    if (QueueName) return `arn:aws:sqs:${REGION}:${ACCOUNT}:${QueueName}`;
    return TableName ? `arn:aws:dynamodb:${REGION}:${ACCOUNT}:table/${TableName}` : id;
  };
  const fill = (_, pseudo, id) => (pseudo ? PSEUDO[pseudo] : arnOf(id));
  return JSON.parse(JSON.stringify(Resources), (_, value) => {
    if (value?.['Fn::GetAtt']) return arnOf(value['Fn::GetAtt'][0]);
    return value?.['Fn::Sub']?.replace(/\$\{(?:AWS::(\w+)|(\w+)\.Arn)\}/g, fill) ?? value;
  });
}

/** Does in `directory` what `npm run package` does in a checkout. */
export async function packageService(directory: string, settings: string, stackOptions: string) {
  const sources = { config: join(directory, 'stowage.yaml'), stack: join(directory, 'stack.yaml') };
  writeFileSync(sources.config, settings);
  writeFileSync(sources.stack, stackOptions);
  await writeService(readInputs(sources), directory);
  const program = await installOsls();
  const osls = (args: string[], AWS_ENDPOINT_URL: string) =>
    promisify(execFile)(process.execPath, [program, ...args], {
      cwd: directory,
      env: { ...DUMMY_AWS, HOME: directory, AWS_ENDPOINT_URL },
    });
  return {
    osls,
    zip: (name: string) => readFileSync(join(directory, 'dist/lambda', `${name}.zip`)),
    async template(endpoint: string) {
      await osls(['package', '--package', 'packaged'], endpoint);
      const file = join(directory, 'packaged/cloudformation-template-update-stack.json');
      const resources = resolveResources(JSON.parse(readFileSync(file, 'utf8')));
      const ofType = (type: string) =>
        Object.values(resources).flatMap(({ Type, Properties }) => (Type === `AWS::${type}` ? [Properties] : []));
      return { file, resources, ofType };
    },
  };
}

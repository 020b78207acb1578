import { execFile } from 'node:child_process';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { CloudFormationClient, DescribeStacksCommand } from '@aws-sdk/client-cloudformation';
import { DUMMY_AWS } from './package.ts';

/** The real one, in which osls has been installed. */
const XDG_CACHE_HOME = process.env.XDG_CACHE_HOME || join(homedir(), '.cache');

/** How a program ended. It gets `home` as its folder, and no AWS but the stand-in at `endpoint`. */
export function runIn(home: string, endpoint: string, program: string, args: string[]) {
  const env = { PATH: process.env.PATH, HOME: home, XDG_CACHE_HOME, ...DUMMY_AWS, AWS_ENDPOINT_URL: endpoint };
  return new Promise((resolve) => {
    execFile(program, args, { cwd: home, env }, (error, stdout, stderr) =>
      resolve({ code: error ? (error.code ?? error.signal) : 0, stdout, stderr }),
    );
  });
}

/** moto does not check a signature, but finds the service in it. */
export async function createEksCluster(endpoint: string, name: string, version: string) {
  const response = await fetch(`${endpoint}/clusters`, {
    method: 'POST',
    headers: {
      authorization: `AWS4-HMAC-SHA256 Credential=local/20260101/${DUMMY_AWS.AWS_REGION}/eks/aws4_request`,
      'content-type': 'application/json',
    },
    body: JSON.stringify({ name, version, roleArn: 'arn:aws:iam::123456789012:role/eks', resourcesVpcConfig: {} }),
  });
  if (!response.ok) throw new Error(await response.text());
}

export const clientFor = (endpoint: string) => ({
  endpoint,
  region: DUMMY_AWS.AWS_REGION,
  credentials: { accessKeyId: 'local', secretAccessKey: 'local' },
});

/** The stack of that name, unless there is none or it has been deleted. */
export async function liveStack(endpoint: string, name: string) {
  const { Stacks } = await new CloudFormationClient(clientFor(endpoint)).send(new DescribeStacksCommand());
  return Stacks.find(({ StackName, StackStatus }) => StackName === name && StackStatus !== 'DELETE_COMPLETE');
}

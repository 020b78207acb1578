import * as z from 'zod';
import { readConfigDocument } from '../../lib/config/load.ts';
import type { ClusterSettings, Config } from '../../lib/config/schema.ts';
import { InputError } from '../../lib/errors.ts';
import { validate } from '../../lib/validate.ts';

const RETENTIONS = [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3653];

const ids = (kind: string): z.ZodType<string[]> =>
  z.array(z.string().regex(new RegExp(`^${kind}-[0-9a-f]+$`), `expected an id such as ${kind}-0123abcd`)).min(1);

const stackOptions = z.strictObject({
  vpc: z.strictObject({ subnetIds: ids('subnet'), securityGroupIds: ids('sg') }).optional(),
  logRetentionDays: z.literal(RETENTIONS).default(30),
  eksAccessEntries: z.boolean().default(true),
  podIdentity: z.boolean().default(true),
  oidcProviders: z
    .array(z.string().regex(/^arn:[-a-z]+:iam::\d{12}:oidc-provider\/[-\w./]+$/, "expected an OIDC provider's ARN"))
    .default([]),
  kmsKeys: z.array(z.string().regex(/^arn:[-a-z]+:kms:[-\w]+:\d{12}:key\/[-\w]+$/, "expected a key's ARN")).default([]),
});

/** What only the AWS stack needs to know. No function reads it. */
export type StackOptions = z.output<typeof stackOptions>;

export function loadStackOptions(path: string | undefined): StackOptions {
  if (!path) return stackOptions.parse({});
  const { clusters, ...options } = readConfigDocument(path);
  if (Object.keys(clusters).length > 0) throw new InputError(`${path}: clusters: belongs in the settings file`);
  return validate(stackOptions, options, path);
}

function localSettings({ kubeconfig, drivers }: ClusterSettings): string[] {
  const problems = kubeconfig ? ['kubeconfig: use eks or kubeconfigSecret'] : [];
  for (const [name, { endpoint, tls }] of drivers) {
    if (endpoint?.startsWith('unix:')) problems.push(`drivers.${name}.endpoint: use the gateway's host:port`);
    if (tls && 'directory' in tls) problems.push(`drivers.${name}.tls.directory: use tls.secret`);
  }
  return problems;
}

/** Refuses settings that work under `stowage dev` but would fail on Lambda's first event. */
export function checkDeployable({ clusters }: Config, source: string): void {
  if (clusters.size === 0) throw new InputError(`${source}: clusters: needs at least one cluster`);
  const problems = [...clusters].flatMap(([name, settings]) =>
    localSettings(settings).map((problem) => `clusters.${name}.${problem}`),
  );
  if (problems.length > 0) {
    throw new InputError(`${source}: a Lambda function cannot reach this machine's files: ${problems.join('; ')}`);
  }
}

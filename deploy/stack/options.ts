import * as z from 'zod';
import { CONTROLLER_NAMES } from '../../functions/index.ts';
import { EBS_DRIVER } from '../../lib/config/driver.ts';
import { readConfigDocument } from '../../lib/config/load.ts';
import type { ClusterSettings, Config } from '../../lib/config/schema.ts';
import { InputError } from '../../lib/errors.ts';
import { validate } from '../../lib/validate.ts';

const RETENTIONS = [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3653];

const ids = (kind: string): z.ZodType<string[]> =>
  z.array(z.string().regex(new RegExp(`^${kind}-[0-9a-f]+$`), `expected an id such as ${kind}-0123abcd`)).min(1);

const keyArn = z
  .string()
  .regex(/^arn:[-a-z]+:kms:[-\w]+:\d{12}:key\/[-\w]+$/, "expected a key's ARN, and not an alias");

/** CloudFormation allows 50 tags, and Serverless adds STAGE. */
const MAX_TAGS = 49;

/** These are the characters that IAM takes in a tag. */
const tagText = (most: number): z.ZodString =>
  z
    .string({ error: ({ input }) => (typeof input === 'object' ? undefined : 'expected text: put it in quotes') })
    .min(1, 'needs a value')
    .max(most, `expected at most ${most} characters`)
    .regex(/^[-\p{L}\p{Z}\p{N}_.:/=+@]*$/u, 'expected letters, digits, spaces and any of _.:/=+-@');

/** IAM refuses a role with two keys that differ only in case. Serverless adds STAGE, unless it is given. */
function differBeyondCase(tags: Record<string, string>): boolean {
  const keys = Object.keys({ STAGE: '', ...tags });
  return new Set(keys.map((key) => key.toLowerCase())).size === keys.length;
}

const between = (least: number, most: number): z.ZodInt =>
  z.int(`expected a whole number from ${least} to ${most}`).min(least).max(most);

/** No option lets a brace into the template, where Serverless and CloudFormation would take it for a variable. */
const stackOptions = z.strictObject({
  vpc: z.strictObject({ subnetIds: ids('subnet'), securityGroupIds: ids('sg') }).optional(),
  logRetentionDays: z.literal(RETENTIONS, `expected one of ${RETENTIONS.join(', ')}, without quotes`).default(30),
  /** Where the alarms' descriptions link to. */
  runbookUrl: z
    .url({ protocol: /^https?$/ })
    .transform((url) => url.replace(/[{}]/g, encodeURIComponent))
    .optional(),
  eksAccessEntries: z.boolean().default(true),
  podIdentity: z.boolean().default(true),
  oidcProviders: z
    .array(z.string().regex(/^arn:[-a-z]+:iam::\d{12}:oidc-provider\/[-\w./]+$/, "expected an OIDC provider's ARN"))
    .default([]),
  kmsKeys: z.array(keyArn).default([]),
  /** For the stack's own data. `kmsKeys` are those of volumes and secrets. */
  encryptionKey: keyArn.optional(),
  permissionsBoundary: z
    .string()
    .regex(/^arn:[-a-z]+:iam::(\d{12}|aws):policy\/[-\w+=,.@/]+$/, "expected a managed policy's ARN")
    .optional(),
  rolePath: z
    .string()
    .max(512)
    .regex(/^\/([-\w+=,.@]+\/)*$/, 'expected a path that starts and ends with a slash, such as /platform/')
    .default('/'),
  tags: z
    .record(tagText(128).regex(/^(?!aws:)/i, 'the prefix aws: is reserved'), tagText(256))
    .refine((tags) => Object.keys(tags).length <= MAX_TAGS, `expected at most ${MAX_TAGS}`)
    .refine(differBeyondCase, 'two keys differ only in case, which IAM refuses. The stack has the tag STAGE already')
    .default({}),
  memorySize: between(256, 10_240).default(1024),
  concurrency: z.partialRecord(z.enum(CONTROLLER_NAMES), between(2, 1000)).default({}),
  reservedAdmissionConcurrency: between(1, 10_000).optional(),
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

const SECRET_ID = /^(arn:[-a-z]+:secretsmanager:[-a-z\d]+:\d{12}:secret:)?[-\w/+=.@]+$/;
export const REGION_NAME = /^[a-z]+(-[a-z]+)+-\d+$/;

/** These go into the template and its policies, where `${...}` would be a variable and `*` a wildcard. */
function impossibleNames({ eks, kubeconfigSecret, drivers }: ClusterSettings): string[] {
  const secret = "a secret's name or ARN";
  const names: (readonly [string, string | undefined, RegExp, string])[] = [
    ['eks.name', eks?.name, /^[a-z\d][-\w]{0,99}$/i, "letters, digits, - and _: the cluster's name, and not its ARN"],
    ['eks.region', eks?.region, REGION_NAME, 'a region such as eu-west-1'],
    ['kubeconfigSecret', kubeconfigSecret, SECRET_ID, secret],
    ...[...drivers].map(
      ([name, { tls }]) =>
        [`drivers.${name}.tls.secret`, tls && 'secret' in tls ? tls.secret : undefined, SECRET_ID, secret] as const,
    ),
  ];
  return names.flatMap(([key, value, form, expected]) =>
    value && !form.test(value) ? `${key}: expected ${expected}` : [],
  );
}

/** The roles reach only volumes that are tagged with the cluster's id. The user must ask for wider rights explicitly. */
function unnamedClusters({ eks, drivers }: ClusterSettings): string[] {
  const { native, clusterId } = drivers.get(EBS_DRIVER) ?? {};
  if (!native || eks || clusterId !== undefined) return [];
  return [
    `drivers.${EBS_DRIVER}.clusterId: is required without eks.name, to limit the roles to this cluster's volumes. ` +
      `Give the value of the driver's --k8s-tag-cluster-id, or "" to let them reach every cluster's in the region`,
  ];
}

/** Refuses settings that work under `stowage dev` but would fail on Lambda's first event. */
export function checkDeployable({ clusters }: Config, source: string): void {
  if (clusters.size === 0) throw new InputError(`${source}: clusters: needs at least one cluster`);
  const problemsBy = (find: (settings: ClusterSettings) => string[]): string =>
    [...clusters].flatMap(([name, settings]) => find(settings).map((each) => `clusters.${name}.${each}`)).join('; ');
  const local = problemsBy(localSettings);
  if (local) throw new InputError(`${source}: a Lambda function cannot reach this machine's files: ${local}`);
  const impossible = problemsBy((settings) => [...impossibleNames(settings), ...unnamedClusters(settings)]);
  if (impossible) throw new InputError(`${source}: ${impossible}`);
}

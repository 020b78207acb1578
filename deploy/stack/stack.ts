import { reachTag } from '../../lib/backends/ebs/reach.ts';
import type { ClusterSettings, Config } from '../../lib/config/schema.ts';
import { ADMISSION_FORMAT, type AdmissionEvent } from '../../lib/runtime/webhook.ts';
import { alarms } from './alarms.ts';
import { dashboard } from './dashboard.ts';
import { ebsLocations, namesOf, QUOTA_ADMISSION, stackFunctions } from './functions.ts';
import { arnOf, clusterId, functionId, queueId, type Resources, serverlessId } from './names.ts';
import type { StackOptions } from './options.ts';
import { queues } from './queues.ts';
import { eksAccess, roles } from './roles.ts';

type Change = [logicalId: string, properties: object];

const encryptWith = (key: string, functions: string[]): Change[] => [
  ['Ledger', { SSESpecification: { SSEEnabled: true, SSEType: 'KMS', KMSMasterKeyId: key } }],
  ['AlarmTopic', { KmsMasterKeyId: key }],
  ...functions.map((name): Change => [`${serverlessId(name)}LogGroup`, { KmsKeyId: key }]),
];

/**
 * What the options change in resources that are described elsewhere. Serverless refuses an id that it does not know, so
 * an option for a function that the stack lacks is left out.
 */
function extensions(functions: string[], options: StackOptions): Resources {
  const { encryptionKey, concurrency, reservedAdmissionConcurrency } = options;
  const changes = Object.entries(concurrency)
    .filter(([name]) => functions.includes(name))
    .map(
      ([name, MaximumConcurrency]): Change => [
        `${serverlessId(name)}EventSourceMappingSQS${queueId(name)}`,
        { ScalingConfig: { MaximumConcurrency } },
      ],
    );
  if (encryptionKey) changes.push(...encryptWith(encryptionKey, functions));
  if (reservedAdmissionConcurrency && functions.includes(QUOTA_ADMISSION)) {
    changes.push([functionId(QUOTA_ADMISSION), { ReservedConcurrentExecutions: reservedAdmissionConcurrency }]);
  }
  return Object.fromEntries(changes.map(([id, Properties]) => [id, { Properties }]));
}

/**
 * Lambda deactivates a function in a VPC that has been idle for 14 days, and its next invocations fail. The quota
 * webhook fails closed, so its function gets an empty batch every day.
 */
function keepAdmissionActive({ clusters }: Config): Resources {
  const [cluster = ''] = clusters.keys();
  const event: AdmissionEvent = { v: ADMISSION_FORMAT, cluster, requests: [] };
  const admission = arnOf(functionId(QUOTA_ADMISSION));
  return {
    KeepActiveRule: {
      Type: 'AWS::Events::Rule',
      Properties: {
        ScheduleExpression: 'rate(1 day)',
        Targets: [{ Id: QUOTA_ADMISSION, Arn: admission, Input: JSON.stringify(event) }],
      },
    },
    KeepActivePermission: {
      Type: 'AWS::Lambda::Permission',
      Properties: {
        Action: 'lambda:InvokeFunction',
        FunctionName: admission,
        Principal: 'events.amazonaws.com',
        SourceArn: arnOf('KeepActiveRule'),
      },
    },
  };
}

/** The stack's output that says by which tag its roles reach a cluster's volumes. It is empty if they reach none. */
export function volumeTagOutput(cluster: string, settings: ClusterSettings): { name: string; value: string } {
  const tags = ebsLocations(settings).map((location) => reachTag(location.clusterId).join('='));
  return { name: `${clusterId(cluster)}VolumeTag`, value: [...new Set(tags)].join(' ') };
}

/** A later deploy compares these outputs with its own, to see whether it would change which volumes the roles reach. */
function volumeTagOutputs({ clusters }: Config): object {
  const outputs = [...clusters].map(([cluster, settings]) => volumeTagOutput(cluster, settings));
  return Object.fromEntries(outputs.flatMap(({ name, value }) => (value ? [[name, { Value: value }]] : [])));
}

/** The content of dist/stack.json, which `serverless.yml` includes. */
export function describeStack(config: Config, options: StackOptions): object {
  const access = eksAccess(config, options);
  const functions = namesOf(stackFunctions(config));
  return {
    functions: Object.fromEntries(functions.map((name) => [name, `\${self:custom.functions.${name}}`])),
    logRetentionDays: options.logRetentionDays,
    memorySize: options.memorySize,
    vpc: options.vpc,
    encryptionKey: options.encryptionKey,
    tags: options.tags,
    resources: {
      Conditions: Object.keys(access.conditions).length > 0 ? access.conditions : undefined,
      Resources: {
        ...queues(options.encryptionKey),
        ...roles(config, options),
        ...access.resources,
        ...(options.vpc && functions.includes(QUOTA_ADMISSION) && keepAdmissionActive(config)),
        ...alarms(config, options),
        Dashboard: dashboard(config),
      },
      extensions: extensions(functions, options),
      Outputs: {
        BridgeRole: { Value: arnOf('BridgeRole') },
        OperatorPolicy: { Value: { Ref: 'OperatorPolicy' } },
        AlarmTopic: { Value: { Ref: 'AlarmTopic' } },
        ...volumeTagOutputs(config),
      },
    },
  };
}

import { digest } from '../../lib/digest.ts';

/** CloudFormation resources by logical id. */
export type Resources = Record<string, object>;

/** The stack's name, as a variable that Serverless fills in. */
export const DEPLOYMENT = '${self:service}-${sls:stage}';

/** `pv-save` as it stands in the logical ids of `serverless.yml`: `PvSave`. */
export const logicalId = (name: string): string =>
  name.replace(/(?:^|[^a-z\d]+)([a-z\d]?)/gi, (_, first: string) => first.toUpperCase());

/** A cluster's part of a logical id. The digest keeps `a-b` and `a.b` apart. */
export const clusterId = (cluster: string): string => `${logicalId(cluster)}${digest(cluster).slice(0, 6)}`;

export const arnOf = (resource: string): object => ({ 'Fn::GetAtt': [resource, 'Arn'] });

export const isAdmission = (functionName: string): boolean => functionName.endsWith('-admission');

export const queueId = (controller: string): string => `${logicalId(controller)}Queue`;
export const deadLettersId = (controller: string): string => `${logicalId(controller)}DeadLetters`;

export const BRIDGE_ACCOUNT = 'stowage-bridge';

/** `pv-save` as it starts the logical ids that Serverless makes: `PvDashsave`. */
export const serverlessId = (functionName: string): string =>
  functionName.replace(/^./, (first) => first.toUpperCase()).replaceAll('-', 'Dash');

export const functionId = (functionName: string): string => `${serverlessId(functionName)}LambdaFunction`;

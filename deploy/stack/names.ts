import { digest } from '../../lib/digest.ts';

/** CloudFormation resources by logical id. */
export type Resources = Record<string, object>;

/** Serverless fills this in. */
export const DEPLOYMENT = '${self:service}-${sls:stage}';

/** `pv-save` as it stands in the logical ids of `serverless.yml`: `PvSave`. */
export const logicalId = (name: string): string =>
  name.replace(/(?:^|[^a-z\d]+)([a-z\d]?)/gi, (_, first: string) => first.toUpperCase());

/** `a-b` and `a.b` are two clusters. */
export const clusterId = (cluster: string): string => `${logicalId(cluster)}${digest(cluster).slice(0, 6)}`;

export const arnOf = (resource: string): object => ({ 'Fn::GetAtt': [resource, 'Arn'] });

export const arn = (service: string, resource: string, region = '${AWS::Region}'): object => ({
  'Fn::Sub': `arn:\${AWS::Partition}:${service}:${region}:\${AWS::AccountId}:${resource}`,
});

export const isAdmission = (functionName: string): boolean => functionName.endsWith('-admission');

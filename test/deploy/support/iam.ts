import { ACCOUNT, REGION } from './helm.ts';

/** One thing that IAM is asked, with the condition keys that the request gives. */
interface Question {
  action: string;
  resource: string;
  keys?: Record<string, string>;
}

const arn = (service: string, resource: string) => `arn:aws:${service}:${REGION}:${ACCOUNT}:${resource}`;

const matches = (pattern: string, text: string) =>
  new RegExp(`^${RegExp.escape(pattern).replaceAll('\\*', '.*').replaceAll('\\?', '.')}$`).test(text);

/** Judges by a role or a managed policy. A condition that this does not understand allows nothing. */
export function allows({ Properties }, { action, resource, keys = {} }: Question) {
  const holds = ([operator, wanted]) =>
    operator === 'StringEquals' && Object.entries(wanted).every(([key, value]) => keys[key] === value);
  return (Properties.Policies ?? [Properties])
    .flatMap(({ PolicyDocument }) => PolicyDocument.Statement)
    .some(
      ({ Action, Resource, Condition = {} }) =>
        Action.includes(action) &&
        Resource.some((pattern) => matches(pattern, resource)) &&
        Object.entries(Condition).every(holds),
    );
}

/** It remembers the last new volume's tags, which stand for those of every volume. */
export function questioner() {
  let tags = [];
  const tagKeys = (prefix) => Object.fromEntries(tags.map(([key, value]) => [`${prefix}/${key}`, value]));

  const ec2 = (form: URLSearchParams): Question[] => {
    const action = `ec2:${form.get('Action')}`;
    const resource = arn('ec2', 'volume/vol-1');
    if (action.startsWith('ec2:Describe')) return [{ action, resource: '*' }];
    if (action !== 'ec2:CreateVolume') return [{ action, resource, keys: tagKeys('aws:ResourceTag') }];
    tags = [...form].flatMap(([name, key]) =>
      name.endsWith('.Key') ? [[key, form.get(name.replace(/Key$/, 'Value'))]] : [],
    );
    return [
      { action, resource, keys: tagKeys('aws:RequestTag') },
      { action: 'ec2:CreateTags', resource, keys: { 'ec2:CreateAction': 'CreateVolume' } },
    ];
  };

  return (service: string, { url, headers }, body: string): Question[] => {
    if (service === 'ec2') return ec2(new URLSearchParams(body));
    if (service === 'eks')
      return [{ action: 'eks:DescribeCluster', resource: arn('eks', url.replace('/clusters', 'cluster')) }];
    if (service === 'lambda') {
      return [{ action: 'lambda:InvokeFunction', resource: arn('lambda', `function:${url.split('/')[3]}`) }];
    }
    const operation = headers['x-amz-target'].split('.')[1];
    const { QueueUrl, TableName, SecretId, Namespace } = JSON.parse(body);
    if (service === 'monitoring') {
      return [{ action: `cloudwatch:${operation}`, resource: '*', keys: { 'cloudwatch:namespace': Namespace } }];
    }
    const resources = {
      sqs: QueueUrl?.split('/').at(-1),
      dynamodb: `table/${TableName}`,
      secretsmanager: `secret:${SecretId}-a1B2c3`,
    };
    return [{ action: `${service}:${operation.replace(/Batch$/, '')}`, resource: arn(service, resources[service]) }];
  };
}

import { AssumeRoleCommand, STSClient } from '@aws-sdk/client-sts';
import { MINUTE, SECOND } from '../clock.ts';
import { errorMessage } from '../errors.ts';
import { createLogger } from '../log.ts';
import { renewing } from '../renewing.ts';
import { Memo } from '../runtime/memo.ts';
import { awsClientOptions } from './clients.ts';
import type { Caller, SessionCredentials } from './credentials.ts';

interface Role {
  roleArn: string;
  externalId?: string;
}

/** A session lasts an hour, which is the limit when one role assumes another. */
const RENEW_WITH_LEFT = 25 * MINUTE;
/** An EKS token is used for five minutes, and expires with the session that signed it. */
const USABLE_WITH_LEFT = 6 * MINUTE;
const STS_TIMEOUT = 2 * SECOND;

/** The SDK's name for this error. It tells the EBS backend that no request reached EC2. */
class CredentialsProviderError extends Error {
  override name = 'CredentialsProviderError';
}

async function assume({ roleArn, externalId }: Role, caller: Caller): Promise<SessionCredentials> {
  const options = awsClientOptions(caller.component, STS_TIMEOUT);
  const client = new STSClient({
    ...options,
    // A VPC's endpoint is for its own region, and a session from any region is valid in all.
    region: process.env.AWS_REGION || caller.region,
    credentials: caller.credentials ?? options.credentials,
  });
  try {
    const input = { RoleArn: roleArn, ExternalId: externalId, RoleSessionName: `stowage-${caller.component}` };
    const { Credentials } = await client.send(new AssumeRoleCommand(input));
    const { AccessKeyId, SecretAccessKey, SessionToken, Expiration } = Credentials ?? {};
    if (!AccessKeyId || !SecretAccessKey || !SessionToken || !Expiration) throw new Error('STS gave no credentials');
    return {
      accessKeyId: AccessKeyId,
      secretAccessKey: SecretAccessKey,
      sessionToken: SessionToken,
      expiration: Expiration,
    };
  } catch (error) {
    throw new CredentialsProviderError(`could not assume the role ${roleArn}: ${errorMessage(error)}`);
  } finally {
    client.destroy();
  }
}

const renewingSession = (role: Role, caller: Caller): (() => Promise<SessionCredentials>) =>
  renewing({
    load: () => assume(role, caller),
    renewAt: ({ expiration }) => Number(expiration) - RENEW_WITH_LEFT,
    isUsable: ({ expiration }) => Number(expiration) - Date.now() > USABLE_WITH_LEFT,
    onError: (error) =>
      createLogger(caller.component).warn({ error: errorMessage(error) }, "could not renew the role's session"),
  });

const sessions = new Memo();

/** A function's calls to EKS and to EC2 share one session of a role. */
export function sessionOf(role: Role, caller: Caller): Promise<SessionCredentials> {
  const key = JSON.stringify([role.roleArn, role.externalId, caller.component]);
  return sessions.get(key, () => renewingSession(role, caller))();
}

import type { EksSettings } from '../config/schema.ts';

export interface StaticCredentials {
  accessKeyId: string;
  secretAccessKey: string;
}

export interface SessionCredentials extends StaticCredentials {
  sessionToken: string;
  expiration: Date;
}

/** Who asks STS for a session. What is left out, the SDK chooses. */
export interface Caller {
  component: string;
  region?: string;
  credentials?: StaticCredentials;
}

/** Returns undefined for a cluster in the caller's own account. STS's client loads on first use. */
export function clusterRoleCredentials(
  eks: EksSettings | undefined,
  caller: Caller,
): (() => Promise<SessionCredentials>) | undefined {
  if (!eks?.roleArn) return undefined;
  const role = { roleArn: eks.roleArn, externalId: eks.externalId };
  return async () => (await import('./assume-role.ts')).sessionOf(role, caller);
}

export const accountOf = (arn: string): string => arn.split(':')[4] ?? '';

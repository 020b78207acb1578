import { EC2Client } from '@aws-sdk/client-ec2';
import { systemClock } from '../../../lib/clock.ts';
import type { Access } from '../../target/target.ts';
import type { Fixes } from '../audit/fixes.ts';
import type { Site } from '../audit/read/site.ts';
import type { FixScope } from './scope.ts';

/** A run of many fixes meets EC2's rate limits, and should slow down and not fail. */
const PATIENT = { maxAttempts: 10, retryMode: 'adaptive', userAgentAppId: 'stowage-cli' };

export function openFixScope({ kube, context }: Access, site: Site, fixes: Fixes): FixScope {
  let ec2: EC2Client | undefined;
  return {
    kube,
    context,
    fixes,
    clock: systemClock,
    ec2: () => (ec2 ??= new EC2Client({ ...PATIENT, ...site.ec2Config() })),
    installation: site.installation,
    hasTrash: site.hasTrash,
  };
}

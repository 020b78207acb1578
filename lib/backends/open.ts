import { credentialsOverride } from '../aws/clients.ts';
import { accountOf, clusterRoleCredentials } from '../aws/credentials.ts';
import { systemClock } from '../clock.ts';
import type { DriverSettings } from '../config/driver.ts';
import type { ClusterSettings } from '../config/schema.ts';
import { InputError } from '../errors.ts';
import type { Table } from '../ledger/table.ts';
import type { VolumeBackend } from './backend.ts';
import { locationOf } from './ebs/location.ts';
import type { OpenProvider } from './provider/provider.ts';

interface BackendAddress {
  /** The function or command that will make the calls. */
  component: string;
  cluster: string;
  driver: string;
  settings: DriverSettings;
  eks?: ClusterSettings['eks'];
  /** Through which the calls to EC2 are paced. A command makes too few to need it. */
  table?: Table;
}

async function openEbs({ component, cluster, settings, eks, table }: BackendAddress): Promise<VolumeBackend> {
  const [{ EbsBackend }, { Ec2 }, { Pacer }] = await Promise.all([
    import('./ebs/backend.ts'),
    import('./ebs/ec2.ts'),
    import('./ebs/pacer.ts'),
  ]);
  const { region, clusterId } = locationOf(settings, eks);
  const credentials = clusterRoleCredentials(eks, { component, region }) ?? credentialsOverride();
  const account = eks?.roleArn && accountOf(eks.roleArn);
  const ec2 = new Ec2(
    { region, credentials, userAgentAppId: `stowage-${component}` },
    systemClock,
    table && new Pacer(table, systemClock, region ?? process.env.AWS_REGION ?? '', account),
  );
  const { extraTags = {}, sidecars } = settings;
  return new EbsBackend(ec2, { clusterId, extraTags, alone: !sidecars, formerClusterId: eks?.name ?? cluster });
}

/** gRPC and the EC2 client load on first use, which keeps them out of every cold start that does not need them. */
export async function openBackend(address: BackendAddress): Promise<VolumeBackend> {
  const { component, driver, settings } = address;
  if (settings.native) return openEbs(address);
  if (!settings.endpoint) throw new InputError(`driver "${driver}" has no endpoint`);
  const [{ CsiBackend }, { channelSecurity }] = await Promise.all([import('./csi/backend.ts'), import('./channel.ts')]);
  const { credentials, options } = await channelSecurity(settings, component);
  return new CsiBackend(driver, settings.endpoint, credentials, options);
}

/** gRPC is loaded on first use, so a function that calls no provider does not pay for it at a cold start. */
export const openProvider: OpenProvider = async (address) =>
  (await import('./provider/grpc.ts')).connectProvider(address);

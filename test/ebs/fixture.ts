import { vi } from 'vitest';
import { findOrphans } from '../../cli/commands/orphans/find.ts';
import { systemClock } from '../../lib/clock.ts';
import { EBS_DRIVER, NATIVE_EBS } from '../../lib/config/driver.ts';
import { csiNodes, nodes } from '../../lib/kube/resources.ts';
import { clusterUid } from '../../lib/ledger/binding.ts';
import { Entries } from '../../lib/ledger/entries.ts';
import { configOf } from '../support/in-process.ts';
import { startStowage } from '../support/stowage.ts';

export const EBS = { name: NATIVE_EBS };
export const ZONE = 'topology.kubernetes.io/zone';

/** Stowage with native EBS on the EC2 at `endpoint`, and a node named after each of two zones. */
export async function startNative(cluster, endpoint, settings = {}, name = NATIVE_EBS) {
  for (const zone of ['us-east-1a', 'us-east-1b']) {
    const metadata = { name: zone, labels: { [ZONE]: zone } };
    const registration = { name: EBS_DRIVER, nodeID: zone, topologyKeys: [ZONE] };
    await cluster.kube.create(nodes, { metadata });
    await cluster.kube.create(csiNodes, { metadata, spec: { drivers: [registration] } });
  }
  vi.stubEnv('AWS_ENDPOINT_URL_EC2', endpoint);
  const config = { drivers: { [name]: settings } };
  const stowage = await startStowage({ cluster, config });
  const orphans = async (kube = cluster.kube) => {
    const entries = new Entries(stowage.table, 'dev');
    return findOrphans({
      cluster: 'dev',
      clusterUid: await clusterUid(cluster.kube),
      settings: configOf(config).clusters.get('dev'),
      kube,
      entries,
      clock: systemClock,
    });
  };
  return { stowage, orphans };
}

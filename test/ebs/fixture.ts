import { expect, vi } from 'vitest';
import { runChecks } from '../../cli/commands/audit/checks/index.ts';
import { LIST_PRICES } from '../../cli/commands/audit/prices.ts';
import { listEbs } from '../../cli/commands/audit/read/ebs.ts';
import { readInventory } from '../../cli/commands/audit/read/inventory.ts';
import { FixCommands } from '../../cli/commands/audit/remedy.ts';
import { PROVISION_ENTRIES } from '../../functions/pv-save/provision/state.ts';
import { EBS_DRIVER } from '../../lib/config/driver.ts';
import { csiNodes, nodes } from '../../lib/kube/resources.ts';
import { Entries } from '../../lib/ledger/entries.ts';
import { startHarness } from '../support/harness.ts';

export const EBS = { name: EBS_DRIVER };
export const ZONE = 'topology.kubernetes.io/zone';

async function addNodes({ kube }) {
  for (const zone of ['us-east-1a', 'us-east-1b']) {
    const metadata = { name: zone, labels: { [ZONE]: zone } };
    const registration = { name: EBS_DRIVER, nodeID: zone, topologyKeys: [ZONE] };
    await kube.create(nodes, { metadata });
    await kube.create(csiNodes, { metadata, spec: { drivers: [registration] } });
  }
}

/** The harness with native EBS on the EC2 at `endpoint`, and a node named after each of two zones. */
export async function startNative(endpoint, { clusterId = 'dev', ...settings }, { prepare = undefined, ...options }) {
  vi.stubEnv('AWS_ENDPOINT_URL_EC2', endpoint);
  const { cluster, stowage } = await startHarness({
    ...options,
    config: { drivers: { [EBS_DRIVER]: { native: true, clusterId, ...settings } } },
    prepare: (started) => Promise.all([addNodes(started), prepare?.(started)]),
  });
  /** What one reading of the audit takes for leaked volumes. */
  const leaks = async (kube = cluster.kube) => {
    const site = {
      readEbs: () => listEbs({ region: 'us-east-1', endpoint }, []),
      readLedger: async () => ({ listing: await new Entries(stowage.table, 'dev').listAll([PROVISION_ENTRIES]) }),
    };
    const checks = ['leaked-volume'];
    const inventory = await readInventory({ kube, site, checks, progress() {} });
    const clusterIds = new Map([[clusterId, '--cluster-id']]);
    const { findings, skipped } = runChecks(
      inventory,
      { prices: LIST_PRICES, fixes: new FixCommands([]), clusterIds },
      checks,
    );
    expect(skipped).toEqual([]);
    return findings;
  };
  return { cluster, stowage, leaks };
}

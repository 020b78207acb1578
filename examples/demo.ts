import { execFile } from 'node:child_process';
import { mkdtempDisposable, readFile, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { isDeepStrictEqual, promisify } from 'node:util';
import { startControlPlane } from '../dev/cluster/control-plane.ts';
import { DirectoryVolumes } from '../dev/driver/volumes.ts';
import { Kube } from '../lib/kube/client.ts';
import { hasFinalizer } from '../lib/kube/finalizers.ts';
import { credentialsOf, loadKubeconfig } from '../lib/kube/kubeconfig.ts';
import { claims, persistentVolumes } from '../lib/kube/resources.ts';
import { Connection } from '../lib/kube/transport.ts';
import { packageFile } from '../lib/package-file.ts';
import { until } from '../lib/until.ts';
import { type DevProcess, spawnDev } from '../scripts/dev-process.ts';

const CLAIMS = Array.from({ length: 10 }, (_, index) => `data-${index}`);
const DOOMED = CLAIMS.slice(0, 4);
const POLICY = packageFile('examples/refuse-volumes.yaml');

const startStowage = (kubeconfig: string, stateDir: string): Promise<DevProcess> =>
  spawnDev(['--kubeconfig', kubeconfig, '--state-dir', stateDir], { STOWAGE_LOG_LEVEL: 'error' }, process.stderr.fd);

await using cleanup = new AsyncDisposableStack();
const { path: directory } = cleanup.use(await mkdtempDisposable(join(tmpdir(), 'stowage-demo-')));
const stateDir = join(directory, 'stowage');

console.log('1. Start a real API server, and Stowage.');
const { kubeconfig, programs, stop } = await startControlPlane({ directory, builtins: true });
cleanup.defer(stop);
let stowage = await startStowage(kubeconfig, stateDir);
cleanup.defer(() => stowage.kill());

const connection = new Connection(credentialsOf(loadKubeconfig({ file: kubeconfig })));
cleanup.defer(() => connection.close());
const kube = new Kube(connection.transport);
const kubectl = (...args: string[]): Promise<unknown> =>
  promisify(execFile)(join(programs, 'kubectl'), ['--kubeconfig', kubeconfig, '--cache-dir', directory, ...args]);
const atDriver = (): string[] =>
  new DirectoryVolumes(join(stateDir, 'volumes'))
    .list()
    .map(({ id }) => id)
    .sort();
const inCluster = async (): Promise<unknown[]> =>
  (await kube.list(persistentVolumes)).map(({ spec }) => spec.csi?.volumeHandle).sort();

async function report(): Promise<void> {
  const [allClaims, pvs] = await Promise.all([kube.list(claims), inCluster()]);
  console.log(`   claims: ${allClaims.length}   PVs: ${pvs.length}   volumes at the driver: ${atDriver().length}\n`);
}

await report();
console.log(`2. The API server starts to refuse PVs, and ${CLAIMS.length} claims arrive.`);
await kubectl('apply', '-f', POLICY);
const accessModes = ['ReadWriteOnce'];
const probe = {
  metadata: { name: 'probe' },
  spec: { accessModes, capacity: { storage: '1' }, hostPath: { path: '/x' } },
};
await until('PVs to be refused', () =>
  kube.create(persistentVolumes, probe, { dryRun: true }).then(
    () => false,
    () => true,
  ),
);
for (const name of CLAIMS) {
  const spec = { storageClassName: 'stowage', accessModes, resources: { requests: { storage: '1Gi' } } };
  await kube.create(claims, { metadata: { name, namespace: 'default' }, spec });
}
await until('the volumes', async () => atDriver().length === CLAIMS.length);
await report();

console.log(
  `3. Stowage is killed, and ${DOOMED.length} claims are deleted. Nothing in the cluster knows of their volumes.`,
);
await stowage.kill();
await kubectl('delete', 'pvc', ...DOOMED);
await report();

console.log('4. PVs are allowed again, and Stowage comes back to its ledger.');
await kubectl('delete', '-f', POLICY);
stowage = await startStowage(kubeconfig, stateDir);
await until(
  'every volume to have a PV or be deleted',
  async () => atDriver().length === CLAIMS.length - DOOMED.length && isDeepStrictEqual(await inCluster(), atDriver()),
);
await report();
console.log("The driver's volumes match the cluster's PVs, handle for handle. Nothing leaked.");

console.log('\n5. A namespace opts in to the trash. A file is written to its volume, and the namespace is deleted.');
await kubectl('create', 'namespace', 'shop');
await kubectl('annotate', 'namespace', 'shop', 'stowage.dev/keep-deleted=1h');
const orders = { namespace: 'shop', name: 'orders' };
await kube.create(claims, {
  metadata: orders,
  spec: { storageClassName: 'stowage', accessModes, resources: { requests: { storage: '1Gi' } } },
});
await kubectl('wait', 'pvc/orders', '-n', 'shop', '--for=jsonpath={.status.phase}=Bound');

async function ordersFile(): Promise<string> {
  const claim = await kube.get(claims, orders);
  const pv = await kube.get(persistentVolumes, { name: claim?.spec.volumeName ?? '' });
  return join(stateDir, 'volumes', pv?.spec.csi?.volumeHandle ?? '', 'data', 'orders.txt');
}

await writeFile(await ordersFile(), 'order 1: two kettles');
await until('the claim to be covered', async () =>
  hasFinalizer((await kube.get(claims, orders)) ?? {}, 'stowage.dev/trash'),
);
await kubectl('delete', 'namespace', 'shop');

console.log('6. The namespace is made again, and `stowage trash restore shop/orders` is run.');
await kubectl('create', 'namespace', 'shop');
await promisify(execFile)(process.execPath, [
  packageFile('cli/main.ts'),
  'trash',
  'restore',
  'shop/orders',
  '--kubeconfig',
  kubeconfig,
]);
console.log(`   The file is there: "${await readFile(await ordersFile(), 'utf8')}"`);

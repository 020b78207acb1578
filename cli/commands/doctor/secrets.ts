import { type CheckResult, fault, ok, unknown, warning } from '../../../lib/health/check.ts';
import { review } from '../../../lib/health/run-probe.ts';
import type { Kube } from '../../../lib/kube/client.ts';
import type { PersistentVolume, StorageClass } from '../../../lib/kube/objects.ts';
import { persistentVolumes, resource, storageClasses } from '../../../lib/kube/resources.ts';
import { howToAllow } from '../../../lib/kube/secrets.ts';
import { listNames } from '../../../lib/list-names.ts';

const clusterRoles = resource('rbac.authorization.k8s.io/v1', 'ClusterRole', 'clusterroles');
/** The Secrets that pv-save and modify send. The kubelet and csi-attacher read a class's others. */
const CONTROLLER_SECRET =
  /^(csi\.storage\.k8s\.io\/((provisioner|controller-expand|controller-modify)-)?secret-namespace|csiProvisionerSecretNamespace)$/;
const VOLUME_SECRET = /^volume\.kubernetes\.io\/(provisioner-deletion|controller-modify)-secret-namespace$/;

/** Asks whether pv-save may read Secrets in a namespace, or in all if none is given. */
async function mayGetSecrets(kube: Kube, namespace: string | undefined): Promise<boolean> {
  const spec = { groups: ['stowage:pv-save'], resourceAttributes: { verb: 'get', resource: 'secrets', namespace } };
  return (await review<{ allowed: boolean }>(kube, 'SubjectAccessReview', spec)).allowed;
}

/** A class or a PV that names a Secret. `namespace` is the Secret's, and undefined if it depends on the claim. */
interface SecretUse {
  name: string;
  namespace: string | undefined;
}

const usesOfClass = ({ metadata: { name }, parameters = {} }: StorageClass): SecretUse[] =>
  Object.entries(parameters)
    .filter(([key]) => CONTROLLER_SECRET.test(key))
    .map(([, template]) => ({ name, namespace: template.includes('$') ? undefined : template }));

/** A PV keeps the Secrets that it was made with, whatever has become of its class. */
const usesOfVolume = ({ metadata: { name, annotations = {} }, spec }: PersistentVolume): SecretUse[] =>
  [
    ...Object.entries(annotations).flatMap(([key, value]) => (VOLUME_SECRET.test(key) ? value : [])),
    spec.csi?.controllerExpandSecretRef?.namespace,
  ].flatMap((namespace) => (namespace ? { name, namespace } : []));

const usersOf = (uses: SecretUse[]): string => listNames([...new Set(uses.map(({ name }) => name))]);
const fixFor = (namespaces: string): string => `Upgrade the chart, and ${howToAllow(namespaces, 'drivers')}.`;

/** Whether the chart's roles reach the Secrets that a CSI driver's classes and PVs name. */
export async function driverSecrets(kube: Kube, driver: string): Promise<CheckResult> {
  const found = await Promise.all([
    kube.listAs(storageClasses, {}, (each) => (each.provisioner === driver ? usesOfClass(each) : undefined)),
    kube.listAs(persistentVolumes, {}, (pv) => (pv.spec.csi?.driver === driver ? usesOfVolume(pv) : undefined)),
  ]);
  const uses = found.flat(2);
  if (uses.length === 0) return ok('No class or PV names one');
  if (!(await kube.get(clusterRoles, { name: 'stowage-pv-save' })))
    return unknown("The functions do not run under the chart's roles");
  const reached = ok('Stowage may read those that its classes and PVs name');
  if (await mayGetSecrets(kube, undefined)) return reached;

  const denied: string[] = [];
  for (const namespace of new Set(uses.flatMap(({ namespace }) => namespace ?? []))) {
    if (!(await mayGetSecrets(kube, namespace))) denied.push(namespace);
  }
  if (denied.length > 0) {
    const users = usersOf(uses.filter(({ namespace = '' }) => denied.includes(namespace)));
    return fault(`Stowage may not read the Secrets of ${users} in ${listNames(denied)}`, fixFor(listNames(denied)));
  }
  // Such a class works in the namespaces that are listed, which may be all that use it.
  const anywhere = uses.filter(({ namespace }) => namespace === undefined);
  if (anywhere.length === 0) return reached;
  return warning(`Stowage may not read the Secrets of ${usersOf(anywhere)} in every claim's namespace`, fixFor('"*"'));
}

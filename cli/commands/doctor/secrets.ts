import { type CheckResult, fault, ok, warning } from '../../../lib/health/check.ts';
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

/** Without a namespace, it asks about all. */
async function mayGetSecrets(kube: Kube, namespace: string | undefined): Promise<boolean> {
  const [apiVersion, kind] = ['authorization.k8s.io/v1', 'SubjectAccessReview'];
  const spec = { groups: ['stowage:pv-save'], resourceAttributes: { verb: 'get', resource: 'secrets', namespace } };
  const request = {
    method: 'POST',
    path: `/apis/${apiVersion}/subjectaccessreviews`,
    body: { apiVersion, kind, spec },
  } as const;
  return (await kube.request<{ status: { allowed: boolean } }>(request)).status.allowed;
}

/** A class or a PV that names a Secret. Without a namespace, that depends on the claim. */
interface Use {
  name: string;
  namespace: string | undefined;
}

const usesOfClass = ({ metadata: { name }, parameters = {} }: StorageClass): Use[] =>
  Object.entries(parameters)
    .filter(([key]) => CONTROLLER_SECRET.test(key))
    .map(([, template]) => ({ name, namespace: template.includes('$') ? undefined : template }));

/** A PV keeps the Secrets that it was made with, whatever has become of its class. */
const usesOfVolume = ({ metadata: { name, annotations = {} }, spec }: PersistentVolume): Use[] =>
  [
    ...Object.entries(annotations).flatMap(([key, value]) => (VOLUME_SECRET.test(key) ? value : [])),
    spec.csi?.controllerExpandSecretRef?.namespace,
  ].flatMap((namespace) => (namespace ? { name, namespace } : []));

const usersOf = (uses: Use[]): string => listNames([...new Set(uses.map(({ name }) => name))]);
const cure = (namespaces: string): string => `Upgrade the chart, and ${howToAllow(namespaces, 'drivers')}.`;

/** Whether the chart's roles reach the Secrets that a CSI driver's classes and PVs name. */
export async function driverSecrets(kube: Kube, driver: string): Promise<CheckResult> {
  const found = await Promise.all([
    kube.listAs(storageClasses, {}, (each) => (each.provisioner === driver ? usesOfClass(each) : undefined)),
    kube.listAs(persistentVolumes, {}, (pv) => (pv.spec.csi?.driver === driver ? usesOfVolume(pv) : undefined)),
  ]);
  const uses = found.flat(2);
  if (uses.length === 0) return ok('No class or PV names one');
  if (!(await kube.get(clusterRoles, { name: 'stowage-pv-save' })))
    return { result: 'unknown', detail: "The functions do not run under the chart's roles" };
  const reached = ok('Stowage may read those that its classes and PVs name');
  if (await mayGetSecrets(kube, undefined)) return reached;

  const denied: string[] = [];
  for (const namespace of new Set(uses.flatMap(({ namespace }) => namespace ?? []))) {
    if (!(await mayGetSecrets(kube, namespace))) denied.push(namespace);
  }
  if (denied.length > 0) {
    const users = usersOf(uses.filter(({ namespace = '' }) => denied.includes(namespace)));
    return fault(`Stowage may not read the Secrets of ${users} in ${listNames(denied)}`, cure(listNames(denied)));
  }
  // Such a class works in the namespaces that are listed, which may be all that use it.
  const anywhere = uses.filter(({ namespace }) => namespace === undefined);
  if (anywhere.length === 0) return reached;
  return warning(`Stowage may not read the Secrets of ${usersOf(anywhere)} in every claim's namespace`, cure('"*"'));
}

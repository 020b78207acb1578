import { WEBHOOKS } from '../../functions/index.ts';
import { SYSTEM_NAMESPACE } from '../../lib/config/schema.ts';
import type { Kube } from '../../lib/kube/client.ts';
import type { KubeObject } from '../../lib/kube/objects.ts';
import { configMaps, type Resource, resource } from '../../lib/kube/resources.ts';
import { describeKey, keyOf } from '../../lib/runtime/request.ts';
import { configurationName } from '../../lib/runtime/webhook.ts';

const MANAGED_BY = 'app.kubernetes.io/managed-by';
const FIELD_MANAGER = 'stowage';

/** Marks what `stowage dev` creates, which `stowage uninstall` may therefore remove. */
export const DEV_LABELS = { [MANAGED_BY]: 'stowage-dev' };
/** On the ConfigMap, whether the chart or dev wrote it: the version that is installed. */
export const VERSION_LABEL = 'app.kubernetes.io/version';
/** On dev's ConfigMap: the folder that holds its ledger. */
export const STATE_DIRECTORY = 'stowage.dev/state-dir';
export const DEPLOYMENT_CONFIG_MAP = { namespace: SYSTEM_NAMESPACE, name: 'stowage' };
export const DEV_CLASS = 'stowage';
/** The ClusterRole that stands in for the chart's roles for tenants. */
export const DEV_VIEW_ROLE = 'stowage-dev-view';

const deployments = resource('apps/v1', 'Deployment', 'deployments');

const belongsToChart = ({ metadata: { labels } }: KubeObject): boolean =>
  labels?.[MANAGED_BY] === 'Helm' || labels?.['app.kubernetes.io/part-of'] === 'stowage';

/** Whether an object is dev's alone. One whose spec someone else has since applied, as to a CRD, is theirs too. */
export function madeByDev(object: KubeObject): boolean {
  const { labels, managedFields = [] } = object.metadata;
  const shared = managedFields.some(({ manager, fieldsV1 = {} }) => manager !== FIELD_MANAGER && 'f:spec' in fieldsV1);
  return labels?.[MANAGED_BY] === DEV_LABELS[MANAGED_BY] && !shared && !belongsToChart(object);
}

/** Names the objects of a Stowage that `stowage dev` did not install, such as the chart's. */
export async function findInstallation(kube: Kube): Promise<string[]> {
  const named = async (
    kind: Resource,
    name: { name: string },
    counts: (object: KubeObject) => boolean,
  ): Promise<string[]> => {
    const object = await kube.get(kind, name);
    return object && counts(object) ? [describeKey(keyOf(kind, object))] : [];
  };
  const found = await Promise.all([
    named(configMaps, DEPLOYMENT_CONFIG_MAP, (object) => !madeByDev(object)),
    named(deployments, { ...DEPLOYMENT_CONFIG_MAP, name: 'stowage-bridge' }, () => true),
    ...WEBHOOKS.map((hook) => named(hook.resource, { name: configurationName(hook) }, belongsToChart)),
  ]);
  return found.flat();
}

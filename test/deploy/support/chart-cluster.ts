import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { configMaps, mutatingWebhooks, resource, secrets, validatingWebhooks } from '../../../lib/kube/resources.ts';
import { startCluster } from '../../support/cluster.ts';
import { eventually } from '../../support/wait.ts';
import { credentialsOf } from './aws.ts';
import { writeFiles } from './files.ts';
import { CHART, helm } from './helm.ts';
import { startNode } from './processes.ts';

const namespace = 'stowage-system';
const bridgeName = { namespace, name: 'stowage-bridge' };
const deployments = resource('apps/v1', 'Deployment', 'deployments');
const services = resource('v1', 'Service', 'services');

const AUDIT_POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  rules: [{ level: 'Metadata', userGroups: ['system:serviceaccounts', 'eks'] }],
};

export const decodeSecret = ({ data }) => Object.fromEntries(Object.entries(data).map(([k, v]) => [k, atob(v)]));

/** A cluster that keeps an audit log. With `authenticator`, it asks there about tokens, as EKS does. */
export async function startChartCluster(
  name: string,
  directory: string,
  { authenticator = undefined, chartValues = {}, ...options },
) {
  const file = (base: string) => join(directory, base);
  const webhook = {
    clusters: [{ name, cluster: { server: authenticator } }],
    contexts: [{ name, context: { cluster: name } }],
    'current-context': name,
  };
  writeFiles(directory, { 'audit.json': JSON.stringify(AUDIT_POLICY), 'webhook.json': JSON.stringify(webhook) });
  const apiServerFlags = [`--audit-policy-file=${file('audit.json')}`, `--audit-log-path=${file('audit.log')}`];
  if (authenticator) apiServerFlags.push(`--authentication-token-webhook-config-file=${file('webhook.json')}`);
  const cluster = await startCluster({
    ...options,
    apiServerFlags: [...apiServerFlags, ...(options.apiServerFlags ?? [])],
  });
  const { kube, kubeconfig } = cluster;
  const { clusters } = JSON.parse(readFileSync(kubeconfig, 'utf8'));

  /** A kubeconfig with a context for each of the chart's service accounts that is named. */
  const kubeconfigFor = async (accounts: string[]) => {
    const users = accounts.map(async (account) => {
      const path = `/api/v1/namespaces/${namespace}/serviceaccounts/stowage-${account}/token`;
      const { status } = await kube.request({ method: 'POST', path, body: {} });
      return { name: account, user: { token: status.token } };
    });
    const contexts = accounts.map((user) => ({
      name: `stowage-${user}`,
      context: { cluster: clusters[0].name, user },
    }));
    return JSON.stringify({ clusters, users: await Promise.all(users), contexts, 'current-context': contexts[0].name });
  };

  const editWebhooks = async (change) => {
    for (const kind of [mutatingWebhooks, validatingWebhooks]) {
      for (const configuration of await kube.list(kind)) {
        await kube.update(kind, configuration, ({ webhooks }) => ({
          webhooks: webhooks?.map((hook) => ({ ...hook, clientConfig: change(hook.clientConfig) })),
        }));
      }
    }
  };

  /** Does the kubelet's part: runs the container that the Deployment now describes. */
  const startBridgePod = async (image: string, env) => {
    const [container] = (await kube.get(deployments, bridgeName)).spec.template.spec.containers;
    const { data } = await kube.get(configMaps, { namespace, name: 'stowage' });
    writeFiles(file('settings'), data);
    const mounted = await kube.get(secrets, { namespace, name: 'stowage-bridge-tls' });
    if (mounted) writeFiles(file('tls'), decodeSecret(mounted));
    writeFileSync(file('bridge.json'), await kubeconfigFor(['bridge']));
    const args = [
      ...container.args.map((arg) => arg.replace('/etc/stowage', directory).replace('$(POD_IP)', '127.0.0.1')),
      ...['--kubeconfig', file('bridge.json'), '--port', '0', '--status-port', '0', '--shutdown-delay', '300'],
    ];
    const own = Object.fromEntries(container.env.map(({ name, value }) => [name, value]));
    const bridge = startNode([image, ...args], { ...own, ...credentialsOf('BridgeRole'), ...env });
    const { port, statusPort } = await bridge.listening();
    const status = (path: string) =>
      fetch(`http://127.0.0.1:${statusPort}${path}`).catch((cause) => {
        throw new Error(`the bridge does not answer: ${JSON.stringify(bridge.lines.slice(-15))}`, { cause });
      });
    const ready = () =>
      eventually(async () => (await status(container.readinessProbe.httpGet.path)).ok || Promise.reject(bridge.lines));
    return { ...bridge, container, port, status, ready };
  };

  return {
    ...cluster,
    name,
    api: clusters[0].cluster,
    tlsDir: file('tls'),
    kubeconfigFor,
    editWebhooks,
    helm: (args: string[], settings: string, values = {}) =>
      helm([...args, 'stowage', CHART], settings, { kubeconfig, values: { cluster: name, ...chartValues, ...values } }),
    audit: () => readFileSync(file('audit.log'), 'utf8').split('\n').slice(0, -1).map(JSON.parse),

    /** Runs one pod, and leads the Service and the webhooks to it. */
    async startBridge(image: string, env) {
      const local = { type: 'ExternalName', externalName: 'localhost', clusterIP: '', selector: null };
      await cluster.edit(services, { metadata: bridgeName }, { spec: local });
      const pod = await startBridgePod(image, env);
      const { port } = pod;

      await editWebhooks((config) => ({ ...config, service: { ...config.service, port } }));
      await pod.ready();
      await cluster.edit(
        deployments,
        { metadata: bridgeName },
        { status: { replicas: 2, readyReplicas: 2 } },
        'status',
      );
      return pod;
    },
  };
}

import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { stringify } from 'yaml';
import { FUNCTIONS } from '../../deploy/stack/functions.ts';
import { CONTROLLERS, enabledControllers, SETTINGS_SCHEMA, WEBHOOKS } from '../../functions/index.ts';
import { resolveConfig } from '../../lib/config/resolve.ts';
import { packageFile } from '../../lib/package-file.ts';
import { haveTools } from '../support/tools.ts';
import { CHART, helm, render } from './support/helm.ts';

const EXAMPLE = readFileSync(packageFile('deploy/stowage.example.yaml'), 'utf8');
const eks = { name: 'main' };
const roleNames = ({ all }) => all.filter(({ kind }) => kind === 'ClusterRole').map(({ metadata }) => metadata.name);

describe.runIf(haveTools).concurrent('the chart', () => {
  it('passes helm lint', async () => {
    expect(await helm(['lint', '--strict', CHART], EXAMPLE)).toContain('0 chart(s) failed');
  });

  it.each([
    { clusters: { main: { eks } } },
    { builtins: 'off', clusters: { main: { eks } } },
    { builtins: 'off', protection: { mode: 'remove-only' }, clusters: { main: { eks } } },
    { builtins: false, concerns: { quota: 'off' }, clusters: { main: { eks, concerns: { protection: false } } } },
    { concerns: { quota: 'off' }, clusters: { main: { eks, builtins: 'off' } } },
  ])('registers the webhooks that the bridge serves, given %j', async (document) => {
    const settings = resolveConfig(document, 'test', SETTINGS_SCHEMA).clusters.get('main');
    const chart = await render(stringify(document), { 'certificate.source': 'helm' });
    const caBundle = chart.find('Secret', 'stowage-bridge-tls').data['ca.crt'];
    for (const { name, resource, enabled, hooks } of WEBHOOKS) {
      const service = { namespace: 'stowage-system', name: 'stowage-bridge', port: 443, path: `/${name}` };
      const expected = enabled(settings) ? hooks({ service, caBundle }, settings) : undefined;
      expect(chart.find(resource.kind, `stowage-${name}`)?.webhooks).toEqual(expected);
    }
  });

  it.each([{}, { 'certificate.source': 'cert-manager' }])('renders the same bytes twice, given %j', async (values) => {
    const text = () => helm(['template', 'stowage', CHART], `builtins: off\n${EXAMPLE}`, { values });
    expect(await text()).toBe(await text());
  });

  it('takes a registry with a port', async () => {
    const chart = await render(EXAMPLE, { 'image.repository': 'registry.test:5000/stowage', 'image.tag': 'x' });
    const [{ image }] = chart.find('Deployment', 'stowage-bridge').spec.template.spec.containers;
    expect(image).toBe('registry.test:5000/stowage:x');
  });

  it('refuses a cluster that is too old', async () => {
    await expect(helm(['template', 'stowage', CHART, '--kube-version=1.29.9-eks-1'], EXAMPLE)).rejects.toThrow(
      />=1.30/,
    );
  });

  it.each(['auto', 'helm', 'cert-manager'])(
    'marks every object with the common labels and annotations, under %s',
    async (source) => {
      const values = {
        'commonLabels.team': 'a',
        'commonAnnotations.owner': 'b',
        'certificate.source': source,
        'bridge.apiServerCidrs': '{10.0.0.0/8}',
      };
      const { all } = await render(`builtins: off\n${EXAMPLE}`, values);
      for (const { kind, metadata } of all)
        expect(metadata, kind).toMatchObject({ labels: { team: 'a' }, annotations: { owner: 'b' } });
    },
  );

  it("takes a pod's scheduling values, and keeps its own labels against the user's", async () => {
    const chart = await render(EXAMPLE, {
      'bridge.podLabels.app\\.kubernetes\\.io/name': 'other',
      'bridge.podLabels.tier': 'infra',
      'bridge.affinity.podAntiAffinity.preferredDuringSchedulingIgnoredDuringExecution[0].weight': 1,
      'bridge.tolerations[0].operator': 'Exists',
      'bridge.priorityClassName': 'infra',
      'image.pullSecrets[0].name': 'registry',
    });
    expect(chart.find('Deployment', 'stowage-bridge').spec.template).toMatchObject({
      metadata: { labels: { 'app.kubernetes.io/name': 'stowage-bridge', tier: 'infra' } },
      spec: {
        affinity: { podAntiAffinity: {} },
        tolerations: [{ operator: 'Exists' }],
        priorityClassName: 'infra',
        imagePullSecrets: [{ name: 'registry' }],
      },
    });
  });

  it('lets quotas count Secrets only when asked to', async () => {
    const readers = ({ all }) =>
      all
        .filter(({ kind, metadata }) => kind === 'ClusterRole' && /quota|bridge/.test(metadata.name))
        .filter(({ rules }) => rules.some(({ resources }) => resources.includes('*') || resources.includes('secrets')))
        .map(({ metadata }) => metadata.name);
    const countedKinds = (chart) =>
      chart.find('ValidatingWebhookConfiguration', 'stowage-quota').metadata.annotations['stowage.dev/counted-kinds'];
    const off = `builtins: off\n${EXAMPLE}`;
    const asked = await render(off, { 'quota.countedKinds': '{secrets}' });
    expect(readers(asked)).toEqual(['stowage-bridge', 'stowage-quota', 'stowage-quota-admission']);
    for (const chart of [await render(EXAMPLE), await render(off)]) {
      expect(readers(chart)).toEqual([]);
      expect(countedKinds(chart)).toContain('configmaps');
      expect(countedKinds(chart)).not.toContain('secrets');
    }
  });

  it("leads the webhooks' Service port to the bridge's", async () => {
    const chart = await render(EXAMPLE);
    const { targetPort } = chart.find('Service', 'stowage-bridge').spec.ports.find(({ port }) => port === 443);
    const [container] = chart.find('Deployment', 'stowage-bridge').spec.template.spec.containers;
    expect(container.ports).toContainEqual({ name: 'webhooks', containerPort: targetPort });
  });

  it('has a role for each function that reaches a cluster, and none for a concern that is off', async () => {
    const expected = [...FUNCTIONS, 'bridge', 'view-applied-quotas', 'view-trash'].map((name) => `stowage-${name}`);
    const all = await render(`${EXAMPLE}\nconcerns: { storage-client: on }\n`);
    expect(roleNames(all).toSorted()).toEqual(expected.toSorted());
    const without = await render(EXAMPLE);
    expect(roleNames(without)).not.toContain('stowage-storage-client');
    expect(JSON.stringify(without.all.filter(({ kind }) => kind === 'ClusterRole'))).not.toContain('storageclients');
  });

  it.each([
    {},
    { concerns: { 'storage-client': 'on', trash: 'off' } },
    { concerns: { 'storage-client': false } },
    { concerns: { 'storage-client': true }, clusters: { main: { eks, concerns: { quota: 'on' } } } },
  ])('has the same controllers on as the functions, given %j', async (given) => {
    const document = { clusters: { main: { eks } }, ...given };
    const settings = resolveConfig(document, 'test', SETTINGS_SCHEMA).clusters.get('main');
    const roles = roleNames(await render(stringify(document)));
    expect(CONTROLLERS.filter(({ name }) => roles.includes(`stowage-${name}`))).toEqual(enabledControllers(settings));
  });

  it("grants an adoptable driver's two Leases, and no others", async () => {
    const leaseRules = ({ all }) =>
      all.flatMap(({ kind, metadata, rules = [] }) =>
        rules
          .filter(({ resources }) => resources?.includes('leases'))
          .map(
            ({ verbs, resourceNames }) => `${kind} ${metadata.namespace}/${metadata.name} ${verbs} ${resourceNames}`,
          ),
      );
    const withDriver = (section) =>
      stringify({ clusters: { main: { eks } }, drivers: { 'a.b': { endpoint: 'a:1', ...section } } });
    const forMark = leaseRules(await render(withDriver({})));
    expect(forMark.filter((rule) => !/^Role stowage-system\/\S+ get stowage-ledger$/.test(rule))).toEqual([
      'Role stowage-system/stowage-pv-save-mark get,patch stowage-ledger',
      'Role stowage-system/stowage-sweep-mark get,patch stowage-ledger',
      'Role stowage-system/stowage-sweep-mark create undefined',
    ]);
    const withSidecars = leaseRules(await render(withDriver({ sidecars: { namespace: 'csi' } })));
    expect(withSidecars.filter((rule) => !forMark.includes(rule)).toSorted()).toEqual([
      'Role csi/stowage-modify-leases get a-b,external-resizer-a-b',
      'Role csi/stowage-modify-leases patch external-resizer-a-b',
      'Role csi/stowage-pv-save-leases get a-b,external-resizer-a-b',
      'Role csi/stowage-pv-save-leases patch a-b',
      'Role csi/stowage-quota-admission-leases get a-b,external-resizer-a-b',
      'Role csi/stowage-quota-leases get a-b,external-resizer-a-b',
      'Role csi/stowage-sweep-leases get a-b,external-resizer-a-b',
    ]);
  });

  it.each([
    ['cn-north-1', 'aws-cn', 'amazonaws.com.cn'],
    ['us-gov-west-1', 'aws-us-gov', 'amazonaws.com'],
    ['eusc-de-east-1', 'aws-eusc', 'amazonaws.eu'],
    ['xx-new-1', 'aws', 'amazonaws.com'],
  ])('finds the queues and the role of %s in the partition %s', async (region, partition, suffix) => {
    const chart = await render(EXAMPLE, { 'aws.region': region, 'bridge.identity': 'irsa' });
    expect(new URL(chart.find('ConfigMap', 'stowage').data.queuePrefix).host).toBe(`sqs.${region}.${suffix}`);
    const { annotations } = chart.find('ServiceAccount', 'stowage-bridge').metadata;
    expect(annotations['eks.amazonaws.com/role-arn'].split(':')[1]).toBe(partition);
  });

  it('reads settings with a BOM, CRLF and comments like clean ones, and ships them unchanged', async () => {
    const saved = `\uFEFFbuiltins: off # for now\n${EXAMPLE}`.replaceAll('\n', '\r\n');
    const chart = await render(saved);
    expect(chart.find('MutatingWebhookConfiguration', 'stowage-protection')).toBeDefined();
    expect(chart.find('ConfigMap', 'stowage').data).toEqual({
      cluster: 'main',
      region: 'us-east-1',
      table: 'stowage-dev-ledger',
      queuePrefix: 'https://sqs.us-east-1.amazonaws.com/000000000000/stowage-dev-',
      'stowage.yaml': saved,
    });
  });

  it("names the stack's role for IRSA, and leaves the caBundle to cert-manager", async () => {
    const values = {
      'aws.rolePath': '/platform/',
      'bridge.identity': 'irsa',
      'aws.accountId': 123456789012,
      'certificate.source': 'cert-manager',
    };
    const chart = await render(`builtins: off\n${EXAMPLE}`, values);
    expect(chart.find('ServiceAccount', 'stowage-bridge').metadata.annotations).toEqual({
      'eks.amazonaws.com/role-arn': 'arn:aws:iam::123456789012:role/platform/stowage-dev-us-east-1-bridge',
    });
    const { metadata, webhooks } = chart.find('MutatingWebhookConfiguration', 'stowage-protection');
    expect(metadata.annotations).toEqual({ 'cert-manager.io/inject-ca-from': 'stowage-system/stowage-ca' });
    expect(webhooks[0].clientConfig).not.toHaveProperty('caBundle');
    expect(chart.find('Certificate', 'stowage-bridge').spec.secretName).toBe('stowage-bridge-tls');
  });

  it.each([
    [EXAMPLE, { cluster: 'mian' }, /cluster must be one of those in the settings: main/],
    [stringify({ clusters: { a: { eks }, b: { eks } } }), {}, /cluster must be one of those in the settings: a, b/],
    ['clusters: [', {}, /settings: .*line 1/],
    [EXAMPLE, { 'aws.region': '' }, /aws.region is required/],
    [EXAMPLE, { 'image.digest': 'latest' }, /digest/],
    [EXAMPLE, { 'aws.region': 'eu-west-1a' }, /region/],
    [EXAMPLE, { 'image.repository': 'registry.test/stowage:1' }, /image.repository takes no tag/],
    [EXAMPLE, { 'image.repository': 'registry.test/stowage@sha256:abc' }, /image.repository takes no tag or digest/],
    [EXAMPLE, { 'bridge.ports.metrics': 8443 }, /webhooks and metrics must differ/],
    [EXAMPLE, { 'image.repository': 'https://registry.test/stowage' }, /no https/],
    [EXAMPLE, { 'commonLabels.owner': 'Team Storage' }, /owner/],
    [EXAMPLE, { 'rbac.secretNamespaces.storageClient': '{*}' }, /storageClient/],
    [EXAMPLE, { 'bridge.replica': 3 }, /replica/],
  ])('refuses bad values by name (%#)', async (settings, values, message) => {
    await expect(render(settings, values)).rejects.toMatchObject({ stderr: expect.stringMatching(message) });
  });
});

import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { CreateSecretCommand, PutSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { stringify } from 'yaml';
import { bundle } from '../../../deploy/bundle.ts';
import { FUNCTIONS } from '../../../deploy/stack/functions.ts';
import { startEmbeddedStores } from '../../../dev/aws/stores.ts';
import { startDriver } from '../../support/driver.ts';
import type { Parts } from '../../support/scratch.ts';
import { startMoto } from '../../support/tools.ts';
import { startAccount } from './account.ts';
import { serveJson, signerOf } from './aws.ts';
import { startChartCluster } from './chart-cluster.ts';
import { GATEWAY_NAME, mutualTls, writeFiles } from './files.ts';
import { ACCOUNT } from './helm.ts';
import { startNat } from './nat.ts';
import { packageService } from './package.ts';
import { startNode } from './processes.ts';

const STACK_OPTIONS = {
  logRetentionDays: 14,
  oidcProviders: [`arn:aws:iam::${ACCOUNT}:oidc-provider/issuer.test/id/1`],
  kmsKeys: [`arn:aws:kms:us-east-1:${ACCOUNT}:key/1234`],
};

const WITH_SECRETS = { 'rbac.secretNamespaces.drivers': '{default}', 'quota.countedKinds': '{configmaps,secrets}' };

/** What EKS's authenticator does: finds who signed a token, and gives the groups of that role's access entry. */
function reviewToken(template, { spec, ...review }) {
  const role = spec.token.startsWith('k8s-aws-v1.') && signerOf(spec.token, 'east-eks');
  const entry = template.ofType('EKS::AccessEntry').find(({ PrincipalArn }) => PrincipalArn === role);
  const user = entry && { username: role, groups: ['eks', ...entry.KubernetesGroups] };
  return { ...review, status: { authenticated: Boolean(entry), user } };
}

/**
 * What docs/install.md sets up, on loopback, from the zips, the template, the chart and the image's bundle: an AWS
 * account, a driver behind the gateway, and two clusters.
 * `east` is reached like EKS and has the built-in controllers; `west` is reached by a kubeconfig in Secrets Manager.
 */
export async function startDeployment(parts: Parts) {
  const { own } = parts;
  const directory = parts.directory();
  const path = (name: string) => join(directory, name);
  const nat = await own(startNat());

  let template = null;
  const authenticator = await own(serveJson((_, body) => reviewToken(template, JSON.parse(body))));
  const startDrivers = async () => {
    const [image, tls, driver] = await Promise.all([
      bundle(['bridge/main.ts']).then((files) => join(writeFiles(path('image'), files), 'main.mjs')),
      mutualTls(),
      own(startDriver({ address: `unix://${path('csi.sock')}` })),
    ]);
    const flags = ['--csi-address', path('csi.sock'), '--tls-dir', writeFiles(path('tls'), tls.server), '--port', '0'];
    const gateway = await own(startNode([image, 'gateway', ...flags], {}));
    const endpoint = await nat.to(`127.0.0.1:${(await gateway.listening()).port}`);
    const settings = { endpoint, tls: { secret: 'stowage/tls', serverName: GATEWAY_NAME } };
    return { image, tls, gateway, driver, drivers: { [driver.name]: settings, 'ebs.csi.aws.com': { native: true } } };
  };
  const startNamed = (name: string, options) => own(startChartCluster(name, path(name), options));
  const starting = [
    startDrivers(),
    own(startMoto({ MOTO_ACCOUNT_ID: ACCOUNT })),
    startNamed('east', { builtins: true, authenticator: authenticator.endpoint }),
    startNamed('west', { builtins: false, chartValues: WITH_SECRETS }),
    startEmbeddedStores(path('ledger')).then((stores) => parts.adopt(stores, ({ thread }) => thread.terminate())),
  ];
  await Promise.allSettled(starting);
  const [{ image, tls, gateway, driver, drivers }, moto, east, west, stores] = await Promise.all(starting);

  const westsDrivers = { ...drivers, 'ebs.csi.aws.com': { native: true, clusterId: 'west' } };
  const clusters = {
    east: { eks: { name: 'east-eks' } },
    west: { kubeconfigSecret: 'stowage/west', builtins: 'off', drivers: westsDrivers },
  };
  const concerns = { 'storage-client': 'on' };
  const settings = `\uFEFF# As Notepad saves it\n${stringify({ clusters, drivers, concerns })}`.replaceAll(
    '\n',
    '\r\n',
  );
  const secrets = new SecretsManagerClient({ endpoint: moto.endpoint });
  await secrets.send(new CreateSecretCommand({ Name: 'stowage/tls', SecretString: JSON.stringify(tls.client) }));
  await secrets.send(new CreateSecretCommand({ Name: 'stowage/west' }));
  const eksCluster = {
    endpoint: await nat.to(east.api.server),
    certificateAuthority: { data: east.api['certificate-authority-data'] },
  };
  const account = await own(startAccount(directory, { stores, moto, nat, eksCluster }));

  const [service] = await Promise.all([
    packageService(mkdtempSync(path('service')), settings, stringify(STACK_OPTIONS)),
    ...[east, west].map((cluster) => cluster.helm(['install', '--create-namespace'], settings)),
  ]);
  template = await service.template(moto.endpoint);
  const kubeconfig = (await west.kubeconfigFor(FUNCTIONS)).replace(west.api.server, await nat.to(west.api.server));
  await secrets.send(new PutSecretValueCommand({ SecretId: 'stowage/west', SecretString: kubeconfig }));
  await account.deploy({ service, template });
  for (const cluster of [east, west]) {
    cluster.bridge = await own(cluster.startBridge(image, { AWS_ENDPOINT_URL: account.aws.endpoint }));
  }
  return { ...account, east, west, driver, gateway, moto, nat, settings, image, service, template };
}

import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect } from 'node:tls';
import { promisify } from 'node:util';
import { LambdaClient, ListEventSourceMappingsCommand } from '@aws-sdk/client-lambda';
import { beforeAll, describe, expect, it } from 'vitest';
import { FUNCTIONS } from '../../deploy/stack/functions.ts';
import { resourcePath, secrets, validatingWebhooks } from '../../lib/kube/resources.ts';
import { packageFile } from '../../lib/package-file.ts';
import { itServesEveryConcern } from '../deploy/in-use.ts';
import { itOutlastsALongFreeze } from '../deploy/long-freeze.ts';
import { itKeepsToItsRoles } from '../deploy/roles.ts';
import { decodeSecret } from '../deploy/support/chart-cluster.ts';
import { startDeployment } from '../deploy/support/deployment.ts';
import { writeFiles } from '../deploy/support/files.ts';
import { manifestsIn } from '../deploy/support/helm.ts';
import { DUMMY_AWS } from '../deploy/support/package.ts';
import { partsOfSuite } from '../support/harness.ts';
import { createClaim } from '../support/storage.ts';
import { toolPrograms } from '../support/tools.ts';
import { eventually } from '../support/wait.ts';

describe('a deployment', () => {
  const parts = partsOfSuite();
  let deployment = null;
  beforeAll(async () => {
    deployment = await startDeployment(parts);
  });

  describe.concurrent('in use', () => itServesEveryConcern(() => deployment));

  it('sweeps both clusters', async () => {
    await deployment.functions.sweep.invoke({ full: true });
    for (const { audit } of [deployment.east, deployment.west]) {
      const lists = audit().filter(({ user, verb }) => /sweep/i.test(user.username) && verb === 'list');
      expect(lists.map(({ objectRef }) => objectRef.resource)).toContain('persistentvolumes');
    }
  });

  it("is found healthy by stowage doctor, from the chart's ConfigMap and under the operator's policy", async () => {
    const { west, aws } = deployment;
    const env = { ...DUMMY_AWS, KUBECONFIG: west.kubeconfig, AWS_ENDPOINT_URL: aws.endpoint };
    const stowage = (...args) => promisify(execFile)(process.execPath, [packageFile('cli/main.ts'), ...args], { env });
    const outcomes = await Promise.all(['doctor', 'status'].map((command) => stowage(command).catch((error) => error)));
    for (const { code, stdout, stderr } of outcomes) expect(code, stdout + stderr).toBeUndefined();
  });

  describe.concurrent('at rest', () => {
    it('passes cfn-lint', async () => {
      const lint = ['-c', 'import sys, cfnlint.runner; sys.exit(cfnlint.runner.main())', deployment.template.file];
      expect((await promisify(execFile)(join(await toolPrograms(), 'python'), lint)).stdout).toBe('');
    });

    it('deploys to moto', async () => {
      const {
        service,
        moto: { endpoint },
      } = deployment;
      await service.osls(['deploy'], endpoint);
      const { EventSourceMappings } = await new LambdaClient({ endpoint }).send(new ListEventSourceMappingsCommand());
      const pairs = EventSourceMappings.map((m) =>
        [m.EventSourceArn, m.FunctionArn].map((arn) => arn.split(':').at(-1)),
      );
      expect(pairs).toHaveLength(6);
      for (const [queue, consumer] of pairs) expect(consumer).toBe(queue);
    });

    itOutlastsALongFreeze(() => deployment);
  });

  it("had each zip handle an event after a freeze, under AWS's runtime client, and none crashed", () => {
    const { functions, crashes } = deployment;
    const thawed = Object.keys(functions).filter((name) => functions[name].handled.some(({ thawed }) => thawed));
    expect(new Set(thawed)).toEqual(new Set(FUNCTIONS));
    expect(crashes()).toEqual([]);
  });

  it("had each function stay within the chart's RBAC", () => {
    const { east, west } = deployment;
    const requests = [...east.audit(), ...west.audit()];
    const forbidden = requests.filter(({ annotations }) => annotations?.['authorization.k8s.io/decision'] === 'forbid');
    expect(forbidden.map(({ user, verb, requestURI }) => `${user.username} ${verb} ${requestURI}`)).toEqual([]);
    for (const [cluster, nameOf] of [
      [east, ({ groups }) => groups[1].replace('stowage:', '')],
      [west, ({ username }) => username.split(':stowage-').at(-1)],
    ]) {
      const users = cluster.audit().flatMap(({ user }) => (user.username.endsWith('bridge') ? [] : nameOf(user)));
      expect(new Set(users)).toEqual(new Set(FUNCTIONS));
    }
  });

  it('has no wildcard action and no public URL, and keeps its data safe', () => {
    const { ofType, resources } = deployment.template;
    const policies = [...ofType('IAM::Role').flatMap(({ Policies }) => Policies), ...ofType('IAM::ManagedPolicy')];
    const actions = policies.flatMap(({ PolicyDocument }) => PolicyDocument.Statement).flatMap(({ Action }) => Action);
    expect(actions.filter((action) => !/^\w+:\w+$/.test(action))).toEqual([]);
    expect(Object.values(resources).filter(({ Type }) => /Lambda::Url|ApiGateway/.test(Type))).toEqual([]);
    expect(new Set(ofType('Lambda::Function').map(({ Role }) => Role)).size).toBe(8);
    expect(ofType('SQS::Queue').map((queue) => queue.SqsManagedSseEnabled)).toEqual(Array(12).fill(true));
    expect(ofType('Logs::LogGroup').map((group) => group.RetentionInDays)).toEqual(Array(8).fill(14));
    expect(resources.Ledger).toMatchObject({
      DeletionPolicy: expect.stringMatching(/^Retain/),
      Properties: { PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: true } },
    });
  });

  it('publishes every metric of its own that an alarm reads, and has a runbook entry for each alarm', () => {
    const { template, functions, heartbeats } = deployment;
    const idOf = (name, dimensions) => [name, ...dimensions.map(({ Name, Value }) => `${Name}=${Value}`).sort()].join();
    const logged = Object.values(functions)
      .flatMap(({ lines }) => lines.filter((line) => line._aws))
      .flatMap((line) => {
        const [{ Metrics, Dimensions }] = line._aws.CloudWatchMetrics;
        return Metrics.map(({ Name }) =>
          idOf(
            Name,
            Dimensions[0].map((Name) => ({ Name, Value: line[Name] })),
          ),
        );
      });
    const sent = heartbeats.flatMap(({ MetricData }) => MetricData);
    const published = [...logged, ...sent.map(({ MetricName, Dimensions }) => idOf(MetricName, Dimensions))];
    const runbook = readFileSync(packageFile('docs/runbook.md'), 'utf8');
    const anchors = [...runbook.matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
      heading
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
    for (const alarm of template.ofType('CloudWatch::Alarm')) {
      const read = alarm.Metrics?.flatMap(({ MetricStat }) => MetricStat?.Metric ?? []) ?? [alarm];
      for (const { Namespace, MetricName, Dimensions } of read) {
        if (Namespace === 'Stowage') expect(published).toContain(idOf(MetricName, Dimensions));
      }
      expect(anchors).toContain(/#([\w-]+)/.exec(alarm.AlarmDescription)[1]);
    }
    expect(sent).toContainEqual(expect.objectContaining({ MetricName: 'BridgeHeartbeats', Value: 1 }));
  });

  it("leaves the quota function's rules alone when Helm applies the webhook again", async () => {
    const { west, settings } = deployment;
    const chart = manifestsIn(await west.helm(['template', '--dry-run=server', '--is-upgrade'], settings));
    const manifest = chart.find(validatingWebhooks.kind, 'stowage-quota');
    manifest.webhooks[0].clientConfig.service.port = west.bridge.port;
    const { webhooks } = await west.kube.request({
      method: 'PATCH',
      path: `${resourcePath(validatingWebhooks, manifest.metadata)}?fieldManager=helm&dryRun=All`,
      contentType: 'application/apply-patch+yaml',
      body: manifest,
    });
    expect(JSON.stringify(webhooks)).toContain('persistentvolumeclaims');
    expect(webhooks).toEqual((await west.live(validatingWebhooks, manifest)).webhooks);
  });

  it("keeps the webhooks' certificate over an upgrade, and rotates it with both trusted", async () => {
    const { west, settings } = deployment;
    const upgraded = async (values) =>
      manifestsIn(await west.helm(['template', '--is-upgrade', '--dry-run=server'], settings, values));
    const old = decodeSecret(await west.kube.get(secrets, { namespace: 'stowage-system', name: 'stowage-bridge-tls' }));
    expect(decodeSecret((await upgraded({})).find('Secret', 'stowage-bridge-tls'))).toEqual(old);

    const chart = await upgraded({ 'certificate.generation': 2 });
    const next = decodeSecret(chart.find('Secret', 'stowage-bridge-tls'));
    const ca = atob(chart.find('MutatingWebhookConfiguration', 'stowage-protection').webhooks[0].clientConfig.caBundle);
    const served = async () => {
      const servername = 'stowage-bridge.stowage-system.svc';
      const socket = connect({ host: '127.0.0.1', port: west.bridge.port, servername, ca });
      await once(socket, 'secureConnect');
      const certificate = String(socket.getPeerX509Certificate());
      socket.destroy();
      return certificate;
    };
    expect(next['tls.crt']).not.toBe(old['tls.crt']);
    expect(await served()).toBe(old['tls.crt']);
    await west.editWebhooks((config) => ({ ...config, caBundle: btoa(ca) }));
    writeFiles(west.tlsDir, next);
    await eventually(async () => expect(await served()).toBe(next['tls.crt']));
  });

  it('has a bridge that counts its work, and on SIGTERM turns unready, still answers, and ends well', async () => {
    const { west } = deployment;
    const { status, child, exited } = west.bridge;
    const metrics = await (await status('/metrics')).text();
    expect(metrics).toMatch(/^stowage_bridge_hints_total\{concern="pv-save"\} [1-9]/m);
    expect(metrics).toMatch(/^stowage_bridge_reviews_total\{function="protection-admission",result="allowed"\} [1-9]/m);
    expect(metrics).toMatch(/^stowage_bridge_failing 0$/m);

    child.kill('SIGTERM');
    await eventually(async () => expect((await status('/readyz')).status).toBe(503));
    const claim = await eventually(() => createClaim(west, { metadata: { name: '' } }));
    expect(claim.metadata.finalizers).toEqual(['kubernetes.io/pvc-protection']);
    child.kill('SIGTERM');
    expect(await exited).toEqual([0, null]);
  });

  itKeepsToItsRoles(() => deployment);
});

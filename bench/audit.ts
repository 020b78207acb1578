import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { promisify } from 'node:util';
import { BETWEEN_READINGS } from '../cli/commands/audit/examine.ts';
import type { AuditReport } from '../cli/commands/audit/report.ts';
import type { Ec2StandIn } from '../examples/audit/ec2-stand-in.ts';
import { startEc2StandIn } from '../examples/audit/ec2-stand-in.ts';
import { podSpecUsing, tagsFor } from '../examples/audit/planter.ts';
import { SECOND } from '../lib/clock.ts';
import { EBS_DRIVER } from '../lib/config/driver.ts';
import type { Resource } from '../lib/kube/resources.ts';
import { claims, groupOf, persistentVolumes, pods, qualifiedName, resource } from '../lib/kube/resources.ts';
import { packageFile } from '../lib/package-file.ts';
import { until } from '../lib/until.ts';
import type { Arena } from './arena.ts';
import { openArena } from './arena.ts';
import { claimDraft, inParallel, newNamespace } from './load.ts';

export interface AuditRun {
  claims: number;
  customObjects: number;
  findings: number;
  /** Without the fixed pause between the two readings, which would flatter the ratio. */
  seconds: number;
  megabytes: number;
}

const SIZES = [5000, 50_000];
const NAMESPACES = 50;
/** Of each ten claims one is unused, one is named by a finished custom resource, and the rest have pods. */
const GROUP = 10;
const FINDINGS_PER_GROUP = 2;
const CUSTOM_KINDS = 100;
const CUSTOM_OBJECTS_PER_GROUP = 4;
const CLAIMS_PER_POD = 3;
const PRINT_PEAK = "data:text/javascript,process.on('exit',()=>console.error('peak',process.resourceUsage().maxRSS))";

/** A Bound claim with its PV and its EBS volume. */
async function addVolume({ kube }: Arena, ec2: Ec2StandIn, namespace: string, index: number): Promise<void> {
  const name = `pvc-${randomUUID()}`;
  const capacity = { storage: '1Gi' };
  const volumeHandle = await ec2.makeVolume({ sizeGiB: 1, tags: tagsFor(name, namespace, `claim-${index}`) });
  const claim = await kube.create(claims, claimDraft(namespace, index, { storageClassName: '', volumeName: name }));
  await kube.patch(claims, claim, { status: { phase: 'Bound', capacity } }, { subresource: 'status' });
  const claimRef = { namespace, name: claim.metadata.name, uid: claim.metadata.uid };
  const spec = { csi: { driver: EBS_DRIVER, volumeHandle }, capacity, accessModes: ['ReadWriteOnce'], claimRef };
  await kube.create(persistentVolumes, { metadata: { name }, spec });
}

async function runAudit({ kubeconfig }: Arena, ec2: Ec2StandIn, size: number): Promise<AuditRun> {
  const args = [
    '--import',
    PRINT_PEAK,
    packageFile('cli/main.ts'),
    'audit',
    '--kubeconfig',
    kubeconfig,
    '--region',
    'us-east-1',
    '-o',
    'json',
  ];
  const began = performance.now();
  const { stdout, stderr } = await promisify(execFile)(process.execPath, args, {
    env: { ...process.env, ...ec2.env },
    maxBuffer: 2 ** 30,
  });
  const seconds = (performance.now() - began - BETWEEN_READINGS) / SECOND;
  const { findings, skipped }: AuditReport = JSON.parse(stdout);
  if (findings.length !== (size / GROUP) * FINDINGS_PER_GROUP || skipped.length > 0) {
    throw new Error(`the audit found ${findings.length}, and skipped ${JSON.stringify(skipped)}`);
  }
  const customObjects = (size / GROUP) * CUSTOM_OBJECTS_PER_GROUP;
  const megabytes = Number(/peak (\d+)/.exec(stderr)?.[1]) / 1024;
  return { claims: size, customObjects, findings: findings.length, seconds, megabytes };
}

const customKind = (index: number): Resource =>
  resource(`operator${index % 20}.example.com/v1`, `Run${index}`, `run${index}s`);

async function defineKind({ kube }: Arena, custom: Resource): Promise<void> {
  const { kind, plural } = custom;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const versions = [{ name: 'v1', served: true, storage: true, schema }];
  await kube.apply(resource('apiextensions.k8s.io/v1', 'CustomResourceDefinition', 'customresourcedefinitions'), {
    metadata: { name: qualifiedName(custom) },
    spec: { group: groupOf(custom), scope: 'Namespaced', names: { kind, plural }, versions },
  });
  await until(`${kind} to be served`, () => kube.currentVersion(custom).then(Boolean, () => false));
}

/** A finished pipeline of about 3 kB. */
function runUsing(claim: string): object {
  const steps = Array.from({ length: 12 }, (_, step) => ({
    name: `step-${step}`,
    image: 'example.com/builder:1.2.3',
    script: `#!/bin/sh\nset -eu\ncd /workspace/source\nmake target-${step} OUTPUT=/workspace/output/${step}\n`,
    env: [{ name: 'STEP', value: String(step) }],
  }));
  const status = { phase: 'Succeeded', completionTime: new Date().toISOString() };
  return { spec: { steps, volumes: podSpecUsing(claim).volumes }, status };
}

async function addGroup(arena: Arena, ec2: Ec2StandIn, namespace: string, group: number): Promise<void> {
  const indexes = Array.from({ length: GROUP }, (_, offset) => group * GROUP + offset);
  const names = indexes.map((index) => `claim-${index}`);
  for (const index of indexes) await addVolume(arena, ec2, namespace, index);
  for (let from = FINDINGS_PER_GROUP; from < GROUP; from += CLAIMS_PER_POD) {
    const spec = podSpecUsing(...names.slice(from, from + CLAIMS_PER_POD));
    await arena.kube.create(pods, { metadata: { namespace, name: `pod-${indexes[from]}` }, spec });
  }
  for (const [offset, name] of names.slice(1, 1 + CUSTOM_OBJECTS_PER_GROUP).entries()) {
    const kind = customKind((group * CUSTOM_OBJECTS_PER_GROUP + offset) % CUSTOM_KINDS);
    await arena.kube.create(kind, { metadata: { namespace, name: `run-of-${name}` }, ...runUsing(name) });
  }
}

/** Audits one cluster as it grows to each of these numbers of claims. */
export async function measureAudit(sizes = SIZES): Promise<AuditRun[]> {
  await using cleanup = new AsyncDisposableStack();
  const arena = await openArena(cleanup, false);
  const ec2 = cleanup.use(await startEc2StandIn());
  const spaces = await inParallel(NAMESPACES, () => newNamespace(arena));
  await inParallel(CUSTOM_KINDS, (index) => defineKind(arena, customKind(index)));
  const runs: AuditRun[] = [];
  for (const size of sizes) {
    const have = (runs.at(-1)?.claims ?? 0) / GROUP;
    await inParallel(size / GROUP - have, (more) => addGroup(arena, ec2, spaces[more % NAMESPACES] ?? '', have + more));
    runs.push(await runAudit(arena, ec2, size));
  }
  return runs;
}

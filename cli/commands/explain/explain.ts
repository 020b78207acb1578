import type { CommonOptions, Report } from '../../../lib/commands/format.ts';
import { isOperator, type Subject, type TenantScope } from '../../../lib/commands/hooks.ts';
import { InputError } from '../../../lib/errors.ts';
import { namespaces } from '../../../lib/kube/resources.ts';
import { listNames } from '../../../lib/list-names.ts';
import { describeKey } from '../../../lib/runtime/request.ts';
import { parseSubject } from '../../target/subject.ts';
import { haltReason, openAccess, readBinding, type TargetOrTenant, targetOrTenantOf } from '../../target/target.ts';
import { namespaceExplainer } from './namespace.ts';
import { explainObject } from './object.ts';
import { podExplainer } from './pod.ts';
import { statefulSetExplainer } from './stateful-set.ts';
import { storageClassExplainer } from './storage-class.ts';
import type { KindExplainer, Survey } from './survey.ts';
import { parseHandle, surveyVolume } from './volume.ts';

const KIND_EXPLAINERS: KindExplainer[] = [
  namespaceExplainer,
  podExplainer,
  statefulSetExplainer,
  storageClassExplainer,
];
const MOST_RELATED = 5;
const NOTHING: Survey = { findings: [], related: [] };

interface Overview {
  report: Report;
  related: Subject[];
}

async function missingNamespace({ kube, skipped }: TenantScope, { namespace: name }: Subject): Promise<string[]> {
  if (!name) return [];
  return skipped.or([], 'Its namespace', async () =>
    (await kube.get(namespaces, { name })) ? [] : [`There is no namespace ${name}`],
  );
}

/** `halt` says why Stowage is halted for this cluster, and is empty if it is not. */
async function aboutSubject(target: TenantScope, subject: Subject, halt: string[]): Promise<Overview> {
  const object = await target.kube.get(subject.resource, subject);
  const explainer = KIND_EXPLAINERS.find(({ resource }) => resource.kind === subject.kind);
  const { findings, related } =
    object && explainer
      ? await target.skipped.or(NOTHING, 'Its claims', () => explainer.survey(target, object))
      : NOTHING;
  const leading = [...halt, ...(object ? findings : await missingNamespace(target, subject))];
  return { report: await explainObject(target, subject, object, leading, halt.length > 0), related };
}

async function aboutVolume(target: TenantScope, handle: string, halt: string[]): Promise<Overview> {
  if (!isOperator(target))
    throw new InputError('only a cluster administrator can look a volume up. Name its claim, as pvc/NAME');
  const { findings: own, related } = await surveyVolume(target, handle);
  const findings = [...halt, ...own];
  const known = related.length > 0;
  const object = { kind: 'Volume', namespace: '', name: handle };
  const data = { object, state: known ? 'Present' : 'NotFound', findings };
  const lines = [`Volume ${handle}`, ...findings.map((finding) => `  - ${finding}`)];
  return { report: { data, lines, failed: !known }, related };
}

async function parse(words: string[]): Promise<(target: TenantScope, halt: string[]) => Promise<Overview>> {
  const handle = parseHandle(words);
  if (handle) return (target, halt) => aboutVolume(target, handle, halt);
  const kinds = KIND_EXPLAINERS.map(({ resource }) => resource);
  const named = await parseSubject(words, kinds, ['volume/HANDLE']);
  return (target, halt) => aboutSubject(target, named(target.namespace), halt);
}

/** Returns why Stowage is halted for this cluster, if it is and the user may read that. */
async function readHalt(target: TargetOrTenant): Promise<string | undefined> {
  if ('deployment' in target) return haltReason(target, await readBinding(target));
  target.skipped.add(
    "Stowage's settings and ledger",
    'only a cluster administrator can see whether Stowage is running, what it has yet to finish, and when it tries again',
  );
  return undefined;
}

export async function explain(words: string[], options: CommonOptions): Promise<Report> {
  const read = await parse(words);
  const target = await targetOrTenantOf(openAccess(options));
  const { kube, skipped } = target;
  const halted = await readHalt(target);
  const { report, related } = await read(target, halted ? [halted] : []);
  const explainRelated = (subject: Subject): Promise<Report[]> =>
    skipped.or([], describeKey(subject), async () => [
      await explainObject(target, subject, await kube.get(subject.resource, subject), [], Boolean(halted)),
    ]);
  const others = (await Promise.all(related.slice(0, MOST_RELATED).map(explainRelated))).flat();
  const unexplained = related.slice(MOST_RELATED).map(describeKey);
  return {
    data: { ...report.data, related: others.map(({ data }) => data), unexplained, skipped: skipped.notes },
    lines: [
      ...report.lines,
      ...others.flatMap(({ lines }) => ['', ...lines]),
      ...(unexplained.length > 0 ? ['', `Explain these one by one: ${listNames(unexplained)}`] : []),
      ...skipped.lines,
    ],
    failed: report.failed,
  };
}

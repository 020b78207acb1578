import { count, type Report, section, span, table } from '../../../lib/commands/format.ts';
import { isOperator, type Subject, type TenantScope } from '../../../lib/commands/hooks.ts';
import type { Condition } from '../../../lib/kube/conditions.ts';
import { isTerminating, type KubeEvent, type KubeObject } from '../../../lib/kube/objects.ts';
import { claims, events } from '../../../lib/kube/resources.ts';
import { describeKey } from '../../../lib/runtime/request.ts';
import { loadCommandHooks, loadExplainers } from '../../target/hooks.ts';
import { nextTry, type Work, workOf } from '../../target/ledger.ts';
import { entriesOf } from '../../target/subject.ts';

const MOST_EVENTS = 8;

/** The status in which these kinds' conditions say that all is well. They have many, which would hide the rest. */
const UNREMARKABLE: Record<string, string> = { Namespace: 'False', Pod: 'True' };

function conditionLines({ status }: KubeObject & { status?: { conditions?: Condition[] } }, kind: string): string[] {
  return (status?.conditions ?? [])
    .filter((condition) => condition.status !== UNREMARKABLE[kind])
    .map(
      ({ type, status: value, reason, message }) =>
        `${type} is ${value}${reason ? ` (${reason})` : ''}${message ? `: ${message}` : ''}`,
    );
}

function stateOf(object: (KubeObject & { status?: { phase?: string } }) | undefined): string {
  if (!object) return 'NotFound';
  return isTerminating(object) ? 'Terminating' : (object.status?.phase ?? 'Present');
}

/** A refused claim was never stored. Only the controller that asked for it, such as a StatefulSet, has said why. */
async function refusalsOf({ kube }: TenantScope, { namespace, name }: Subject): Promise<string[]> {
  const warnings = await kube.list(events, { namespace, fieldSelector: 'type=Warning' });
  return warnings
    .filter(
      ({ message }) =>
        message?.includes(`persistentvolumeclaims "${name}" is forbidden`) ||
        (message?.includes(` ${name} `) && message.includes('denied the request')),
    )
    .map(
      ({ involvedObject, message }) => `${involvedObject.kind} ${involvedObject.name} could not create it: ${message}`,
    );
}

async function findingsOf(target: TenantScope, subject: Subject, object: KubeObject | undefined): Promise<string[]> {
  const { kind } = subject;
  if (!object)
    return kind === claims.kind ? target.skipped.or([], 'Its Events', () => refusalsOf(target, subject)) : [];
  const held = isTerminating(object) ? object.metadata.finalizers : undefined;
  const finalizers = held ? [`Its finalizers: ${held.join(', ')}`] : [];
  const explainers = (await loadExplainers()).filter(({ resource }) => resource.kind === kind);
  const found = await Promise.all(
    explainers.map((each) => target.skipped.or([], 'What it waits for', () => each.explain(target, object))),
  );
  return [...found.flat(), ...conditionLines(object, kind), ...finalizers];
}

const timeOf = (event: KubeEvent): string => event.lastTimestamp ?? event.metadata.creationTimestamp ?? '';

/** Times have whole seconds, so the order of writing breaks a tie. */
const oldestFirst = (a: KubeEvent, b: KubeEvent): number =>
  timeOf(a).localeCompare(timeOf(b)) || Number(a.metadata.resourceVersion) - Number(b.metadata.resourceVersion);

async function eventsOf({ kube }: TenantScope, { namespace }: Subject, uid: string | undefined): Promise<KubeEvent[]> {
  if (!uid) return [];
  const fieldSelector = `involvedObject.uid=${uid}`;
  const found = await kube.list(events, { namespace: namespace || 'default', fieldSelector });
  return found.toSorted(oldestFirst).slice(-MOST_EVENTS);
}

/** An Event adds nothing if a later one or a condition has its message, as a pod's has the scheduler's. */
function withoutRepeats<T extends { message?: string }>(all: T[], conditions: string[]): T[] {
  return all.filter(
    ({ message }, index) =>
      !all.slice(index + 1).some((later) => later.message === message) &&
      !conditions.some((line) => line.endsWith(`: ${message}`)),
  );
}

function workLines(work: Work, uid: string | undefined, halted: boolean): string[] {
  const whose = work.object.uid === uid ? '' : ` (of a deleted object with this name, UID ${work.object.uid})`;
  const next = halted ? 'none while the cluster is halted' : nextTry(work);
  return [
    `${work.concern}${whose}: ${work.detail}`,
    ...(work.lastError ? [`  Last error: ${work.lastError}`] : []),
    `  ${count(work.attempts, 'try', 'tries')} in ${span(Date.now() - Date.parse(work.since))}. Next try: ${next}`,
  ];
}

/** `leading` are findings that come before the controllers' own. */
export async function explainObject(
  target: TenantScope,
  subject: Subject,
  object: KubeObject | undefined,
  leading: string[],
  halted: boolean,
): Promise<Report> {
  const { kind, namespace, name } = subject;
  const entries = isOperator(target) ? (await entriesOf(target, subject)).map((entry) => workOf(entry)) : [];
  const { skipped } = target;
  const hooks = [...(await loadCommandHooks()).values()];
  const parts = await Promise.all(
    hooks.map((each) =>
      isOperator(target) ? each.explain?.(target, subject) : each.explainToTenant?.(target, subject),
    ),
  );
  const uid = object?.metadata.uid;
  const findings = [...leading, ...(await findingsOf(target, subject, object))];
  const latest = await skipped.or([], 'Its Events', () => eventsOf(target, subject, uid ?? entries[0]?.object.uid));
  const recent = latest.map((event) => {
    const { type, reason, message } = event;
    return { time: timeOf(event), type, reason, message };
  });
  const rows = withoutRepeats(recent, object ? conditionLines(object, kind) : []).map(
    ({ time, type, reason, message }) => [span(Date.now() - Date.parse(time)), type, reason, message],
  );
  const unsettled = entries.flatMap((work) => workLines(work, uid, halted));

  return {
    data: {
      object: { kind, namespace, name, uid },
      state: stateOf(object),
      findings,
      entries,
      ...Object.assign({}, ...parts.map((part) => part?.data)),
      events: recent,
    },
    lines: [
      `${describeKey(subject)}: ${object ? stateOf(object) : 'not found'}`,
      ...findings.map((finding) => `  - ${finding}`),
      ...section('Unsettled work', unsettled),
      ...parts.flatMap((part) => part?.lines ?? []),
      ...section('Events', table(['AGE', 'TYPE', 'REASON', 'MESSAGE'], rows)),
    ],
    failed: !object && entries.length === 0 && !parts.some((part) => part?.knows),
  };
}

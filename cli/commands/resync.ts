import { controllerNamed, enabledControllers } from '../../functions/index.ts';
import { withoutResizeBackoff } from '../../functions/modify/api.ts';
import { loadQuotaCommands } from '../../functions/quota/api.ts';
import type { CommonOptions, Report, SelectionOptions } from '../../lib/commands/format.ts';
import { count, refuseFirst } from '../../lib/commands/format.ts';
import type { Subject } from '../../lib/commands/hooks.ts';
import { InputError } from '../../lib/errors.ts';
import type { KubeObject } from '../../lib/kube/objects.ts';
import type { Resource } from '../../lib/kube/resources.ts';
import { parseSelector } from '../../lib/kube/selector-text.ts';
import { selectorQuery, selects } from '../../lib/kube/selectors.ts';
import type { Entry } from '../../lib/ledger/entry.ts';
import type { Queues } from '../../lib/runtime/ports.ts';
import { describeKey, queueKey } from '../../lib/runtime/request.ts';
import { sweepCluster } from '../../lib/runtime/sweep.ts';
import { requestsForListed } from '../../lib/runtime/watch.ts';
import { readableEntries } from '../target/ledger.ts';
import { checkNamespaceApplies, requireNamespace } from '../target/namespace.ts';
import { entriesOf, parseKind, parseSubject } from '../target/subject.ts';
import { haltReason, openToChange, readBinding, type Target, targetOf } from '../target/target.ts';

type ResyncOptions = CommonOptions & SelectionOptions;

/**
 * Ends the entries' backoffs, since a request for an entry that is backing off would be dropped. A lease is never cut
 * short.
 */
async function endBackoffs({ entries, clock, newId }: Target, candidates: Entry[]): Promise<void> {
  const now = clock.now();
  for (const entry of candidates) {
    if (entry.leasedUntil !== undefined || (entry.notBefore ?? 0) <= now) continue;
    const due = { ...withoutResizeBackoff(entry), notBefore: 0, revision: newId() };
    await entries.replace(controllerNamed(entry.controller), entry, due);
  }
}

/** Enqueues all that has work to do in the cluster, and returns the number of messages. */
export async function enqueueCluster(target: Target): Promise<number> {
  await endBackoffs(target, await readableEntries(target));
  let sent = 0;
  const send: Queues['send'] = async (controller, messages) => {
    await target.queues.send(controller, messages);
    sent += messages.length;
  };
  // The sweep's record of its last run is left alone: it is how doctor knows that the function works.
  const table = { ...target.table, put: async () => true };
  const queues = { ...target.queues, send };
  await sweepCluster({ ...target, table, queues, metrics: () => {} }, { full: true });
  return sent;
}

/** Enqueues the work of some objects of one kind, and of their entries. Returns the number of messages. */
async function enqueue(target: Target, kind: string, objects: KubeObject[], entries: Entry[]): Promise<number> {
  const { settings, cluster, queues } = target;
  await endBackoffs(target, entries);
  const counts = enabledControllers(settings).map(async ({ name, watches }) => {
    const requests = [
      ...watches
        .filter(({ resource }) => resource.kind === kind)
        .flatMap((watch) => objects.flatMap((object) => requestsForListed(watch, object, settings))),
      ...entries.filter(({ controller }) => controller === name).map((entry) => entry.object),
    ];
    const messages = [...new Map(requests.map((request) => [queueKey(request), { ...request, cluster }])).values()];
    await queues.send(name, messages);
    return messages.length;
  });
  return (await Promise.all(counts)).reduce((sum, each) => sum + each, 0);
}

/** The work is enqueued even if the quotas cannot be marked for a recount. */
async function resyncCluster(target: Target): Promise<number> {
  const { recountAllQuotas } = await loadQuotaCommands();
  const [marked] = await Promise.allSettled([recountAllQuotas(target)]);
  const messages = await enqueueCluster(target);
  if (marked.status === 'rejected') throw marked.reason;
  return messages;
}

function checkChoice(words: string[], { selector, all, allNamespaces, namespace }: ResyncOptions): void {
  const many = all || selector !== undefined;
  const isOneKind = words.length === 1 && !words[0]?.includes('/');
  refuseFirst([
    [many && !isOneKind, '-l and --all take a kind and no name, as in: stowage resync pvc --all'],
    [allNamespaces && !many && words.length > 0, '-A needs -l or --all, and no name'],
    [
      namespace && words.length === 0,
      `with no object, resync is about the whole cluster. For one namespace: stowage resync pvc --all -n ${namespace}`,
    ],
  ]);
}

interface Sent {
  what: string;
  messages: number;
}

async function resyncNamed(target: Target, subject: Subject, options: ResyncOptions): Promise<Sent> {
  checkNamespaceApplies(subject, options.namespace);
  await requireNamespace(target, subject.namespace);
  const [object, entries] = await Promise.all([target.kube.get(subject.resource, subject), entriesOf(target, subject)]);
  const what = describeKey(subject);
  if (!object && entries.length === 0) throw new InputError(`${what} not found`);
  return { what, messages: await enqueue(target, subject.kind, object ? [object] : [], entries) };
}

async function resyncSelected(target: Target, resource: Resource, options: ResyncOptions): Promise<Sent> {
  const requirements = parseSelector(options.selector);
  const namespace = resource.namespaced && !options.allNamespaces ? target.namespace : undefined;
  checkNamespaceApplies({ kind: resource.kind, namespace: namespace ?? '' }, options.namespace);
  await requireNamespace(target, namespace);
  const [listed, ledger] = await Promise.all([
    target.kube.list(resource, { namespace, labelSelector: selectorQuery(requirements) || undefined }),
    readableEntries(target),
  ]);
  const objects = listed.filter(({ metadata }) => selects(requirements, metadata.labels));
  const uids = new Set(objects.map(({ metadata }) => metadata.uid));
  // A deleted object has no labels, so only --all takes its entries.
  const isSelected = ({ object }: Entry): boolean =>
    options.selector === undefined
      ? object.kind === resource.kind && (namespace ?? object.namespace) === object.namespace
      : uids.has(object.uid);
  return {
    what: `${count(objects.length, resource.kind)}${namespace ? ` in ${namespace}` : ''}`,
    messages: await enqueue(target, resource.kind, objects, ledger.filter(isSelected)),
  };
}

/** Reads the arguments before any cluster is asked, and returns the work that they name. */
async function parse(words: string[], options: ResyncOptions): Promise<(target: Target) => Promise<Sent>> {
  checkChoice(words, options);
  const [word] = words;
  if (word === undefined) {
    return async (target) => ({ what: `cluster "${target.cluster}"`, messages: await resyncCluster(target) });
  }
  if (options.all || options.selector !== undefined) {
    const resource = await parseKind(word);
    return (target) => resyncSelected(target, resource, options);
  }
  const named = await parseSubject(words);
  return (target) => resyncNamed(target, named(target.namespace), options);
}

export async function resync(words: string[], options: ResyncOptions): Promise<Report> {
  const send = await parse(words, options);
  const target = await targetOf(openToChange(options));
  const halted = haltReason(target, await readBinding(target));
  if (halted) throw new InputError(halted);
  const { what, messages } = await send(target);
  const line = messages > 0 ? `Sent ${count(messages, 'message')} for ${what}.` : `There is no work to do for ${what}.`;
  return { data: { cluster: target.cluster, messages }, lines: [line] };
}

import { SECOND } from '../../lib/clock.ts';
import { MARK_LEASE } from '../../lib/ledger/mark.ts';
import { VOLUME_PARAMETERS } from '../../lib/volumes/parameters.ts';
import { mergePatch } from './sim/api-rules.ts';
import { parsePath } from './sim/api-server.ts';
import { holdGuard } from './sim/hold-guard.ts';

const withTable = (ports, methods) => ({ ...ports, table: { ...ports.table, ...methods } });
const isRoomCheck = (condition) => condition.any?.some(({ is }) => is === '<=');
const isEntry = ({ pk }) => pk.endsWith('#work');

const withTransport = (ports, exchange) => ({
  ...ports,
  async connect() {
    const transport = await ports.connect();
    return (request) => exchange(request, transport);
  },
});

/** Answers lists of `plural` as a cache would: without what was made in the last two seconds. */
const cachedList = (plural: string) => (ports) =>
  withTransport(ports, async (request, transport) => {
    const response = await transport(request);
    const list = parsePath(request.path).plural === plural && JSON.parse(response.body);
    if (!list.items) return response;
    const old = ({ metadata }) => Date.parse(metadata.creationTimestamp) < ports.clock.now() - 2 * SECOND;
    return { ...response, body: JSON.stringify({ ...list, items: list.items.filter(old) }) };
  });

/** A claim does not say that its volume is being changed. */
const noProgressMark = (ports) =>
  withTransport(ports, (request, transport) => {
    const marking = request.body?.status?.modifyVolumeStatus;
    return transport(marking ? mergePatch(request, { body: { status: { modifyVolumeStatus: null } } }) : request);
  });

/** What a worker records in the middle of an attempt stays in its memory, until it lets go of the lease. */
const writeBehind = (ports) =>
  withTable(ports, {
    put: (item, condition) => ports.table.put(item.leasedUntil ? { ...item, state: undefined } : item, condition),
  });

/** Every worker finds the lease expired, and is granted it. */
const noLease = (ports) =>
  withTable(ports, {
    put: (item, condition) =>
      isEntry(item)
        ? ports.table.put({ ...item, leasedUntil: item.leasedUntil && 1 })
        : ports.table.put(item, condition),
  });

/** A grant is added to the counter whether or not it still fits. */
const noQuotaCondition = (ports) =>
  withTable(ports, {
    update: (key, changes, condition) =>
      ports.table.update(
        key,
        changes,
        condition?.all ? { all: condition.all.filter((part) => !isRoomCheck(part)) } : condition,
      ),
  });

/** Passes each object that is read from the API server through `alter`, whether it comes alone or in a list. */
const withReads = (ports, alter) =>
  withTransport(ports, async (request, transport) => {
    const response = await transport(request);
    const { plural, query } = parsePath(request.path);
    if (request.method !== 'GET' || response.status !== 200 || query.has('watch')) return response;
    const body = JSON.parse(response.body);
    const altered = (object) => mergePatch(object, alter(plural, object) || {});
    return {
      ...response,
      body: JSON.stringify(body.items ? { ...body, items: body.items.map(altered) } : altered(body)),
    };
  });

/** Keeps only a watch's last line, which is its bookmark. */
const withoutChanges = (response) => ({ ...response, body: response.body.trim().split('\n').at(-1) });

/** A PV that was set to Retain and removed leaves no trace: it does not wait for its claim's entry, and has no history. */
function forgetRemovedPvs(ports) {
  const unlinked = withReads(
    ports,
    (_, { spec }) => spec?.persistentVolumeReclaimPolicy === 'Retain' && { spec: { claimRef: { uid: null } } },
  );
  return withTransport(unlinked, async (request, transport) => {
    const response = await transport(request);
    const { query } = parsePath(request.path);
    const watching = query.has('watch') && query.has('fieldSelector');
    return watching ? withoutChanges(response) : response;
  });
}

/** No PV records what its volume has, and a class that replaces another seems to have always been there. */
const chargeByClassName = (ports) =>
  withReads(ports, (plural, { metadata }) => {
    if (plural === 'persistentvolumes') return { metadata: { annotations: { [VOLUME_PARAMETERS]: null } } };
    return plural.endsWith('classes') && { metadata: { uid: metadata.name, creationTimestamp: null } };
  });

/** A view passes for the present: the API server seems to have seen no change since. */
const trustViews = (ports) =>
  withTransport(ports, async (request, transport) => {
    const response = await transport(request);
    const { query } = parsePath(request.path);
    return query.has('watch') && !query.has('fieldSelector') ? withoutChanges(response) : response;
  });

/** A Lease that Stowage has taken seems to have had no leader to wait for. */
const noWaitForLeaders = (ports) =>
  withTransport(ports, (request, transport) =>
    transport(
      request.body?.spec?.holderIdentity
        ? JSON.parse(JSON.stringify(request).replace(/(waitSeconds\\":)\d+/, (_, field) => `${field}0`))
        : request,
    ),
  );

/** A placeholder does not take the copy of a PV that is being deleted, so the PV is not written again. */
const loseSavedPv = (ports) =>
  withTransport(ports, (request, transport) => {
    const saving = request.body?.metadata?.annotations?.['stowage.dev/pv'];
    return transport(saving ? mergePatch(request, { body: { metadata: { annotations: null } } }) : request);
  });

/** The cluster has no policy to refuse a write that ends a hold. */
function noHoldGuard(ports, { api }) {
  api.policies.delete(holdGuard);
  return ports;
}

/** No PV takes a cover, so a claim's finalizer is all that sends its volume to the trash. */
const noCover = (ports) =>
  withTransport(ports, (request, transport) => {
    const covering = request.body?.metadata?.annotations?.['stowage.dev/cover'];
    return transport(
      covering ? mergePatch(request, { body: { metadata: { annotations: { 'stowage.dev/cover': null } } } }) : request,
    );
  });

/** The cluster's copy of the ledger's mark reads as never raised, so a restore of the ledger goes unnoticed. */
const noLedgerMark = (ports) =>
  withReads(ports, (_, { metadata }) => metadata.name === MARK_LEASE.name && { metadata: { annotations: null } });

/** Each takes one safeguard away, in the ports or the cluster, and names the complaint that the campaign must then make. */
export const SABOTAGE = {
  'write-ahead-record': { scenario: 'pv-save', caught: /^leak/, sabotage: writeBehind },
  lease: { scenario: 'pv-save', caught: /^(overlap|leak|in use)/, sabotage: noLease },
  'progress-mark': { scenario: 'modify', caught: /^status/, sabotage: noProgressMark },
  'quota-condition': { scenario: 'quota', caught: /^quota: .* has/, sabotage: noQuotaCondition },
  'live-pod-list': { scenario: 'protection', caught: /^in use/, sabotage: cachedList('pods') },
  'pv-history': { scenario: 'second-thoughts', caught: /^in use: .* chose Retain/, sabotage: forgetRemovedPvs },
  'view-catch-up': { scenario: 'pv-save', caught: /^in use: .* attached/, sabotage: trustViews },
  'class-view-catch-up': { scenario: 'protection', caught: /^in use: volumeattributesclasses/, sabotage: trustViews },
  'wait-for-leaders': { scenario: 'adoption', caught: /^two sides/, sabotage: noWaitForLeaders },
  'volume-parameters': { scenario: 'budget', caught: /^budget/, sabotage: chargeByClassName },
  'saved-pv': { scenario: 'trash', caught: /^leak/, sabotage: loseSavedPv },
  'hold-guard': { scenario: 'trash', caught: /^trash: .* was deleted/, sabotage: noHoldGuard },
  cover: { scenario: 'trash', caught: /^trash: .* before its time/, sabotage: noCover },
  'ledger-mark': { scenario: 'recovery', caught: /^in use/, sabotage: noLedgerMark },
};

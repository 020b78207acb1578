/** For each of the driver's volumes that no PV names, all that shows where it came from. */
export async function extraVolumes({ cluster, driver, stowage, timeline }, pvs) {
  const extra = driver.volumes.list().filter(({ id }) => !pvs.some(({ spec }) => spec.csi.volumeHandle === id));
  const entries = extra.length > 0 ? await stowage.entries() : [];
  return Promise.all(
    extra.map(async ({ id, name }) => {
      const uid = name.replace('pvc-', '');
      return {
        id,
        name,
        calls: driver.calls
          .filter(({ request }) => request.name === name || request.volumeId === id)
          .map(({ method, caller = 'stowage', at }) => ({ method, caller, at: new Date(at).toISOString() })),
        events: (await cluster.events({ metadata: { uid } })).map(({ reason, message, source, firstTimestamp }) => ({
          at: firstTimestamp,
          by: source?.component,
          reason,
          message,
        })),
        entries: entries.filter(({ object }) => object.uid === uid),
        timeline: timeline.filter((each) => (each.uid ?? uid) === uid),
      };
    }),
  );
}

const LAST_MOMENTS = 2000;
/** Stowage must have recorded a claim that lived any longer. */
const TIME_TO_RECORD = 5000;

/**
 * Whether this is the loss that docs/design/adoption.md admits: a sidecar stopped during a create, as an adoption makes it, and
 * the claim went before Stowage had recorded it. `sidecarCalls` are the times of all the sidecar's creates.
 */
export function lostBySidecar({ calls, events, entries, timeline }, sidecarCalls: number[]): boolean {
  const onlySidecar = calls.every(({ method, caller }) => method === 'CreateVolume' && caller === 'sidecar');
  const savedOrRecorded = events.some(({ by, reason }) => by === 'stowage' || reason === 'ProvisioningSucceeded');
  if (calls.length === 0 || !onlySidecar || savedOrRecorded || entries.length > 0) return false;

  const calledAt = Date.parse(calls.at(-1).at);
  const timeOf = (pattern: RegExp) =>
    Date.parse(timeline.find(({ what, at }) => pattern.test(what) && Date.parse(at) > calledAt - LAST_MOMENTS)?.at);
  const running = timeline.findLast(({ uid, at }) => !uid && Date.parse(at) <= calledAt);
  const adoptedAt = timeOf(/^ended adopt .*--yes$/);
  return (
    /^adopt .*--yes$/.test(running?.what) &&
    !sidecarCalls.some((at) => at > calledAt + LAST_MOMENTS && at < adoptedAt) &&
    timeOf(/^claim deleted$/) < calledAt + TIME_TO_RECORD
  );
}

/** Whether Stowage keeps it, and says so, since a sidecar began its create and nothing shows whether a PV followed. */
export function keptInDoubt({ id, events, entries }): boolean {
  const bySidecar = (wanted: string) => events.some(({ by, reason }) => by !== 'stowage' && reason === wanted);
  const kept = entries.some(({ state }) => state?.kept && state.handle === id);
  return kept && bySidecar('Provisioning') && !bySidecar('ProvisioningSucceeded');
}

export const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';
const BINDER_ANNOTATIONS = ['pv.kubernetes.io/bind-completed', 'pv.kubernetes.io/bound-by-controller'];

function copyOf({ metadata: { name, namespace, finalizers, annotations = {} } }, spec, metadata) {
  const kept = Object.entries(annotations).filter(([key]) => !BINDER_ANNOTATIONS.includes(key));
  return { metadata: { name, namespace, finalizers, annotations: Object.fromEntries(kept), ...metadata }, spec };
}

/**
 * A bound claim and its PV as a backup tool writes them back: without UIDs, and with their old annotations and finalizers.
 * - `namespace` restores beside the originals, so the PV gets a new name for the same volume.
 * - `staleUid` leaves the old claim's UID in the PV, as `kubectl apply` of a dump does. Kubernetes then releases the PV.
 */
export function restored({ claim, pv }, { namespace = undefined, staleUid = false } = {}) {
  const volumeName = namespace ? `${pv.metadata.name}-${namespace}` : pv.metadata.name;
  const owner = { name: claim.metadata.name, namespace: namespace ?? claim.metadata.namespace };
  const claimRef = { ...owner, uid: staleUid ? claim.metadata.uid : undefined };
  return {
    claim: copyOf(claim, { ...claim.spec, volumeName }, owner),
    pv: copyOf(pv, { ...pv.spec, claimRef }, { name: volumeName }),
  };
}

/** What `kubectl apply` of a dump sends for an object that exists. It adds to the annotations and the finalizers. */
export function applied(dump, live) {
  const finalizers = [...new Set([...(live.metadata.finalizers ?? []), ...(dump.metadata.finalizers ?? [])])];
  const annotations = { ...dump.metadata.annotations, [LAST_APPLIED]: JSON.stringify({ spec: dump.spec }) };
  return { metadata: { annotations, finalizers }, spec: dump.spec };
}

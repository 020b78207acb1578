/**
 * A PV's annotation: the parameters that failed modifications sent, and that no later one has set again. The volume may
 * have any of them, whatever its class says.
 */
export const PARTIAL_PARAMETERS = 'stowage.dev/partial-parameters';

/** The condition of a claim whose PV has `PARTIAL_PARAMETERS`. */
export const PARTIALLY_MODIFIED = 'PartiallyModified';

/**
 * A PV's annotation: the size of a file system that the node has yet to expand. Kubernetes gives this capacity to a
 * claim that binds to the PV, so the expansion outlives the claim that began it.
 */
export const PRE_RESIZE_CAPACITY = 'volume.alpha.kubernetes.io/pre-resize-capacity';

/** With `-name` and `-namespace` appended, the PV's annotations that name the Secret for modifications. */
export const MODIFY_SECRET = 'volume.kubernetes.io/controller-modify-secret';

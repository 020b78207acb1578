import type { Kube, MergePatch } from './client.ts';
import type { KubeObject } from './objects.ts';
import type { Resource } from './resources.ts';

const STATUS = { subresource: 'status' } as const;

/**
 * Writes one object's status, several times if need be.
 * Each write is guarded by the version that the last one left.
 */
export class StatusWriter<T extends KubeObject> {
  /** The object as it was last read or written. */
  object: T;
  readonly #kube: Kube;
  readonly #resource: Resource<T>;

  constructor(kube: Kube, resource: Resource<T>, object: T) {
    this.#kube = kube;
    this.#resource = resource;
    this.object = object;
  }

  /** For a status that was computed from `object`. Throws a conflict if someone else has changed the object since. */
  async patch(patch: MergePatch): Promise<void> {
    this.object = await this.#kube.patch(this.#resource, this.object, patch, STATUS);
  }

  /**
   * For a status that stays true whatever else has changed: after a conflict, `change` is applied to the live object.
   * Returns false if the object is gone.
   */
  async update(change: (live: T) => MergePatch | undefined): Promise<boolean> {
    const updated = await this.#kube.update(this.#resource, this.object, change, STATUS);
    if (updated) this.object = updated;
    return updated !== undefined;
  }
}

import type { Clock } from '../clock.ts';
import type { Kube } from '../kube/client.ts';
import { readPresentVersion, replayChanges } from '../kube/history.ts';
import type { KubeObject } from '../kube/objects.ts';
import type { Index } from './view.ts';
import { viewName } from './view.ts';

/** The callers of one batch ask within moments of each other, and one watch serves them all. */
const GATHER = 50;

type Reader = { kube: Kube; clock: Clock };

/** By key, every object that was written with that key after the resourceVersion `from`, and up to `to`. */
interface Span {
  from: number;
  to: number;
  names: Map<string, Set<string>>;
}

/** The names of a span that has reached `now`, which was etcd's version after its callers had asked. */
type CaughtUp = Pick<Span, 'names'> & { now: number };

/** The callers that wait for the next read. `oldest` is the earliest version that one of them asked about. */
interface Gathering {
  oldest: number;
  span: Promise<CaughtUp | undefined>;
}

/**
 * Tells which objects have come under an index's keys since some resourceVersion, from the API server's own history.
 * It remembers what it has read, so an execution environment that works through a backlog reads each change once.
 */
export class ChangeLog<T extends KubeObject> {
  readonly #index: Index<T>;
  #span: Span | undefined;
  #gathering: Gathering | undefined;

  constructor(index: Index<T>) {
    this.#index = index;
  }

  /**
   * Returns the names of all objects that were written with `key` between `resourceVersion` and this call, and perhaps
   * others. Returns undefined unless the replay is proven to have reached the present.
   */
  async namesSince(reader: Reader, resourceVersion: string, key: string): Promise<string[] | undefined> {
    const gathering = this.#gathering ?? this.#gather(reader);
    gathering.oldest = Math.min(gathering.oldest, Number(resourceVersion));
    const span = await gathering.span;
    // A version from the future means that etcd has been restored.
    return span && Number(resourceVersion) <= span.now ? [...(span.names.get(key) ?? [])] : undefined;
  }

  #gather(reader: Reader): Gathering {
    const span = reader.clock.sleep(GATHER).then(() => {
      this.#gathering = undefined;
      return this.#readUpToNow(reader, gathering.oldest);
    });
    const gathering: Gathering = { oldest: Infinity, span };
    this.#gathering = gathering;
    return gathering;
  }

  async #readUpToNow(reader: Reader, oldest: number): Promise<CaughtUp | undefined> {
    const { resource } = this.#index;
    const now = await readPresentVersion(reader.kube, resource);
    if (oldest > now) return undefined;
    const known = this.#span;
    const continues = known && known.from <= oldest && oldest <= known.to && known.to <= now;
    const span: Span = continues ? known : { from: oldest, to: oldest, names: new Map() };
    this.#span = undefined;

    const replay = await replayChanges(reader, resource, { from: span.to, to: now });
    if (!replay) return undefined;
    for (const object of replay.objects) this.#file(span, object);
    this.#span = { ...span, to: replay.reached };
    return { names: span.names, now };
  }

  #file({ names }: Span, object: T): void {
    for (const key of this.#index.keys(object))
      names.set(key, (names.get(key) ?? new Set()).add(viewName(object.metadata)));
  }
}

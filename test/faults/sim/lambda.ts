import { createRuntime } from '../../../lib/runtime/ports.ts';
import { portsOf } from './ports.ts';
import { Process } from './process.ts';

/** One function's pool of execution environments. Each has a runtime of its own, which dies with it. */
export class Lambda {
  running = 0;
  #warm = [];
  #world;
  #definition;

  /** `handler(runtime)` builds what a cold start builds. */
  constructor(world, definition: { name: string; timeout: number; handler }) {
    this.#world = world;
    this.#definition = definition;
  }

  /** Returns `{ result }`, or `{ error }` if the handler threw, crashed or ran out of time. */
  async invoke(event) {
    const { scheduler } = this.#world;
    const { timeout } = this.#definition;
    this.#warm = this.#warm.filter(({ process }) => process.alive);
    const environment = this.#warm.pop() ?? this.#coldStart();
    const { process, handler } = environment;
    const end = scheduler.now + timeout;
    const cancel = scheduler.after(timeout, () => process.kill());
    this.running++;
    const outcome = await new Promise((resolve) => {
      process.onDeath = () => resolve({ error: new Error(`${process.name} died`) });
      process.thaw();
      handler(event, { getRemainingTimeInMillis: () => end - scheduler.now }).then(
        (result) => resolve({ result }),
        (error) => resolve({ error }),
      );
    });
    this.running--;
    cancel();
    process.freeze();
    this.#warm.push(environment);
    return outcome;
  }

  #coldStart() {
    const process = new Process(this.#world, this.#definition.name);
    const runtime = createRuntime(this.#world.sabotage(portsOf(this.#world, process), this.#world));
    return { process, handler: this.#definition.handler(runtime) };
  }
}

import { directHandler } from '../../lib/hosts/lambda/environment.ts';
import { type SweepOptions, sweep } from '../../lib/runtime/sweep.ts';
import { CONTROLLERS } from '../index.ts';

export const handler = directHandler('sweep', CONTROLLERS, (runtime, event: SweepOptions | null) =>
  sweep(runtime, CONTROLLERS, { full: event?.full === true, survey: true }),
);

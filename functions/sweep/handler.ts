import middy from '@middy/core';
import { withRuntime } from '../../lib/hosts/lambda/environment.ts';
import { type SweepOptions, sweep } from '../../lib/runtime/sweep.ts';
import { CONTROLLERS } from '../index.ts';

export const handler = withRuntime('sweep', CONTROLLERS, (runtime) =>
  middy<SweepOptions>().handler((event) => sweep(runtime, CONTROLLERS, { full: event?.full === true, survey: true })),
);

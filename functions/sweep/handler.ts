import middy from '@middy/core';
import { lazyRuntime } from '../../lib/environment.ts';
import { type SweepOptions, sweep } from './sweep.ts';

const runtime = lazyRuntime('sweep');

export const handler = middy<SweepOptions>().handler((event) => sweep(runtime(), { full: event?.full === true }));

import middy from '@middy/core';
import { withRuntime } from '../../lib/hosts/lambda/environment.ts';
import type { AdmissionEvent, AdmissionResult } from '../../lib/runtime/webhook.ts';
import { admit } from './admission/admit.ts';

export const handler = withRuntime('quota-admission', [], (runtime) =>
  middy<AdmissionEvent, AdmissionResult>().handler((event) => admit(runtime, event)),
);

import middy from '@middy/core';
import type { AdmissionEvent, AdmissionResult } from '../../lib/admission.ts';
import { lazyRuntime } from '../../lib/environment.ts';
import { admit } from './admission.ts';

const runtime = lazyRuntime('quota-admission');

export const handler = middy<AdmissionEvent, AdmissionResult>().handler((event) => admit(runtime(), event));

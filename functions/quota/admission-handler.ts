import { directHandler } from '../../lib/hosts/lambda/environment.ts';
import { admit } from './admission/admit.ts';

// This is the controller's `admit`. Importing the controller would add its watches to every cold start.
export const handler = directHandler('quota-admission', [], admit);

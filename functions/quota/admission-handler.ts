import { directHandler } from '../../lib/hosts/lambda/environment.ts';
import { admit } from './admission/admit.ts';

export const handler = directHandler('quota-admission', [], admit);

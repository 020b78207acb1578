import { lambdaHandler } from '../../lib/hosts/lambda/handler.ts';
import { trash } from './controller.ts';

export const handler = await lambdaHandler(trash);

import { lambdaHandler } from '../../lib/hosts/lambda/handler.ts';
import { quota } from './controller.ts';

export const handler = await lambdaHandler(quota);

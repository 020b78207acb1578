import { lambdaHandler } from '../../lib/hosts/lambda/handler.ts';
import { modify } from './controller.ts';

export const handler = await lambdaHandler(modify);

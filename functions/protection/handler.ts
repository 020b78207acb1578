import { lambdaHandler } from '../../lib/hosts/lambda/handler.ts';
import { protection } from './controller.ts';

export const handler = await lambdaHandler(protection);

import { lambdaHandler } from '../../lib/hosts/lambda/handler.ts';
import { pvSave } from './controller.ts';

export const handler = await lambdaHandler(pvSave);

import { lambdaHandler } from '../../lib/hosts/lambda/handler.ts';
import { storageClient } from './controller.ts';

export const handler = await lambdaHandler(storageClient);

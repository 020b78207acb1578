import { z } from 'zod';

export const storageClientSettings = z.strictObject({});

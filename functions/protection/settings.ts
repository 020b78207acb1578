import * as z from 'zod';
import { settingsSection } from '../../lib/config/schema.ts';

export const protectionSettings = settingsSection(
  'protection',
  z.strictObject({ mode: z.enum(['full', 'remove-only']).default('full') }).prefault({}),
);

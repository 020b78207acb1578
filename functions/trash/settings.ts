import * as z from 'zod';
import { settingsSection } from '../../lib/config/schema.ts';
import { KEEP_TIME_FORMAT, parseKeepTime } from './claim/keep-time.ts';

/** YAML reads a bare `0` as a number. */
const keepTime = z
  .union([z.string(), z.literal(0)], `expected ${KEEP_TIME_FORMAT}`)
  .transform((value) => parseKeepTime(String(value)))
  .pipe(z.number(`expected ${KEEP_TIME_FORMAT}`));

export const trashSettings = settingsSection(
  'trash',
  z.strictObject({ claimLimit: keepTime.prefault('7d') }).prefault({}),
);

import * as z from 'zod';
import { settingsSection } from '../../lib/config/section.ts';
import { EXPECTED, parseKeepTime } from './claim/keep-time.ts';

/** YAML reads a bare `0` as a number. */
const keepTime = z
  .union([z.string(), z.literal(0)], `expected ${EXPECTED}`)
  .transform((value) => parseKeepTime(String(value)))
  .pipe(z.number(`expected ${EXPECTED}`));

export const trashSettings = settingsSection(
  'trash',
  z.strictObject({ claimLimit: keepTime.prefault('7d') }).prefault({}),
);

import { webhook as protection } from '../functions/protection/webhook.ts';
import { webhook as quota } from '../functions/quota/webhook.ts';
import type { Webhook } from '../lib/admission.ts';

export const WEBHOOKS: Webhook[] = [protection, quota];

export { annotationToAdmit, createdAt } from './admitted-classes.ts';
export type { QuotaAmount, QuotaCount } from './commands/count-quotas.ts';
export type { QuotaObject } from './quota.ts';
export { sendProbe } from './webhook-config/probe.ts';

/** Loaded on first use, so that no function that imports this file carries the commands' code. */
export const loadQuotaCommands = (): Promise<typeof import('./commands/index.ts')> => import('./commands/index.ts');

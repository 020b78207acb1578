export { annotationToAdmit, createdAt } from './admitted-classes.ts';
export { sendProbe } from './webhook-config/probe.ts';

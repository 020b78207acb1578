import * as z from 'zod';
import type { Resource } from './resources.ts';

interface PrinterColumn {
  name: string;
  type: 'string' | 'boolean' | 'integer' | 'date';
  jsonPath: string;
  /** Above 0, only `kubectl get -o wide` shows the column. */
  priority?: number;
}

/** What a CRD says beyond its kind's names. */
export interface CustomResourceSpec {
  /** Of the whole object. Keywords that zod lacks, such as `x-kubernetes-validations`, go in `.meta()`. */
  schema: z.ZodType;
  columns: PrinterColumn[];
  categories?: string[];
}

/** A kind that Stowage defines. The chart's CRD is generated from it. */
export interface CustomResource {
  resource: Resource;
  /** Stowage generates its objects, status included, and can generate them again. */
  derived?: boolean;
  spec(): Promise<CustomResourceSpec>;
}

export const AGE_COLUMN: PrinterColumn = { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' };

/** For `.meta()`: CEL rules that the API server checks, each under the message with which it refuses an object. */
export const validations = (rules: Record<string, string>): Record<string, unknown> => ({
  'x-kubernetes-validations': Object.entries(rules).map(([message, rule]) => ({ rule, message })),
});

/** For `.meta()` on a list of conditions. */
export const KEYED_BY_TYPE = { 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['type'] };

export const int64 = z.number().meta({ type: 'integer', format: 'int64' });

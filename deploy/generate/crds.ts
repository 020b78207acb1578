import * as z from 'zod';
import type { CustomResource } from '../../lib/kube/custom-resource.ts';
import { groupOf, qualifiedName } from '../../lib/kube/resources.ts';

/** The API server stores no empty `properties`, so a manifest with one would always differ from what it has. */
function dropEmptyProperties({ jsonSchema }: { jsonSchema: { properties?: object } }): void {
  if (Object.keys(jsonSchema.properties ?? {}).length === 0) delete jsonSchema.properties;
}

function openApiSchema(schema: z.ZodType): object {
  const { properties, ...root } = z.toJSONSchema(schema, {
    target: 'openapi-3.0',
    io: 'input',
    override: dropEmptyProperties,
  });
  const typeAndObjectMeta = { apiVersion: { type: 'string' }, kind: { type: 'string' }, metadata: { type: 'object' } };
  return { ...root, properties: { ...typeAndObjectMeta, ...properties } };
}

export async function customResourceDefinition({ resource, spec, derived }: CustomResource): Promise<object> {
  const { kind, plural, namespaced, shortName, apiVersion } = resource;
  const { schema, columns, categories } = await spec();
  const shortNames = shortName ? [shortName] : undefined;
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: qualifiedName(resource) },
    spec: {
      group: groupOf(resource),
      scope: namespaced ? 'Namespaced' : 'Cluster',
      names: { kind, listKind: `${kind}List`, plural, singular: kind.toLowerCase(), shortNames, categories },
      versions: [
        {
          name: apiVersion.split('/').at(-1),
          served: true,
          storage: true,
          subresources: derived ? undefined : { status: {} },
          additionalPrinterColumns: columns,
          schema: { openAPIV3Schema: openApiSchema(schema) },
        },
      ],
    },
  };
}

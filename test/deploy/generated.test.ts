import { globSync, readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { generatedFiles } from '../../deploy/generate/files.ts';
import { controllerRbac } from '../../deploy/generate/rbac.ts';
import { checkFunctions, readService } from '../../deploy/stack/service.ts';
import { claims, storageClasses } from '../../lib/kube/resources.ts';
import { packageFile } from '../../lib/package-file.ts';

it("has the chart's CRDs, RBAC and dashboard as `npm run generate` writes them", async () => {
  const paths = globSync(
    ['deploy/chart/{rbac,hold-guard,partitions}.yaml', 'deploy/chart/crds/*', 'deploy/chart/monitoring/*.json'],
    {
      cwd: packageFile(),
    },
  );
  const stored = new Map(paths.map((path) => [path, readFileSync(packageFile(path), 'utf8')]));
  expect(stored).toEqual(await generatedFiles());
});

it('lets the bridge watch, and the sweep list, just what a controller declares', () => {
  const watches = [{ resource: claims }, { resource: storageClasses, sweep: 'never' }, { resource: claims }];
  const rbac = [{ resource: claims, subresource: 'status', verbs: ['patch'] }];
  expect(controllerRbac({ name: 'example', watches, rbac })).toEqual({
    onByDefault: true,
    watched: ['persistentvolumeclaims', 'storageclasses.storage.k8s.io'],
    swept: ['persistentvolumeclaims'],
    functions: { example: { 'persistentvolumeclaims/status': ['patch'], events: ['get', 'create', 'patch'] } },
  });
});

it('refuses a serverless.yml that does not wire a controller as it is declared', () => {
  const { modify, ...others } = readService().functions;
  const checking = (fields) => () => checkFunctions({ ...others, ...(fields && { modify: { ...modify, ...fields } }) });
  expect(checking(undefined)).toThrow('has no function for modify,');
  expect(checking({ events: others.quota.events })).toThrow('modify must read the queue ModifyQueue');
  expect(checking({ role: others.quota.role })).toThrow('the role of modify must be ${ModifyRole.Arn}');
});

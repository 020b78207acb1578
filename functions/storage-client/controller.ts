import * as kinds from '../../lib/kube/resources.ts';
import { defineController } from '../../lib/runtime/controller.ts';
import { describeEntry, FINALIZER, onboarding, storageClients } from './resource.ts';
import { storageClientSettings } from './settings.ts';
import { watches } from './watches.ts';

const SNAPSHOT = 'snapshot.storage.k8s.io/v1';
const GROUP_SNAPSHOT = 'groupsnapshot.storage.k8s.io/v1';

/** The kinds of class that a provider may send. */
const CLASSES = [
  kinds.storageClasses,
  kinds.attributesClasses,
  { apiVersion: SNAPSHOT, plural: 'volumesnapshotclasses' },
  { apiVersion: GROUP_SNAPSHOT, plural: 'volumegroupsnapshotclasses' },
];

/** Onboards the cluster with a storage provider, and applies the classes and Secrets that the provider sends. */
export const storageClient = defineController({
  name: 'storage-client',
  offByDefault: true,
  settings: storageClientSettings,
  state: onboarding,
  customResources: [{ resource: storageClients, spec: async () => (await import('./crd.ts')).storageClientCrd }],
  watches,
  reconcile: async () => (await import('./reconcile.ts')).reconcile,
  rbac: [
    { resource: storageClients, verbs: ['get', 'patch'] },
    { resource: storageClients, subresource: 'status', verbs: ['patch'] },
    { resource: storageClients, subresource: 'finalizers', verbs: ['update'] },
    { secretsIn: 'storageClient', verbs: ['get', 'list', 'create', 'patch', 'delete'] },
    ...CLASSES.map((resource) => ({ resource, verbs: ['list', 'create', 'patch', 'delete'] as const })),
    { resource: kinds.persistentVolumes, verbs: ['list'] },
    { resource: kinds.snapshotContents, verbs: ['list'] },
    { resource: { apiVersion: GROUP_SNAPSHOT, plural: 'volumegroupsnapshotcontents' }, verbs: ['list'] },
    { resource: kinds.claims, verbs: ['get', 'list'] },
    { resource: kinds.namespaces, verbs: ['get'] },
    { resource: { apiVersion: 'ocs.openshift.io/v1alpha1', plural: 'storageclaims' }, verbs: ['get', 'list', 'patch'] },
  ],
  iam: { ledger: ['DeleteItem', 'Query'] },
  finalizers: [
    {
      name: FINALIZER,
      resource: storageClients,
      concernsAll: true,
      remedy: 'Delete each StorageClient, so that it offboards',
      stillNeeded: async () => 'Delete it, so that it offboards',
    },
  ],
  describeEntry,
  explain: async () => (await import('./commands/explain.ts')).explainers,
});

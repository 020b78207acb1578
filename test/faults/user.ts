import { attributesClasses, claims, persistentVolumes, pods, storageClasses } from '../../lib/kube/resources.ts';
import { tolerating } from './sim/api-server.ts';

const allowedTopologies = [{ matchLabelExpressions: [{ key: 'topology.kubernetes.io/zone', values: ['zone-a'] }] }];

export const claimDraft = (name: string, { storage = '1Gi', namespace = 'default', ...spec } = {}) => ({
  metadata: { name, namespace },
  spec: { storageClassName: 'standard', accessModes: ['ReadWriteOnce'], resources: { requests: { storage } }, ...spec },
});

/** What the users of one namespace do, by name. Acting on an object that is not there does nothing. */
export function userOf({ api, settings }, namespace = 'default') {
  const [driver] = settings.drivers.keys();
  const find = (resource, name: string) => api.find(resource, { name }) ?? api.find(resource, { namespace, name });
  const withObject = (resource, name, act) => find(resource, name) && tolerating(() => act(find(resource, name)));
  const create = (resource, draft) => tolerating(() => api.create(resource, draft));
  const edit = (resource, name, patch, options = {}) =>
    withObject(resource, name, (object) => api.patch(resource, object, patch, options));
  const remove = (resource, name, options = {}) =>
    withObject(resource, name, (object) => api.delete(resource, object, options));

  return {
    find,
    create,
    edit,
    remove,
    forceRemove(resource, name: string) {
      remove(resource, name, { gracePeriodSeconds: 0 });
      edit(resource, name, { metadata: { finalizers: null } });
    },
    claim: (name: string, fields = {}) => create(claims, claimDraft(name, { namespace, ...fields })),
    storageClass: (name: string, fields = {}) =>
      create(storageClasses, {
        metadata: { name },
        provisioner: driver,
        allowVolumeExpansion: true,
        allowedTopologies,
        ...fields,
      }),
    attributesClass: (name: string, parameters) =>
      create(attributesClasses, { metadata: { name }, driverName: driver, parameters }),
    pod(name: string, claimName: string, nodeName = undefined) {
      const volumes = [{ name: 'data', persistentVolumeClaim: { claimName } }];
      return create(pods, { metadata: { name, namespace }, spec: { nodeName, containers: [], volumes } });
    },
    /** The PV that the claim is bound to. */
    volumeOf(claimName: string) {
      const claim = find(claims, claimName);
      return claim?.status.phase === 'Bound' ? api.find(persistentVolumes, { name: claim.spec.volumeName }) : undefined;
    },
  };
}

export const IN_USE_FINALIZERS = {
  [claims.plural]: 'kubernetes.io/pvc-protection',
  [persistentVolumes.plural]: 'kubernetes.io/pv-protection',
  [attributesClasses.plural]: 'kubernetes.io/vac-protection',
};

/** Admission that gives a new object its in-use finalizer, unless it is `missed`. */
export function addFinalizers({ api }, missed = () => false) {
  api.admission.push((plural, object) => {
    const finalizers = [...new Set([...(object.metadata.finalizers ?? []), IN_USE_FINALIZERS[plural]])];
    return IN_USE_FINALIZERS[plural] && !missed()
      ? { ...object, metadata: { ...object.metadata, finalizers } }
      : object;
  });
}

import assert from 'node:assert/strict';
import { attributesClasses, claims, persistentVolumes, pods, storageClasses } from '../../lib/kube/resources.ts';
import { unique } from './scratch.ts';
import { eventually } from './wait.ts';

export function createClass({ kube }, driver, fields = {}) {
  const metadata = { name: unique('class'), ...fields.metadata };
  return kube.create(storageClasses, { provisioner: driver.name, allowVolumeExpansion: true, ...fields, metadata });
}

export function createAttributesClass({ kube }, driver, parameters, name = unique('attributes')) {
  return kube.create(attributesClasses, { metadata: { name }, driverName: driver.name, parameters });
}

export function claimManifest(storageClassName: string, { storage = '1Gi', metadata = {}, ...spec } = {}) {
  return {
    metadata: { name: unique('claim'), namespace: 'default', ...metadata },
    spec: { storageClassName, accessModes: ['ReadWriteOnce'], resources: { requests: { storage } }, ...spec },
  };
}

export function createClaim({ kube }, storageClass, fields = {}) {
  return kube.create(claims, claimManifest(storageClass.metadata.name, fields));
}

/** A pod that uses `claim`. With no kubelet, it counts as scheduled when it has a node's name. */
export function createPod({ kube }, { metadata }, spec = {}) {
  const volumes = [{ name: 'data', persistentVolumeClaim: { claimName: metadata.name } }];
  return kube.create(pods, {
    metadata: { name: unique('pod'), namespace: metadata.namespace },
    spec: { nodeName: 'node', containers: [{ name: 'app', image: 'app' }], volumes, ...spec },
  });
}

/** Waits until the claim is Bound, and gives it with its PV. */
export function bound({ kube }, { metadata }, timeout?: number) {
  return eventually(async () => {
    const claim = await kube.get(claims, metadata);
    assert.equal(claim?.status.phase, 'Bound', `claim ${metadata.name} is not Bound`);
    return { claim, pv: await kube.get(persistentVolumes, { name: claim.spec.volumeName }) };
  }, timeout);
}

export function gone({ kube }, resource, { metadata }, timeout?: number) {
  return eventually(async () => assert.equal(await kube.get(resource, metadata), undefined), timeout);
}

/** Waits for an Event of the object's with this reason, and with a message that matches. */
export function eventSeen(cluster, object, reason: string, message = /./) {
  return eventually(async () => {
    const events = await cluster.events(object);
    const found = events.find((event) => event.reason === reason && message.test(event.message));
    assert.ok(
      found,
      `no ${reason} matching ${message} in:\n${events.map((e) => `${e.reason}: ${e.message}`).join('\n')}`,
    );
    return found;
  });
}

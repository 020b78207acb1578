import { expect } from 'vitest';
import { resourceQuotas, sharedQuotas } from '../../functions/quota/quota.ts';
import { claims } from '../../lib/kube/resources.ts';
import { unique } from '../support/scratch.ts';
import { claimManifest } from '../support/storage.ts';
import { eventually } from '../support/wait.ts';

/** Creates a quota. Admission reviews a new limit too, so this waits for a verdict. */
export async function storeQuota(kube, resource, draft, timeout?: number) {
  let stored = null;
  const create = async () => {
    stored = await kube.create(resource, draft);
  };
  expect(await verdictOn(create, timeout)).toBe('admitted');
  return stored;
}

/** Resolves once the quota shows a status, and so is enforced. */
async function enforced({ kube }, resource, draft) {
  const { metadata } = await storeQuota(kube, resource, draft);
  return eventually(async () => {
    const quota = await kube.get(resource, metadata);
    expect(quota.status?.used).toBeDefined();
    return quota;
  });
}

export const createQuota = (cluster, namespace, hard, spec = {}) =>
  enforced(cluster, resourceQuotas, { metadata: { namespace, name: unique('quota') }, spec: { hard, ...spec } });

export const createSharedQuota = (cluster, matchLabels, hard, spec = {}) =>
  enforced(cluster, sharedQuotas, {
    metadata: { name: unique('shared') },
    spec: { namespaceSelector: { matchLabels }, hard, ...spec },
  });

export const statusBecomes = ({ live }, quota, status, timeout?: number) =>
  eventually(async () => {
    const resource = quota.metadata.namespace ? resourceQuotas : sharedQuotas;
    expect((await live(resource, quota)).status).toMatchObject(status);
  }, timeout);

export const newClaim = (
  { kube },
  namespace,
  { name = unique('claim'), storageClass = '', ...fields } = {},
  options = {},
) => kube.create(claims, claimManifest(storageClass, { ...fields, metadata: { namespace, name } }), options);

/** The first verdict on a request. A cold start on a busy machine can run out of time, which refuses without one. */
export const verdictOn = (request, timeout?: number) =>
  eventually(async () => {
    const answer = await request().then(
      () => 'admitted',
      (error) => error.message,
    );
    expect(answer).not.toMatch(/could not be checked/);
    return answer;
  }, timeout);

/** Runs `count` requests, `width` at a time, and counts their HTTP codes. Any code but 201, 403 and 409 is spelled out. */
export async function burst(count, width, request) {
  const codes = {};
  let next = 0;
  const worker = async () => {
    while (next < count) {
      const code = await request(next++).then(
        () => 201,
        (error) => ([403, 409].includes(error.code) ? error.code : error.message),
      );
      codes[code] = (codes[code] ?? 0) + 1;
    }
  };
  await Promise.all(Array.from({ length: width }, worker));
  return codes;
}

import assert from 'node:assert/strict';
import { MINUTE } from '../../../lib/clock.ts';
import { ignoreNotFound, isAlreadyExists, KubeError, NoAnswerError } from '../../../lib/kube/errors.ts';
import { claims, persistentVolumes, resourcePath } from '../../../lib/kube/resources.ts';
import { runStowage } from '../../cli/run.ts';
import { sleep } from '../../support/wait.ts';

/** It ends a hang, and measures nothing. */
const PATIENCE = 7 * MINUTE;

export const isApiFailure = (error: unknown): boolean => error instanceof KubeError || error instanceof NoAnswerError;

/** Repeats `step` while the API server fails it or an assertion in it does not hold. */
export async function insist({ halted }, step, patience = PATIENCE) {
  const deadline = Date.now() + patience;
  let nextReport = Date.now() + MINUTE;
  for (let pause = 100; ; pause = Math.min(1000, pause * 1.5)) {
    halted.throwIfAborted();
    try {
      return await step();
    } catch (error) {
      if (Date.now() > deadline || !(isApiFailure(error) || error instanceof assert.AssertionError)) throw error;
      if (Date.now() > nextReport) {
        console.log(`soak: still waiting: ${error.message}`);
        nextReport += MINUTE;
      }
      await sleep(pause);
    }
  }
}

/** For `.catch`. A full quota, a webhook or an API server that is down and an edit to an unbound claim are all ordinary. */
export const refused =
  ({ count }) =>
  (error: Error): undefined => {
    if (!isApiFailure(error)) throw error;
    const exceeded = /exceeded quota: \S+ requested: (.*?), used/.exec(error.message)?.[1];
    if (!exceeded) count('other refusals');
    else count(exceeded.includes('iops') ? 'refusals for IOPS' : 'refusals for claims or storage');
  };

/** Runs `stowage` as an administrator, again and again until it succeeds. Gives what it prints with `-o json`. */
export const command = (scene, ...args: string[]) => insist(scene, () => tryCommand(scene, ...args));

export async function tryCommand({ directory, cluster }, ...args: string[]) {
  const { code, stdout, stderr } = await runStowage(directory, [...args, '-o', 'json'], {
    KUBECONFIG: cluster.kubeconfig,
  });
  assert.equal(code, 0, `stowage ${args.join(' ')}: ${stderr}${stdout}`);
  return JSON.parse(stdout);
}

/** One user's writes, each repeated until it is known to have landed. Objects are addressed by name. */
export function persistently(scene, user) {
  const live = (kind, object) => insist(scene, () => user.live(kind, object));
  const gone = (kind, object) =>
    insist(scene, async () =>
      assert.ok(!(await user.live(kind, object)), `${kind.kind} ${object.metadata.name} stays`),
    );
  const edit = (kind, object, patch) => insist(scene, () => user.edit(kind, object, patch).catch(ignoreNotFound));
  return {
    live,
    gone,
    edit,
    stripFinalizers: (kind, object) => edit(kind, object, { metadata: { finalizers: null } }),

    /** `fieldManager` keeps the object from passing for Stowage's, whose client the users share. */
    create(kind, draft, fieldManager = 'kubectl') {
      const path = `${resourcePath(kind, { namespace: draft.metadata.namespace })}?fieldManager=${fieldManager}`;
      const body = { apiVersion: kind.apiVersion, kind: kind.kind, ...draft };
      return insist(scene, () =>
        user.kube.request({ method: 'POST', path, body }).catch((error) => {
          if (!isAlreadyExists(error)) throw error;
          return user.live(kind, draft);
        }),
      );
    },

    delete: (kind, { metadata }) =>
      insist(scene, () =>
        user.kube.request({ method: 'DELETE', path: resourcePath(kind, metadata) }).catch(ignoreNotFound),
      ),

    /** Waits until the claim is Bound, and gives it with its PV. */
    bound: (object) =>
      insist(scene, async () => {
        const claim = await user.live(claims, object);
        assert.equal(claim?.status.phase, 'Bound', `the claim ${object.metadata.name} is not Bound`);
        const pv = await user.kube.get(persistentVolumes, { name: claim.spec.volumeName });
        assert.ok(pv, `the claim ${object.metadata.name} has no PV`);
        return { claim, pv };
      }),
  };
}

import { SECOND } from '../../../lib/clock.ts';
import { Kube } from '../../../lib/kube/client.ts';
import { standbysOf } from '../../support/standby.ts';
import { DRIVER } from './driver.ts';

/** The sidecars meet no faults: what they lose by themselves is not Stowage's to find. */
export function startSidecars(world) {
  const { scheduler, api, driver } = world;
  const clock = { now: () => scheduler.now, sleep: (ms) => scheduler.sleep(ms) };
  const call = ({ perform, deadline, fail }) =>
    new Promise((resolve, reject) => {
      const cancel = scheduler.after(deadline - scheduler.now, () => fail('unanswered').catch(reject));
      perform().then(resolve, reject).finally(cancel);
    });
  const process = {
    component: 'sidecar',
    clock,
    call,
    get invokedAt() {
      return scheduler.now - SECOND;
    },
  };
  const kube = new Kube(async (request) => api.handle(request, 'sidecar'), clock);
  const standbys = standbysOf({ kube, clock, backend: driver.backend(process), driver: DRIVER }, 'kube-system');
  for (const standby of standbys) void standby.run();
  return standbys;
}

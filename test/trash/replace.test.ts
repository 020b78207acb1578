import { describe, expect, it } from 'vitest';
import { awaitBound } from '../../functions/trash/commands/make-claim.ts';
import { ensureRoom } from '../../functions/trash/commands/quota-room.ts';

const metadata = { namespace: 'shop', name: 'data' };
const claim = (storage) => ({ metadata, spec: { storageClassName: 'fast', resources: { requests: { storage } } } });

describe('the room for a replacement', () => {
  const FAST = 'fast.storageclass.storage.k8s.io/requests.storage';
  const IOPS = 'parameters.stowage.dev/iops';
  const shared = (name, hard, used, { spec = {}, enforced = true } = {}) => ({
    list: async ({ kind }) =>
      kind === 'AppliedSharedQuota'
        ? [{ metadata: { name: 'team' }, spec, status: { enforced, hard: { [name]: hard }, used: { [name]: used } } }]
        : [],
    create: () => Promise.reject(new Error(`exceeded quota: team, requested: ${IOPS}=3k`)),
  });
  const grow = (kube, growth = undefined) => ensureRoom(kube, claim('3Gi'), claim('1Gi'), growth);

  it.each([
    [
      'a limit on its class',
      shared(FAST, '4Gi', '3Gi'),
      'SharedQuota team limits .* needs 3Gi, and other claims take 2Gi',
    ],
    ['a count that is exceeded', shared('persistentvolumeclaims', '1', '2'), 'persistentvolumeclaims to 1'],
    ['a parameter that is exceeded', shared(IOPS, '1k', '3k'), 'exceeded quota: team'],
  ])('is denied by %s', (_what, kube, message) => expect(grow(kube)).rejects.toThrow(new RegExp(message)));

  it.each([
    ['a quota that it just fills', shared(FAST, '5Gi', '3Gi')],
    ['another class', shared(`very-${FAST}`, '0', '0')],
    ['another scope', shared(FAST, '0', '0', { spec: { scopes: ['VolumeAttributesClass'] } })],
    ['a quota that is not enforced', shared(FAST, '0', '0', { enforced: false })],
  ])('is not denied by %s', (_what, kube) => expect(grow(kube)).resolves.toBeUndefined());

  it('is not promised to two claims of one command', async () => {
    const [kube, growth] = [shared(FAST, '4Gi', '2Gi'), new Map()];
    await grow(kube, growth);
    await expect(grow(kube, growth)).rejects.toThrow('not replaced');
  });
});

it('says that Stowage may be down if a restored claim gets no answer', async () => {
  let now = 0;
  const clock = {
    now: () => now,
    sleep: async (ms) => {
      now += ms;
    },
  };
  const kube = { get: async () => claim('1Gi') };
  await expect(awaitBound({ kube, clock }, claim('1Gi'))).rejects.toThrow('may be down');
});

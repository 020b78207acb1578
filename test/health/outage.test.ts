import { randomUUID } from 'node:crypto';
import { describe, expect, it, onTestFinished } from 'vitest';
import { BackendError } from '../../lib/backends/backend.ts';
import { EbsBackend } from '../../lib/backends/ebs/backend.ts';
import { Ec2 } from '../../lib/backends/ebs/ec2.ts';
import { systemClock } from '../../lib/clock.ts';
import { failsForEveryone } from '../../lib/health/outage.ts';
import { createLogger } from '../../lib/log.ts';
import { Breaker, readBreaker } from '../../lib/runtime/breaker/breaker.ts';
import { withBreaker } from '../../lib/runtime/breaker/guard.ts';
import { afterDenial, afterTimeout } from '../../lib/runtime/breaker/state.ts';
import { failure, steppedClock } from '../ebs/calls.ts';
import { startEc2 } from '../ebs/scripted-ec2.ts';
import { ledgerInMemory } from '../support/in-process.ts';

const GI = 2n ** 30n;
const MOUNT = { accessMode: 'SINGLE_NODE_WRITER', mount: { fsType: 'ext4', mountFlags: [] } };
const FIVE = [...'abcde'];

describe('denied creates', () => {
  /** `namespace/class`, then perhaps `/size` and `/attributes class`. */
  const specs = (text: string) =>
    (text.match(/\S+/g) ?? []).map((word) => {
      const [namespace, storageClass, bytes = 1, attributesClass] = word.split('/');
      return { namespace, storageClass, bytes: Number(bytes), attributesClass };
    });
  const judge = ([, denied, volumes, names]) => {
    const classes = names.split(' ').map((name) => ({ name, isDefault: name === 'default' }));
    return failsForEveryone(specs(denied), { classes, volumes: specs(volumes) });
  };

  it.for([
    ['the default class, in two namespaces', 'a/default b/default', 'a/old b/old c/old', 'default old'],
    ['the only class in use', 'a/kms b/kms', 'a/kms c/kms', 'kms gp2'],
    ['the class of most namespaces', 'a/kms d/kms', 'a/kms b/kms c/gp2', 'kms gp2'],
    ['two classes that most namespaces have between them', 'a/x b/y', 'a/x b/y c/z', 'x y z'],
    ['the only class, before any volume', 'a/kms', '', 'kms'],
    ['the only namespace that has volumes', 'a/kms', 'a/kms', 'kms gp2'],
  ])('are an outage for %s', (row) => expect(judge(row)).toBe(true));

  it.for([
    ['a class that never worked, in many namespaces', 'a/bad b/bad c/bad', 'a/default', 'default bad'],
    ['such a class, before any volume', 'a/bad b/bad', '', 'good bad'],
    ["a tenant's class whose key was taken away", 'a/own b/own', 'a/own a/own a/own b/own c/gp2 d/gp2', 'own gp2'],
    ['one namespace of several, in the default class', 'a/default', 'a/default b/default', 'default'],
    ['sizes that no volume has', 'a/default/99 b/default/99', 'a/default/10 c/default/10', 'default'],
    ['an attributes class that no volume has', 'a/default/1/io2 b/default/1/io2', 'a/default c/default', 'default'],
    ['nothing but sizes that no volume has, in one namespace', 'a/default/99', 'a/default', 'default'],
  ])('are none for %s', (row) => expect(judge(row)).toBe(false));

  const denial = (at, bytes = 5) => ({ at, bytes, claim: {}, cause: '', error: '' });

  it('cost few writes and little room, however many there are', () => {
    const one = afterDenial(undefined, 'a', denial(0));
    expect(afterDenial(one, 'a', denial(5000))).toBe(one);
    expect(afterDenial(one, 'a', denial(60_000, 6))).toBe(one);
    expect(afterDenial(one, 'a', denial(1, 4)).denials.a.bytes).toBe(4);
    const full = Array.from({ length: 100 }).reduce((state, _, key) => afterDenial(state, `${key}`, denial(0)), one);
    expect(Object.keys(full.denials)).toHaveLength(20);
    expect(afterDenial(full, 'new', denial(1))).toBe(full);
    const later = afterDenial(full, 'new', denial(60_000)).denials;
    expect([Object.keys(later).length, later.new.at]).toEqual([20, 60_000]);
  });

  it('outlast a timeout', () => {
    const one = afterDenial(undefined, 'a', denial(0));
    expect(afterTimeout(one, { uid: 'b', error: 'late', now: 1 }).denials).toEqual(one.denials);
  });
});

describe('EC2 behind the breaker', () => {
  async function begin(clock, timeout, pacer = undefined) {
    const ec2 = await startEc2();
    onTestFinished(ec2.stop);
    const client = new Ec2({ endpoint: ec2.endpoint, region: 'us-east-1' }, clock, pacer);
    const backend = new EbsBackend(client, { clusterId: 'prod', extraTags: {} });
    const ledger = { table: ledgerInMemory(), cluster: 'dev', clock, newId: randomUUID, log: createLogger('test') };
    const breaker = new Breaker(ledger, 'ebs');
    const about = (uid) =>
      withBreaker(backend, breaker, {
        clock,
        namespace: 'a',
        name: uid,
        uid,
        lane: '',
        callsUntil: async () => Infinity,
      });
    const call = () => ({ deadline: clock.now() + timeout, secrets: {} });
    const request = { bytes: String(GI), usages: [MOUNT], parameters: {}, mutableParameters: {} };
    return {
      ec2,
      state: async () => (await readBreaker(ledger, 'ebs')).state,
      create: (name, fields = {}) => about(name).create({ ...request, name, ...fields }, call()),
      expand: (uid) => about(uid).expand(ec2.add().volumeId, 20n * GI, MOUNT, call()),
      remove: (uid) => about(uid).delete(ec2.add().volumeId, call()),
    };
  }
  const never = () => new Promise(() => {});

  it('is not silent while it works on expansions, creates and clones for longer than the timeout', async () => {
    const { ec2, state, create, expand } = await begin(steppedClock(), 10_000);
    Object.assign(ec2, { newModifications: 'modifying', newVolumes: 'creating' });
    const clone = (name) => create(`${name}-clone`, { source: { volume: ec2.add().volumeId } });
    for (const slow of [expand, create, clone]) {
      for (const uid of FIVE) expect((await failure(slow(uid))).message).toMatch(/DeadlineExceeded.*is still being/);
      expect(await state()).toBeUndefined();
    }
  });

  it('is not silent if a request runs out of the little time that a wait for its turn left', async () => {
    const clock = steppedClock();
    const { ec2, state, remove } = await begin(clock, 1000, { reserve: async () => clock.now() + 950 });
    ec2.script('*', never);
    expect((await failure(remove('a'))).code).toBe('DeadlineExceeded');
    expect(await state()).toBeUndefined();
  });

  it.for(['create', 'expand', 'remove'])('opens it by not answering a %s', async (kind) => {
    const world = await begin(systemClock, 400);
    world.ec2.script('*', never);
    await Promise.all(FIVE.map((uid) => failure(world[kind](uid))));
    expect((await world.state()).openedAt).toBeDefined();
  });

  it('does not close it by a call that only waits for its turn', async () => {
    const pacer = { reserve: async () => 0 };
    const { ec2, state, remove } = await begin(systemClock, 400, pacer);
    ec2.script('*', never);
    await Promise.all(FIVE.map((uid) => failure(remove(uid))));
    pacer.reserve = () => Promise.reject(new BackendError('Aborted', 'it waits', { retryAfter: 1000 }));
    await failure(remove('f'));
    expect((await state()).openedAt).toBeDefined();
  });

  const causes = async (state) => Object.values((await state())?.denials ?? {}).map(({ cause }) => cause);

  it.for(['UnauthorizedOperation', 'AuthFailure', 'ExpiredToken', 'InvalidKMSKey.InvalidState'])(
    'leaves a denial with %s, which only a new volume ends',
    async (name) => {
      const { ec2, state, create, remove } = await begin(steppedClock(), 10_000);
      const mend = ec2.fail('CreateVolume', name);
      await failure(create('a'));
      await remove('b');
      expect(await causes(state)).toEqual([name]);
      mend();
      await create('a');
      expect(await state()).toBeUndefined();
    },
  );

  it('leaves a denial for a volume that it accepts and does not finish', async () => {
    const { ec2, state, create } = await begin(steppedClock(), 10_000);
    ec2.newVolumes = 'error';
    await failure(create('a'));
    expect(await causes(state)).toEqual([expect.stringContaining('KMS key')]);
  });

  it.for([
    ['a volume that it drops', (ec2) => Object.assign(ec2, { newVolumes: 'error' }), true],
    ['a disabled key', (ec2) => ec2.fail('CreateVolume', 'InvalidKMSKey.InvalidState'), true],
    ['bad credentials', (ec2) => ec2.fail('CreateVolume', 'AuthFailure', 401), true],
    ['a policy, which may limit the size', (ec2) => ec2.fail('CreateVolume', 'UnauthorizedOperation', 403), false],
  ])('has claims above every volume stand for everyone, or not, after %s', async ([, arrange, isOutage]) => {
    const { ec2, state, create } = await begin(steppedClock(), 10_000);
    arrange(ec2);
    await failure(create('a', { bytes: String(100n * GI) }));
    const [{ bytes }] = Object.values((await state()).denials);
    const order = { namespace: 'a', storageClass: 'gp3', bytes };
    const usage = { classes: [{ name: 'gp3', isDefault: true }], volumes: [{ ...order, bytes: Number(GI) }] };
    expect(failsForEveryone([order], usage)).toBe(isOutage);
  });

  it('leaves none for limits, capacity, parameters, or a denial that is about one volume', async () => {
    const { ec2, state, create, expand, remove } = await begin(steppedClock(), 10_000);
    for (const name of ['VolumeLimitExceeded', 'InsufficientVolumeCapacity', 'InvalidParameterValue']) {
      ec2.fail('CreateVolume', name);
      await failure(create('a'));
    }
    for (const action of ['CopyVolumes', 'CreateVolume', 'ModifyVolume', 'DeleteVolume'])
      ec2.fail(action, 'UnauthorizedOperation', 403);
    await failure(create('b', { source: { volume: ec2.add().volumeId } }));
    await failure(create('c', { source: { snapshot: 'snap-1' } }));
    await Promise.all([failure(expand('d')), failure(remove('e'))]);
    expect(await state()).toBeUndefined();
  });
});

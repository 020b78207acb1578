import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { acknowledged } from '../../dev/aws/poller.ts';
import { decodeMessage } from '../../lib/hosts/lambda/message.ts';
import { SharedReads } from '../../lib/kube/shared-reads.ts';
import { backoffDelay, DEFAULT_BACKOFF } from '../../lib/runtime/backoff.ts';
import { checkBackoff } from '../../lib/runtime/lease.ts';
import { enqueueDelay, listIsDue } from '../../lib/runtime/sweep.ts';

describe('the check for a backoff', () => {
  const backingOff = { fingerprint: 'f', notBefore: 5000, retryToken: 'retry' };

  it.each([
    ['no entry', undefined, 'f', ['m'], undefined],
    [
      'a held lease, even with a new fingerprint',
      { ...backingOff, leasedUntil: 2000 },
      'g',
      ['m'],
      { kind: 'requeue', after: 1000 },
    ],
    ['an expired lease', { fingerprint: 'f', leasedUntil: 999 }, 'f', ['m'], undefined],
    ['a duplicate during backoff', backingOff, 'f', ['m'], { kind: 'done' }],
    [
      'the retry message, early',
      backingOff,
      'f',
      ['m', 'retry'],
      { kind: 'requeue', after: 4000, retryToken: 'retry' },
    ],
    ['a changed fingerprint', backingOff, 'g', ['m'], undefined],
    ['any message once it is due', { ...backingOff, notBefore: 1000 }, 'f', ['m'], undefined],
  ])('meets %s', (_, entry, fingerprint, retryTokens, expected) => {
    const result = checkBackoff(entry, fingerprint, retryTokens, 1000);
    if (expected) expect(result).toMatchObject(expected);
    else expect(result).toBeUndefined();
  });
});

it('backs off from 1 s, doubling to 5 min, with up to a fifth taken off', () => {
  expect([1, 2, 3, 10, 5000].map((failures) => backoffDelay(DEFAULT_BACKOFF, failures, 0))).toEqual([
    1000, 2000, 4000, 300_000, 300_000,
  ]);
  expect(backoffDelay(DEFAULT_BACKOFF, 1, 0.9999)).toBe(800);
});

it('sweeps an entry so that its message arrives when it is due', () => {
  const delays = [{}, { notBefore: 31_000 }, { leasedUntil: 11_000 }, { notBefore: 100_000 }].map((e) =>
    enqueueDelay(e, 1000),
  );
  expect(delays).toEqual([0, 30_000, 10_000, undefined]);
  expect([240_000, 299_000].map((now) => listIsDue(0, 300_000, now))).toEqual([false, true]);
});

describe('a message', () => {
  it('of format 1 opens whole', () => {
    const body = '{"v":1,"cluster":"prod","kind":"Pod","namespace":"n","name":"p","uid":"u","deleted":true}';
    expect(decodeMessage(body)).toEqual(JSON.parse(body));
  });

  it('is refused without being quoted when it is too long, or not JSON', () => {
    expect(() => decodeMessage('x'.repeat(5000))).toThrow(/^message: longer than 4096 characters$/);
    expect(() => decodeMessage('password')).toThrow(/^message: not JSON$/);
  });
});

it("follows Lambda's rules for a partial batch reply", () => {
  const records = [{ messageId: 'a' }, { messageId: 'b' }];
  const source = { functionResponseType: 'ReportBatchItemFailures' };
  const failing = (itemIdentifier) => ({ batchItemFailures: [{ itemIdentifier }] });
  expect(acknowledged(records, failing('a'), source)).toEqual([records[1]]);
  expect(acknowledged(records, null, source)).toEqual(records);
  expect(acknowledged(records, failing('unknown'), source)).toEqual([]);
  expect(acknowledged(records, failing('a'), {})).toEqual(records);
});

it('never gives a caller a shared read that began before it asked', async () => {
  const property = fc.asyncProperty(fc.scheduler(), async (scheduler) => {
    const reads = new SharedReads();
    let time = 0;
    const ask = async () => {
      const asked = ++time;
      expect(await reads.read('key', () => scheduler.schedule(Promise.resolve(++time)))).toBeGreaterThan(asked);
    };
    await scheduler.waitFor(
      Promise.all(Array.from({ length: 8 }, () => scheduler.schedule(Promise.resolve()).then(ask))),
    );
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

import fc from 'fast-check';
import { expect, it } from 'vitest';
import { Interner } from '../../bridge/forwarder/projections.ts';

it('gives equal values one copy', () => {
  const interner = new Interner();
  expect(interner.intern(['fast'])).toBe(interner.intern(['fast']));
});

it('returns a value that is strictly equal, whatever came before', () => {
  const field = fc.constantFrom(undefined, null, 0, 'a');
  const alike = fc.oneof(field, fc.array(field), fc.record({ a: field }, { requiredKeys: [] }));
  const interner = new Interner();
  fc.assert(
    fc.property(alike, (value) => void expect(interner.intern(value)).toStrictEqual(value)),
    { seed: 1, numRuns: 1000 },
  );
});

it('forgets old values', () => {
  const interner = new Interner();
  const first = interner.intern(['first']);
  for (let index = 0; index < 1000; index++) interner.intern([index]);
  expect(interner.intern(['first'])).not.toBe(first);
});

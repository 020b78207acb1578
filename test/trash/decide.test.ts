import { expect, it } from 'vitest';
import { keepTimeOf } from '../../functions/trash/claim/keep-time.ts';
import { expiryEditOf } from '../../functions/trash/hold/decide.ts';
import { hadTimeToRestore } from '../../functions/trash/hold/outage.ts';
import { whyIncompatible } from '../../functions/trash/restore/checks.ts';
import { EXPIRES, EXPIRES_AS_WRITTEN } from '../../lib/hold/names.ts';
import { parseSelector } from '../../lib/kube/selector-text.ts';
import { selects } from '../../lib/kube/selectors.ts';

const DAY = 86_400_000;

it.each([
  [{}, 0, 0],
  [{ claim: '7d' }, 7 * DAY, 0],
  [{ claim: '8d' }, 7 * DAY, 1],
  [{ claim: 'a week' }, 7 * DAY, 1],
  [{ claim: '1d', claimLimit: 0 }, 0, 1],
  [{ claim: '1d', namespace: '0' }, 0, 0],
  [{ coveredMs: 30 * DAY }, 30 * DAY, 0],
  [{ coveredMs: 30 * DAY, claim: '20d' }, 20 * DAY, 0],
  [{ coveredMs: 30 * DAY, claim: '0' }, 0, 0],
  [{ coveredMs: 30 * DAY, storageClass: '0' }, 0, 0],
  [{ storageClass: '7d', ephemeral: true }, 0, 0],
  [{ storageClass: '7d', ephemeral: true, claim: '1d' }, DAY, 0],
  [{ storageClass: '168h' }, 7 * DAY, 0],
  [{ storageClass: '1h30m' }, 5_400_000, 0],
  [{ storageClass: '7d', namespace: '60s' }, 60_000, 0],
  [{ storageClass: '7d', namespace: '0' }, 0, 0],
  [{ storageClass: '1d', claim: '9d' }, DAY, 0],
  [{ storageClass: '1d', claim: '5s' }, 5000, 0],
  [{ storageClass: '1d', claim: '-1s' }, DAY, 1],
  [{ storageClass: '' }, 30 * DAY, 1],
  [{ storageClass: '7' }, 30 * DAY, 1],
  [{ storageClass: '90d', namespace: 'true' }, 90 * DAY, 1],
])('keeps %j for %d ms', (annotations, ms, problems) => {
  expect(keepTimeOf({ claimLimit: 7 * DAY, ...annotations })).toMatchObject({ ms, problems: { length: problems } });
});

const asking = (storage, spec = {}) => ({
  metadata: { namespace: 'a', name: 'data' },
  spec: { storageClassName: 'fast', resources: { requests: { storage } }, ...spec },
});

it.each([
  ['less than it had', asking('1Mi'), false, /asked for 1Ti/],
  ['as much', asking('1024Gi'), false, undefined],
  ['more than it can have', asking('2Ti'), false, /does not allow expansion/],
  ['more, of a class that expands', asking('2Ti'), true, undefined],
  ['another class', asking('1Ti', { storageClassName: 'slow' }), false, /storageClassName: "fast"/],
  ['the empty class', asking('1Ti', { storageClassName: '' }), false, /storageClassName: "fast"/],
  ['no class', asking('1Ti', { storageClassName: undefined }), false, undefined],
])('judges a restoring claim that asks for %s', (_, claim, expandable, refusal) => {
  const pv = { metadata: { name: 'pv' }, spec: { storageClassName: 'fast', capacity: { storage: '1Ti' } } };
  const offer = { pv, hold: { reason: 'trash', claim: asking('1Ti') }, expandable };
  expect(whyIncompatible(claim, offer)).toEqual(refusal && expect.stringMatching(refusal));
});

const MINUTE = 60_000;

it.each([
  ['on time, after a long service', { upSince: DAY - 11 * MINUTE }, true],
  ['five minutes after an outage', { upSince: DAY - 5 * MINUTE }, false],
  ['while claims are refused', { upSince: undefined }, false],
  ['half a minute late', { now: DAY + MINUTE / 2 }, false],
  ['as late for the second time', { now: DAY + MINUTE / 2, timesPostponed: 1 }, false],
  ['as late as five times before', { now: DAY + MINUTE / 2, timesPostponed: 5 }, true],
  ['after one more outage', { now: DAY + 5 * MINUTE, timesPostponed: 5 }, false],
  ['of a keep time that is too short for a pulse', { workedAt: DAY - MINUTE, upSince: DAY }, true],
])('judges an expiry %s', (_, service, expires) => {
  const usual = { now: DAY, expiresAt: DAY, workedAt: 0, timesPostponed: 0, upSince: 0 };
  expect(hadTimeToRestore({ ...usual, ...service })).toBe(expires);
});

it.each([
  ['app=db', true],
  ['app == db, !tier', true],
  ['app in (web, db),app!=web', true],
  ['app notin (db)', false],
  ['tier', false],
  ['app=', false],
])('reads the selector %j', (text, matches) => {
  expect(selects(parseSelector(text), { app: 'db' })).toBe(matches);
});

it.each(['', 'app=db,', 'app in db', 'a b'])('refuses the selector %j', (text) => {
  expect(() => parseSelector(text)).toThrow('is not a label selector');
});

const expiring = (text) => ({
  metadata: { annotations: { [EXPIRES]: text, [EXPIRES_AS_WRITTEN]: '1970-01-02T00:00:00.000Z' } },
});

it.each([
  ['1970-01-05', 4 * DAY, false],
  ['1970-01-05T02:00:00+02:00', 4 * DAY, false],
  ['1970-01-01T12:00:00Z', DAY, true],
  ['1970-02-31', 30 * DAY, true],
  ['never', 30 * DAY, true],
  ['', 30 * DAY, true],
  [undefined, 30 * DAY, true],
])('takes the edited expiry %j as %d', (text, expiresAt, isProblem) => {
  const edit = expiryEditOf(expiring(text), DAY, 0);
  expect([edit.expiresAt, 'problem' in edit]).toEqual([expiresAt, isProblem]);
});

it('sees no edit in its own annotation', () => {
  expect(expiryEditOf(expiring('1970-01-02T00:00:00.000Z'), DAY, 0)).toBeUndefined();
});

it('does not follow a backup that has an earlier expiry in both annotations', () => {
  expect(expiryEditOf(expiring('1970-01-02T00:00:00.000Z'), 2 * DAY, 0).expiresAt).toBe(2 * DAY);
});

import { expect, it } from 'vitest';
import { sharedQuotas } from '../../functions/quota/quota.ts';
import { readAttributesClassVersion, readVersion } from '../../lib/kube/discovery.ts';
import { expectMisspellingsRefused, expectStoredMisspellingServed } from '../quota/names.ts';
import { fillQuota, forbiddenRequests, installChartOn, liveOneLife } from './support/chart-on.ts';

const installation = await installChartOn('1.30.3', { builtins: true });
const { kube } = installation.cluster;

it('provisions, grows and deletes on a cluster without VolumeAttributesClass', async () => {
  expect([await readVersion(kube), await readAttributesClassVersion(kube)]).toEqual([
    expect.stringContaining('v1.30'),
    undefined,
  ]);
  await liveOneLife(installation, { classes: false });
});

it('refuses what passes a quota', () => fillQuota(installation));

it.each(['a b', 'a/b/c', '/a', 'A.com/a', 'a'.repeat(64), `${'a'.repeat(254)}/a`])(
  'refuses the name %s in a SharedQuota',
  async (name) => {
    for (const spec of [{ hard: { [name]: 1 } }, { namespaceSelector: { matchLabels: { [name]: 'a' } } }]) {
      const draft = { metadata: { name: 'bad' }, spec: { hard: {}, namespaceSelector: {}, ...spec } };
      await expect(kube.create(sharedQuotas, draft)).rejects.toThrow(/must be a (qualified name|valid label key)/);
    }
  },
);

it('refuses a misspelled name in a SharedQuota', () => expectMisspellingsRefused(installation.cluster));

it('serves a SharedQuota that was stored with one', () => expectStoredMisspellingServed(installation.cluster));

it("stayed within the chart's roles", () => expect(forbiddenRequests(installation)).toEqual([]));

import { expect, it } from 'vitest';
import { whyStranded } from '../../cli/commands/stranded.ts';
import { constraintsOf, nodeInfoOf, volumeAffinityOf } from '../../lib/kube/placement.ts';
import { parseSelector } from '../../lib/kube/selector-text.ts';
import { selects } from '../../lib/kube/selectors.ts';

const ZONE = 'topology.kubernetes.io/zone';
const OLD_ZONE = 'failure-domain.beta.kubernetes.io/zone';
const node = (zone, spec = {}) => nodeInfoOf({ metadata: { name: zone, labels: zone ? { [ZONE]: zone } : {} }, spec });
const affinity = (key, ...values) => ({
  required: { nodeSelectorTerms: [{ matchExpressions: [{ key, operator: 'In', values }] }] },
});
const volume = (spec, labels?) => ({ claim: 'data', reach: volumeAffinityOf({ metadata: { labels }, spec }) });
const inZone = (...zones) => volume({ csi: {}, nodeAffinity: affinity(ZONE, ...zones) });
const GPU = { taints: [{ key: 'gpu', effect: 'NoSchedule' }] };

it.each([
  [
    'its zone has no node',
    [inZone('c')],
    [node('a'), node('b')],
    {},
    /is in c, where there is no node.*nodes in a, b$/,
  ],
  ["its PV's label names such a zone", [volume({}, { [OLD_ZONE]: 'c__d' })], [node('a')], {}, /is in c or d/],
  ['its volumes are in two zones', [inZone('a'), inZone('b')], [node('a'), node('b')], {}, /different zones/],
  ['they are, and nodes are unread', [inZone('a'), inZone('b')], undefined, {}, /different zones.*is in b$/],
  ['its zone is cordoned', [inZone('a')], [node('a', { unschedulable: true }), node('b')], {}, /1 node is cordoned/],
  ['its zone is tainted', [inZone('a')], [node('a', GPU), node('b')], {}, /1 node is tainted gpu/],
  [
    'it asks for another zone',
    [inZone('a')],
    [node('a'), node('b')],
    { nodeSelector: { [ZONE]: 'b' } },
    /nodeSelector/,
  ],
  [
    "no node has the driver's label",
    [volume({ csi: {}, nodeAffinity: affinity('driver.test/zone', 'a') })],
    [node('a')],
    {},
    /where no node has driver.test\/zone in \(a\)/,
  ],
  [
    "its local volume's node is gone",
    [volume({ local: {}, nodeAffinity: affinity('kubernetes.io/hostname', 'old') })],
    [node('a')],
    {},
    /needs a node with kubernetes.io\/hostname in \(old\), and there is none/,
  ],
])('a pod is stranded when %s', (_, volumes, nodes, spec, message) => {
  expect(whyStranded(constraintsOf({ spec }), volumes, nodes)).toMatch(message);
});

it.each([
  ['its zone has a node', [inZone('a', 'c'), inZone('a')], [node('a')], {}],
  ['it tolerates the taint', [inZone('a')], [node('a', GPU), node('b')], { tolerations: [{ operator: 'Exists' }] }],
  ['no node would take it anyway', [inZone('a')], [node('a', GPU), node('b', GPU)], {}],
  ['an in-tree PV has the old key', [volume({ nodeAffinity: affinity(OLD_ZONE, 'a') })], [node('a')], {}],
  ['a node without zone labels ignores those of the PV', [volume({}, { [ZONE]: 'c' })], [node('')], {}],
  ['there is no node at all', [inZone('a')], [], {}],
  ['nodes are unread', [inZone('a')], undefined, {}],
])('a pod is not stranded when %s', (_, volumes, nodes, spec) => {
  expect(whyStranded(constraintsOf({ spec }), volumes, nodes)).toBeUndefined();
});

it.each([
  ['team=data, example.com/tier == 2', true],
  ['team!=data', false],
  ['app!=x,!app,team', true],
  ['team in (web, data),example.com/tier notin (1)', true],
  ['team=', false],
  ['example.com/tier>1,example.com/tier<3', true],
  ['app<3', false],
])('the selector %j', (text, isSelected) => {
  expect(selects(parseSelector(text), { team: 'data', 'example.com/tier': '2' })).toBe(isSelected);
});

it.each(['', 'team=a b', 'team,', '=data', 'team in (a', 'team>x'])('refuses the selector %j', (text) => {
  expect(() => parseSelector(text)).toThrow('is not a label selector');
});

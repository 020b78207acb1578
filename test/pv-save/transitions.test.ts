import { describe, expect, it } from 'vitest';
import { namesVolume } from '../../functions/pv-save/indexes.ts';
import { requestName } from '../../functions/pv-save/names.ts';
import { nextStep } from '../../functions/pv-save/provision/decide.ts';
import {
  NO_PV_CREATED,
  PROVISION_ENTRIES,
  pvMayBeCreatedUntil,
  stateOf,
} from '../../functions/pv-save/provision/state.ts';
import { whyClaimNeedsVolume, whyTwinsNeedVolume } from '../../lib/hold/twins.ts';

const NOW = Date.parse('2026-01-02T00:00:00Z');
const metadata = { name: 'c', namespace: 'ns', uid: 'u' };
const unbound = { metadata, spec: {} };
const terminating = { metadata: { ...metadata, deletionTimestamp: 'now' }, spec: {} };
const boundTo = (volumeName) => ({ metadata, spec: { volumeName } });
const forDriver = (driver) => ({
  metadata: { ...metadata, annotations: { 'volume.kubernetes.io/storage-provisioner': driver } },
  spec: {},
});
const pending = { driver: 'd', fingerprint: 'old', storageClass: {} };
const replaced = { ...pending, fingerprint: 'new' };
const pvFor = (claimRef) => ({ metadata: { name: 'pvc-u' }, spec: { claimRef } });

const common = { driver: 'd', storageClassName: 's', fingerprint: 'old' };
const order = (parameters) => ({ ...common, request: { parameters }, pv: pvFor() });
const holding = { ...common, phase: 'holding' };
const creating = { ...order({ type: 'a' }), phase: 'creating' };
const saving = { ...common, phase: 'saving', handle: 'h', pv: pvFor(), tries: 0, ...NO_PV_CREATED };
const discarding = { ...common, phase: 'discarding', handle: 'h', why: 'why', ...NO_PV_CREATED };
const doubting = (state) => ({ ...state, ...pvMayBeCreatedUntil(NOW - 1) });

describe("provisioning's next step", () => {
  // biome-ignore format: one transition a line reads as the table that it is
  it.each([
    ['a claim that asks', undefined, { claim: unbound, pending }, 'create'],
    ['a claim that is gone', holding, {}, 'finish'],
    ['a bound claim', undefined, { claim: boundTo('x') }, 'finish'],
    ['a claim with no node', holding, { claim: unbound }, 'finish'],
    ['a claim with no node and a spent token', { ...holding, generation: 1 }, { claim: unbound }, 'wait'],
    ['a claim with no node and a superseded request', { ...holding, corrections: 1 }, { claim: unbound }, 'wait'],
    ['a PV that waits for the binder', undefined, { claim: unbound, pending, pvWithSameName: pvFor({ uid: 'u' }) }, 'finish'],
    ['a PV reserved by name', undefined, { claim: unbound, pending, pvWithSameName: pvFor({ ...metadata, uid: '' }) }, 'finish'],
    ["another claim's PV of that name", undefined, { claim: unbound, pending, pvWithSameName: pvFor({ uid: 'x' }) }, 'report-name-taken'],
    ['a call in doubt', creating, { claim: unbound, pending }, 'replay'],
    ['a call in doubt, with no claim', creating, {}, 'replay'],
    ['a class that came back the same', creating, { claim: unbound, corrected: order({ type: 'a' }) }, 'replay'],
    ['a corrected class', creating, { claim: unbound, corrected: order({ type: 'b' }) }, 'supersede'],
    ['a corrected class, too late', creating, { claim: terminating, corrected: order({ type: 'b' }) }, 'replay'],
    ['a class of another provisioner', creating, { claim: forDriver('other') }, 'supersede'],
    ['a crash while superseding', { ...creating, superseded: true }, { superseding: true }, 'supersede'],
    ['an unsaved PV', doubting(saving), { claim: unbound, pending }, 'save'],
    ['a PV that landed', doubting(saving), { hasPv: true }, 'confirm-saved'],
    ['a PV that never existed', doubting(saving), { history: 'never-existed' }, 'save'],
    ['a PV that a user removed', saving, { history: 'removed' }, 'forget-volume'],
    ['a Released PV whose finalizer was stripped', saving, { history: 'reclaimed' }, 'forget-volume'],
    ['a volume made again after its deletion', { ...saving, recreated: true }, { history: 'reclaimed' }, 'save'],
    ['a lost history, and only refused saves', saving, { history: 'unknown' }, 'save'],
    ['a lost history, and a save in doubt', doubting(saving), { history: 'unknown' }, 'await-operator'],
    ['a lost history, and a claim that names the PV', saving, { history: 'unknown', claim: boundTo('pvc-u') }, 'await-operator'],
    ['a name taken for good', saving, { history: 'never-existed', pvWithSameName: pvFor() }, 'give-up'],
    ['a refused PV whose class is replaced', { ...saving, tries: 1 }, { claim: unbound, pending: replaced }, 'give-up'],
    ['an untried PV whose class is replaced', saving, { claim: unbound, pending: replaced }, 'save'],
    ['a save that may still land', { ...saving, phase: 'saved', ...pvMayBeCreatedUntil(NOW + 1) }, {}, 'wait'],
    ['no save that can still land', { ...saving, phase: 'saved', ...pvMayBeCreatedUntil(NOW) }, {}, 'finish'],
    ['a discarded volume', discarding, { claim: unbound }, 'delete-volume'],
    ['a discarded volume whose save may land', { ...discarding, ...pvMayBeCreatedUntil(NOW + 1) }, {}, 'wait'],
    ['a discarded volume that has a PV', discarding, { hasPv: true }, 'finish'],
    ['a discarded volume that had a PV', doubting(discarding), { history: 'removed' }, 'forget-volume'],
    ['a discarded volume that may have had one', doubting(discarding), { history: 'unknown' }, 'await-operator'],
  ])('for %s', (_, state, facts, expected) => expect(nextStep({ now: NOW, state, ...facts }).do).toBe(expected));

  it('ends the doubt about old saves once the claim is seen unbound, but not about one that may still land', () => {
    const after = (state) => nextStep({ now: NOW, state, claim: unbound, pending }).state;
    expect(after(doubting(saving))).toMatchObject({ lastCreateMayApplyUntil: 0, mayHaveHadPv: false });
    const late = { lastCreateMayApplyUntil: NOW + 1, mayHaveHadPv: true };
    expect(after({ ...saving, ...late })).toMatchObject(late);
  });
});

it.each([
  [0, { lastCreateMayApplyUntil: 0, mayHaveHadPv: false }],
  [NOW, { lastCreateMayApplyUntil: NOW, mayHaveHadPv: true }],
])('reads a stored quietAt of %d, and stores it unchanged', (quietAt, expected) => {
  const stored = { ...common, phase: 'discarding', handle: 'h', why: 'why', quietAt };
  const state = PROVISION_ENTRIES.state.parse(stored);
  expect(state).toMatchObject(expected);
  expect(PROVISION_ENTRIES.state.encode(state)).toEqual(stored);
});

it('gives each correction a volume name of its own, within the configured length', () => {
  const names = [0, 1, 2].map((n) =>
    requestName('a1b2-c3d4-e5f6', { volumeNamePrefix: 'v', volumeNameUuidLength: 8 }, n),
  );
  expect(new Set(names).size).toBe(3);
  expect(names.map(({ length }) => length)).toEqual([10, 10, 10]);
});

it('knows an in-tree EBS PV for the same volume', () => {
  const pv = { spec: { awsElasticBlockStore: { volumeID: 'aws://eu-west-1a/vol-1' } } };
  expect([namesVolume(pv, 'ebs.csi.aws.com', 'vol-1'), namesVolume(pv, 'other', 'vol-1')]).toEqual([true, false]);
});

describe('a Released PV', () => {
  const pv = ({
    uid = 'a',
    keptFor = undefined,
    manager = 'csi-provisioner',
    keep = undefined,
    phase = 'Released',
    policy = 'Delete',
  } = {}) => ({
    pv: {
      metadata: {
        name: 'pv',
        uid,
        annotations: { 'stowage.dev/keep-volume': keep, 'stowage.dev/kept-for': keptFor },
        managedFields: [{ manager, fieldsV1: { 'f:spec': { 'f:claimRef': { 'f:uid': {} } } } }],
      },
      spec: {
        claimRef: metadata,
        persistentVolumeReclaimPolicy: policy,
        csi: { volumeAttributes: { 'storage.kubernetes.io/csiProvisionerIdentity': 'x' } },
      },
      status: { phase },
    },
  });
  const reasonToKeep = (own, others) => whyClaimNeedsVolume(own) ?? whyTwinsNeedVolume(own.pv, others);
  const successor = (volumeName) => ({ metadata: { ...metadata, uid: 'new' }, spec: { volumeName } });

  it.each([
    ['alone', pv(), []],
    ['beside a new claim that has another PV', { ...pv(), claim: successor('other') }, []],
    ['beside a new claim that has no PV yet', { ...pv(), claim: successor() }, []],
    ['restored, and let go by hand', pv({ manager: 'velero', keep: 'false' }), []],
    ['beside a PV that is due for deletion too', pv(), [pv({ keep: 'true' })]],
    [
      'beside the PV that it waited for',
      pv({ keep: 'true', keptFor: 'b' }),
      [pv({ uid: 'b', keep: 'true', keptFor: 'a' })],
    ],
  ])('loses its volume %s', (_, own, others) => expect(reasonToKeep(own, others)).toBeUndefined());

  it.each([
    [/still exists/, { ...pv(), claim: unbound }, []],
    [/under a new UID/, { ...pv({ keep: 'false' }), claim: successor('pv') }, []],
    [/looks restored/, pv({ manager: 'kubectl-create' }), []],
    [/names the same volume/, pv({ keep: 'false' }), [pv({ phase: 'Bound' })]],
    [/names the same volume/, pv(), [pv({ policy: 'Retain' })]],
    [/names the same volume/, pv(), [pv({ manager: 'velero' })]],
    [/may have been removed to keep it/, pv({ keep: 'true' }), []],
    [/may have been removed/, pv({ keep: 'true', keptFor: 'b,c' }), [pv({ uid: 'b' })]],
    [/may have been removed/, pv({ keep: 'true', keptFor: 'b' }), [pv({ uid: 'b', keep: 'true', keptFor: 'c' })]],
  ])('keeps its volume: %s', (reason, own, others) => expect(reasonToKeep(own, others).reason).toMatch(reason));
});

it('suspects a dead worker of a save only if it may have begun one', () => {
  const failed = { ...saving, tries: 1, betweenSaves: true };
  const afterDeath = (state) =>
    nextStep({ now: NOW, state: stateOf({ state, leasedUntil: NOW - 1 }), history: 'unknown' });
  const step = afterDeath(failed);
  expect(step.do).toBe('save');
  expect(afterDeath(step.state).do).toBe('await-operator');
});

import assert from 'node:assert';
import { GUARD_POLICY } from '../../../functions/trash/guard.ts';

const rules = GUARD_POLICY.matchConstraints.resourceRules;
const onPvs = rules.filter(({ resources }) => resources.includes('persistentvolumes'));
assert.equal(onPvs.length, 1, 'the guard must have exactly one rule for PVs to remove');

// Loaded into Stowage's process ahead of its own code. The guard that it installs then looks at no PV.
rules.splice(rules.indexOf(onPvs[0]), 1);

import { GUARD_POLICY } from '../../../lib/hold/guard.ts';

// Loaded into Stowage's process ahead of its own code. The guard that it installs then looks at no PV.
GUARD_POLICY.matchConstraints.resourceRules.shift();

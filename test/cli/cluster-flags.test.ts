import { expect, it } from 'vitest';
import { addClusterFlags } from '../../cli/target/kubeconfig.ts';

it.each([
  [{}, 'To go back: stowage release ebs --yes', 'To go back: stowage release ebs --yes'],
  [
    { context: 'staging', token: 'secret' },
    'To go back: stowage release ebs --yes',
    'To go back: stowage --context=staging release ebs --yes',
  ],
  [
    { context: 'a $& b' },
    'First: kubectl create namespace shop',
    "First: kubectl '--context=a $& b' create namespace shop",
  ],
  [{ context: 'staging' }, 'stowage fix --undo x --context=staging', 'stowage fix --undo x --context=staging'],
  [
    { context: 'staging' },
    'The ConfigMap stowage-system/stowage status, and stowage dev',
    'The ConfigMap stowage-system/stowage status, and stowage dev',
  ],
])('under %j, the next step in %j reaches the same cluster', (options, text, expected) => {
  expect(addClusterFlags(options, text)).toBe(expected);
});

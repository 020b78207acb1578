import { hash } from 'node:crypto';
import { type Clock, SECOND } from '../../lib/clock.ts';
import { errorMessage } from '../../lib/errors.ts';
import type { Kube } from '../../lib/kube/client.ts';
import type { KubeObject } from '../../lib/kube/objects.ts';
import { SharedReads } from '../../lib/kube/shared-reads.ts';
import { configurationName, type Webhook } from '../../lib/runtime/webhook.ts';
import { waitAtMost } from '../../lib/timeouts.ts';

/** Whether a call to `path` can have come from the API server. Rejects if that cannot be found out. */
export type CallerCheck = (webhook: Webhook, path: string) => Promise<boolean>;

const FRESH_FOR = 10 * SECOND;
/** How long a call to a path that was valid at the last read waits for the configuration to be read again. */
const MAX_REFRESH_WAIT = SECOND;
/** Calls to wrong paths cause no more reads than one in this time. */
const READ_INTERVAL = 100;

/** Paths are compared by their hashes, so that timing reveals nothing of the secret. */
const fingerprint = (path: string): string => hash('sha256', path);

/**
 * Serves only the paths that a webhook's live configuration names. The bridge needs no secret of its own, and follows
 * the configuration through an upgrade, a rollback and each new secret.
 */
export function checkCallers(kube: Kube, clock: Clock): CallerCheck {
  const known = new Map<Webhook, { configuration: KubeObject | undefined; readAt: number }>();
  const reads = new SharedReads(clock);

  const read = (webhook: Webhook): Promise<void> =>
    reads.read(webhook.name, async () => {
      const pause = (known.get(webhook)?.readAt ?? 0) + READ_INTERVAL - clock.now();
      if (pause > 0) await clock.sleep(pause);
      const configuration = await kube.get(webhook.resource, { name: configurationName(webhook) });
      known.set(webhook, { configuration, readAt: clock.now() });
    });

  const isServed = (webhook: Webhook, path: string): boolean => {
    const configuration = known.get(webhook)?.configuration;
    const served = (configuration && webhook.servedPaths?.(configuration, clock.now())) ?? [];
    return served.map(fingerprint).includes(fingerprint(path));
  };

  return async (webhook, path) => {
    if (!isServed(webhook, path)) {
      await read(webhook).catch((cause: unknown) => {
        throw new Error(`the bridge could not read the webhook's configuration: ${errorMessage(cause)}`, { cause });
      });
    } else if (clock.now() - (known.get(webhook)?.readAt ?? 0) > FRESH_FOR) {
      // A slow or failing API server must not turn away a caller who had the right path at the last read.
      await waitAtMost(clock, MAX_REFRESH_WAIT, read(webhook)).catch(() => {});
    }
    return isServed(webhook, path);
  };
}

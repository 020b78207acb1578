import { randomBytes } from 'node:crypto';
import * as z from 'zod';
import { MINUTE, SECOND } from '../../../lib/clock.ts';
import { tryParseJson } from '../../../lib/validate.ts';
import { type ClientConfig, type Configuration, type Hook, PROBE_HOOK } from './rules.ts';

/** Set by the quota function. */
export const RELAY_STATE = 'stowage.dev/relay-state';

/** An API server quotes the path to its client when a call fails, so each sync replaces a secret of this age. */
const MAX_SECRET_AGE = MINUTE;
/** API servers go on calling a path until they have loaded the configuration that replaced it. */
const OLD_PATH_GRACE = 30 * SECOND;
/** KubeError blanks text of this shape, which keeps the secret out of Stowage's logs and Events. */
const SECRET = /(?<=\/quota\/)[0-9a-f]{32}/;

const stateSchema = z.object({
  secretMadeAt: z.number(),
  /** Always true. It is part of the stored format: a bridge that has not been upgraded yet needs it to read the rest. */
  reached: z.boolean(),
  retiredPaths: z.array(z.string()),
  retiredUntil: z.number(),
});
type State = z.infer<typeof stateSchema>;
const NO_STATE: State = { secretMadeAt: 0, reached: true, retiredPaths: [], retiredUntil: 0 };

export interface Route {
  clientConfig: ClientConfig;
  annotations: Record<string, string>;
}

const pathOf = ({ url, service }: ClientConfig): string => (url ? new URL(url).pathname : (service?.path ?? ''));

function readState({ metadata }: Configuration): State {
  return tryParseJson(stateSchema, metadata.annotations?.[RELAY_STATE]) ?? NO_STATE;
}

/** A hook without rules is never called. */
const calledPaths = ({ webhooks = [] }: Configuration): string[] => [
  ...new Set(webhooks.flatMap(({ rules, clientConfig }) => (rules?.length ? [pathOf(clientConfig)] : []))),
];

/** The paths that an API server may be calling at `now`. The relay serves no other. */
export function servedPaths(configuration: Configuration, now: number): string[] {
  const { retiredPaths, retiredUntil } = readState(configuration);
  return [...calledPaths(configuration), ...(now < retiredUntil ? retiredPaths : [])];
}

function withSecret(config: ClientConfig, secret: string): ClientConfig {
  const path = `${pathOf(config)}/${secret}`;
  if (!config.url) return { ...config, service: { ...config.service, path } };
  return { ...config, url: Object.assign(new URL(config.url), { pathname: path }).href };
}

/** Decides where the hooks lead: to the address of the chart's hook `main`, with a secret at the end of its path. */
export function planRoute(configuration: Configuration, main: Hook, now: number): Route {
  const before = readState(configuration);
  const presentProbe = configuration.webhooks?.find(({ name }) => name === PROBE_HOOK);
  const presentSecret = presentProbe && pathOf(presentProbe.clientConfig).match(SECRET)?.[0];
  const keepsSecret = presentSecret && now - before.secretMadeAt < MAX_SECRET_AGE;
  const clientConfig = withSecret(main.clientConfig, keepsSecret ? presentSecret : randomBytes(16).toString('hex'));
  const dropped = calledPaths(configuration).filter((path) => path !== pathOf(clientConfig));
  const state: State = {
    ...before,
    reached: true,
    ...(!keepsSecret && { secretMadeAt: now }),
    ...(dropped.length > 0 && {
      retiredPaths: [...new Set([...(now < before.retiredUntil ? before.retiredPaths : []), ...dropped])],
      retiredUntil: now + OLD_PATH_GRACE,
    }),
  };
  return { clientConfig, annotations: { [RELAY_STATE]: JSON.stringify(state) } };
}

import type { Agent } from 'node:http';
import { Agent as HttpsAgent } from 'node:https';
import type { Duplex } from 'node:stream';
import { SECOND } from '../clock.ts';
import { MAX_IDLE } from '../timeouts.ts';
import type { StaticCredentials } from './credentials.ts';

// An `import` of node:http would load Node's whole fetch stack, a fifth of a cold start.
const { Agent: HttpAgent } = process.getBuiltinModule('node:http');

/** The SDKs' own defaults. */
const POOL = { keepAlive: true, maxSockets: 50 };

/** node:http calls this on an agent for every request, though its types leave it out. */
interface Dispatcher {
  addRequest(...request: unknown[]): void;
}

/** Closes idle sockets when a request comes, by the wall clock, since a frozen process runs no timer. */
function closingIdle(agent: Agent): Agent {
  const idleSince = new WeakMap<Duplex, number>();
  agent.on('free', (socket: Duplex) => idleSince.set(socket, Date.now()));
  const dispatcher = agent as Agent & Dispatcher;
  const dispatch = dispatcher.addRequest.bind(agent);
  dispatcher.addRequest = (...request) => {
    for (const socket of Object.values(agent.freeSockets).flatMap((sockets) => sockets ?? [])) {
      if (Date.now() - (idleSince.get(socket) ?? 0) >= MAX_IDLE) socket.destroy();
    }
    dispatch(...request);
  };
  return agent;
}

interface Agents {
  httpAgent: Agent;
  httpsAgent: Agent;
}

/** Connection pools that never reuse a long-idle connection. The SDK would waste an attempt on each dead one. */
export const awsAgents = (): Agents => ({
  httpAgent: closingIdle(new HttpAgent(POOL)),
  httpsAgent: closingIdle(new HttpsAgent(POOL)),
});

/**
 * Returns undefined to let the SDK choose. `stowage dev` asks for dummy credentials here, because a kubeconfig's plugin
 * may need the user's own to stay in the environment.
 */
export function credentialsOverride(): StaticCredentials | undefined {
  return process.env.STOWAGE_DUMMY_CREDENTIALS ? { accessKeyId: 'local', secretAccessKey: 'local' } : undefined;
}

interface AwsClientOptions {
  userAgentAppId: string;
  credentials: StaticCredentials | undefined;
  maxAttempts: number;
  cacheMiddleware: boolean;
  requestHandler: Agents & { connectionTimeout: number; requestTimeout: number; throwOnRequestTimeout: boolean };
}

/** The SDKs wait for ever by default. The application id names the caller in CloudTrail. */
export function awsClientOptions(component: string, requestTimeout = 10 * SECOND): AwsClientOptions {
  return {
    userAgentAppId: `stowage-${component}`,
    credentials: credentialsOverride(),
    maxAttempts: 3,
    cacheMiddleware: true,
    requestHandler: { ...awsAgents(), connectionTimeout: requestTimeout, requestTimeout, throwOnRequestTimeout: true },
  };
}

/** Where a client connects, and as whom, if not as the environment says. */
export interface ClientOverrides {
  region?: string;
  endpoint?: string;
  credentials?: StaticCredentials;
}

import { readFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';

/** What a running `stowage dev` tells the other commands, through a file in its state directory. */
export interface Session {
  pid: number;
  kubeconfigs: string[];
  env: Record<string, string>;
  /** The data of each cluster's ConfigMap, by the UID of its kube-system. */
  deployments?: Record<string, Record<string, string>>;
}

/**
 * Serves the ledger in the state directory of a stopped `stowage dev`, and keeps dev from starting on it meanwhile.
 * Returns its DynamoDB endpoint, or undefined if the folder is no state directory.
 */
export type ServeDevLedger = (directory: string) => Promise<string | undefined>;

const FILE = 'session.json';

export function writeSession(directory: string, session: Session): Promise<void> {
  return writeFile(join(directory, FILE), JSON.stringify(session));
}

/** Returns the session of the `stowage dev` that runs in the current folder, if one does. */
export function runningSession(): Session | undefined {
  try {
    const session: Session = JSON.parse(readFileSync(join('.stowage', FILE), 'utf8'));
    process.kill(session.pid, 0);
    return session;
  } catch {
    return undefined;
  }
}

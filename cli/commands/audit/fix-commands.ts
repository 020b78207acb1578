import { claims } from '../../../lib/kube/resources.ts';
import { shell } from '../../shell.ts';
import type { Subject } from './checks/check.ts';
import type { Summary } from './inventory.ts';
import type { CheckName } from './report.ts';

/** Writes the commands that findings offer. They name the audited cluster, whatever the current context is by then. */
export class FixCommands {
  readonly #clusterFlags: string[];
  readonly #checkFlags: string[];

  constructor(clusterFlags: string[], checkFlags: string[] = []) {
    this.#checkFlags = checkFlags;
    this.#clusterFlags = clusterFlags;
  }

  kubectl(...words: string[]): string {
    return shell('kubectl', ...words, ...this.#clusterFlags);
  }

  stowage(...words: string[]): string {
    return shell('stowage', ...words, ...this.#clusterFlags);
  }

  on(verb: string, kind: string, { namespace, name }: Pick<Summary, 'namespace' | 'name'>, ...words: string[]): string {
    return this.kubectl(verb, kind, name, ...(namespace ? ['-n', namespace] : []), ...words);
  }

  /** The object is named by its UID, so the command cannot reach a later one of the same name. */
  fix(check: CheckName, { identity, kind, namespace }: Pick<Subject, 'identity' | 'kind' | 'namespace'>): string {
    // Only EC2 knows whether a volume has since been made faster than the fix would leave it.
    const flags = this.#checkFlags.filter((flag) => flag !== '--no-aws' || check !== 'cheaper-type');
    return this.stowage('fix', `${check}/${identity}`, ...(kind === claims.kind ? ['-n', namespace] : []), ...flags);
  }
}

export const ec2Command = (region: string, ...words: string[]): string =>
  shell('aws', 'ec2', ...words, '--region', region);

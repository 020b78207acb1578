import { resolve } from 'node:path';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { MINUTE, SECOND } from '../../../lib/clock.ts';
import { duration } from '../../../lib/config/duration.ts';
import { matching } from '../builder.ts';
import type { SiteOptions } from './read/site.ts';

/** The flags that decide what a check finds. `stowage fix` takes them too, to find the same. */
export interface CheckOptions extends SiteOptions {
  prices?: string;
  stuckAfter: number;
}

const STUCK_AFTER = 10 * MINUTE;

function milliseconds(text: string): number {
  const { data, error } = duration('10m', '720h').safeParse(text);
  if (data === undefined) throw new InvalidArgumentError(error?.issues[0]?.message ?? '');
  return data;
}

export const withCheckFlags = (command: Command): Command =>
  command
    .option('--no-aws', 'do not call AWS')
    .option(
      '--region <name>',
      "EC2's region (default: the cluster's)",
      matching(/^[a-z]+(-[a-z]+)+-\d+$/, 'a region such as eu-west-1'),
    )
    .option('--cluster-id <id>', "what the cluster is called in its volumes' tags (default: found out)")
    .option('--prices <file>', 'replaces the list prices')
    .addOption(
      new Option('--stuck-after <duration>', 'how long a wait must last to be stuck')
        .argParser(milliseconds)
        .default(STUCK_AFTER, '10m'),
    );

/** The flags that the user gave, as arguments to repeat in a `stowage fix` command. */
export const checkFlagsOf = ({ aws, region, clusterId, prices, stuckAfter }: CheckOptions): string[] =>
  [
    !aws && '--no-aws',
    region && `--region=${region}`,
    clusterId && `--cluster-id=${clusterId}`,
    prices && `--prices=${resolve(prices)}`,
    stuckAfter !== STUCK_AFTER && `--stuck-after=${Math.ceil(stuckAfter / SECOND)}s`,
  ].filter((word) => typeof word === 'string');

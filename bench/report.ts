import { BRIDGE_OBJECTS } from './bridge-memory.ts';
import type { CountedCalls } from './calls.ts';
import type { ColdStart } from './cold-start.ts';
import { monthlyBill } from './cost.ts';
import type { Calls } from './counter.ts';
import type { Race, Timing } from './race.ts';

export interface Scaling {
  title: string;
  sizes: [number, number];
  timings: [Timing, Timing];
}

function table(head: string[], rows: string[][]): string {
  return [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

const figure = (value: number): string => String(Number(value.toPrecision(3)));
const spread = ({ median, min, max }: Timing): string =>
  `${median.toFixed(1)} s${min === max ? '' : ` (${min.toFixed(1)}–${max.toFixed(1)})`}`;
const against = (value: number, most: number | undefined, unit = ''): string =>
  most === undefined
    ? figure(value)
    : `${figure(value)}${unit} (at most ${figure(most)}: ${value <= most ? 'met' : '**missed**'})`;

export function reportRaces(races: Race[]): string {
  const times = races.map(({ workload: { title, floor }, ours, peers }) => [
    title,
    spread(ours),
    ...(['default', 'lifted'] as const).flatMap((limits) =>
      peers ? [spread(peers[limits]), against(ours.median / peers[limits].median, floor[limits])] : ['not run', ''],
    ),
  ]);
  const cpu = races.map(({ workload, ours: { cpu = { stowage: 0, stores: 0 } } }) => [
    workload.title,
    `${cpu.stowage.toFixed(1)} s`,
    `${cpu.stores.toFixed(1)} s`,
    `${Math.round((100 * cpu.stores) / (cpu.stowage + cpu.stores))}%`,
  ]);
  const flaws = races.flatMap(({ workload, ours, peers }) =>
    [ours, ...Object.values(peers ?? {})]
      .filter(({ flaws }) => flaws.length > 0)
      .map(({ contender, flaws }) => `- Inexact runs of "${workload.title}" by ${contender}: ${flaws.join('; ')}`),
  );
  return [
    table(
      ['Work', 'Stowage', 'Peer, default limits', 'Stowage ÷ peer', 'Peer, limits lifted', 'Stowage ÷ peer'],
      times,
    ),
    flaws.join('\n') || 'Every run gave the exact result.',
    table(['CPU per run', 'Bridge, poller and functions', 'Local SQS and DynamoDB', "The stores' share"], cpu),
  ].join('\n\n');
}

export function reportScaling(rows: Scaling[]): string {
  return table(
    ['Work', 'Objects', 'Times', 'Ratio'],
    rows.map(({ title, sizes, timings: [few, many] }) => [
      title,
      sizes.join(' and '),
      `${few.median.toFixed(1)} s and ${many.median.toFixed(1)} s`,
      against(many.median / few.median, 12),
    ]),
  );
}

export function reportColdStarts([baseline, ...functions]: ColdStart[]): string {
  const base = baseline?.ms ?? Number.NaN;
  return table(
    ['Bundle', 'Import', '÷ baseline'],
    [
      ['middy and the two AWS clients', `${base.toFixed(0)} ms`, '1'],
      ...functions.map(({ name, ms }) => [name, `${ms.toFixed(0)} ms`, against(ms / base, 2)]),
    ],
  );
}

export function reportMemory(megabytes: number): string {
  const objects = BRIDGE_OBJECTS.toLocaleString('en');
  return `The bridge's peak memory with ${objects} claims and ${objects} pods: ${against(megabytes, 200, ' MB')}.`;
}

export function reportCalls(counted: CountedCalls): string {
  return table(
    ['Count', 'Figure'],
    [
      ['Ledger writes per provisioned volume, of 300', against(counted.burstCreate.ledgerWrites, 4)],
      ['Ledger writes before a lone admission is answered', against(counted.writesBeforeAnswer, 2)],
      ['Ledger writes per admission, of 1,000, with recounts', against(counted.burstAdmission.ledgerWrites, 1)],
      ['Messages for a label edit', against(counted.labelEdit.messages, 0)],
    ],
  );
}

export function reportCost(counted: CountedCalls): string {
  const bills = [0, 1000, 100_000].map((operations) => monthlyBill(counted, operations));
  const dollars = (amount = 0): string => `$${amount.toFixed(2)}`;
  const row = ([name, calls]: [string, Calls]): string[] => [
    name,
    ...[calls.batches, calls.sqsRequests, calls.writeUnits, calls.readUnits].map(figure),
  ];
  const operations: [string, Calls][] = [
    ...Object.entries(counted.lone),
    ['create, as one of 300', counted.burstCreate],
    ['admission under one quota, with its recounts', counted.loneAdmission],
    ['sweep that lists the cluster', counted.sweep],
  ];
  return [
    table(
      ['A month', 'Idle', '1,000 operations a day', '100,000 operations a day'],
      [
        ...Object.keys(bills[0] ?? {}).map((service) => [service, ...bills.map((bill) => dollars(bill[service]))]),
        ['**Total**', ...bills.map((bill) => `**${dollars(Object.values(bill).reduce((sum, part) => sum + part))}**`)],
      ],
    ),
    table(['Counted for one', 'Queue batches', 'SQS requests', 'Write units', 'Read units'], operations.map(row)),
  ].join('\n\n');
}

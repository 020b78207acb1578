export const figure = (number: number): string => number.toLocaleString('en-US');

const sum = (summaries, count) => summaries.reduce((total, summary) => total + count(summary), 0);

const COLUMNS = {
  Scenario: ({ scenario }) => `\`${scenario}\``,
  'Every call: schedules': ({ calls }) => figure(calls.length),
  'Kinds of call': ({ calls }) => figure(new Set(calls.flatMap(({ faults }) => faults)).size),
  'Random schedules': ({ random }) => figure(random.length),
  'Faults in them': ({ random }) => figure(sum(random, ({ faults }) => faults.length)),
  'Kept in doubt': ({ calls, random }) => figure(sum([...calls, ...random], ({ keptInDoubt }) => keptInDoubt)),
  'CPU time': ({ cpu }) => `${Math.round((cpu.user + cpu.system) / 1e6)} s`,
  Violations: ({ calls, random }) => figure([...calls, ...random].filter(({ violation }) => violation).length),
};

/** The simulation's figures as the Markdown table of docs/design/faults.md. */
export function resultsTable(rows): string {
  const columns = Object.entries(COLUMNS).map(([title, cellOf], index) => {
    const cells = rows.map(cellOf);
    const width = Math.max(title.length, ...cells.map(({ length }) => length));
    const rule = '-'.repeat(width - 1) + (index === 0 ? '-' : ':');
    return [title, rule, ...cells].map((cell) => (index === 0 ? cell.padEnd(width) : cell.padStart(width)));
  });
  return columns[0].map((_, line) => `| ${columns.map((column) => column[line]).join(' | ')} |`).join('\n');
}
